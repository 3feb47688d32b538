"""Scripts of steps, and the one runner that plays them, as a client or as a server.

steps.py     what a script can say
script.py    reading a script from a case file
mailbox.py   what has arrived, and which step it fits
overlap.py   what is meant to happen during a slow call, and whether it did
runner.py    plays the steps in order, through an endpoint
as_server.py the endpoint that plays the server
as_client.py the one that plays the client, with sender.py, streams.py and subscriptions.py

Nothing here judges. The checks judge the traffic, and a probe judges a step that was missed.
"""
