"""What is made for others: the model of a report with its writers, and the exports of a capture."""
