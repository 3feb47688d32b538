"""The cases of both probes, and their judge. Nothing here talks to a peer.

case.py          the one type of case
files.py         reading a case file; for_servers.py and for_clients.py translate its rows
catalogue.py     the built-in cases, whose files are in built_in/
observation.py   what one run of a case showed
judge.py         a case and an observation in, a judgement out
"""
