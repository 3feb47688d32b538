"""How the certificate of another host, such as an issuer, is checked."""

import ssl
from functools import cache


@cache
def client_context() -> ssl.SSLContext:
    context = ssl.create_default_context()

    # From 3.13, Python refuses a CA that lacks some extensions, as one made with `openssl req`
    # does. Browsers, Node and earlier Pythons accept it. The chain and the name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
