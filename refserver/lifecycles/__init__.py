"""Each era's way from a message to a call, and from the call's result to the wire.

`legacy` and `modern` both have `check_session`, `take_reply`, `admit`, `run` and `ask`, in that order.
"""
