"""`probe --explore`: random valid sequences, which the checks judge.

moves.py    what a client can do next, chosen at random
writing.py  moves as a scenario, with what must follow from each
search.py   running scenarios, and shrinking one that fails
"""
