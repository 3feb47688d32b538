"""The key that a client needs if the tap adds the user's credentials to its requests.

Any program on the machine can reach a port on loopback. Without a key, each could act as the user.
"""

import hmac
import os
import re
import secrets
from urllib.parse import quote, unquote

from inspector.client.target import Target
from inspector.system.private import TAP_KEY_VARIABLE
from inspector.traffic.classes import ObservedProblem
from refserver.transports.http.asgi import HttpRequest

_FIELD = "tap_key"
_IN_A_TARGET = re.compile(rf"(?P<before>[?&]){_FIELD}=(?P<key>[^&]*)&?")


class TapKey:
    def __init__(self) -> None:
        self._key = os.environ.get(TAP_KEY_VARIABLE) or secrets.token_urlsafe(24)

    @staticmethod
    def is_needed_for(upstream: Target) -> bool:
        """Any header or query of the user's may be a credential, whatever its name."""
        has_query = upstream.url is not None and "?" in upstream.url.target
        return bool(upstream.sign_in or upstream.headers or has_query)

    def added_to(self, target: str) -> str:
        separator = "&" if "?" in target else "?"
        return f"{target}{separator}{_FIELD}={quote(self._key, safe='')}"

    def take_from(self, request: HttpRequest) -> None:
        """Remove the key, which is not for the server. Raises a `Problem` if it is not there."""
        found = _IN_A_TARGET.search(request.target)
        if found:
            before = request.target[: found.start()]
            after = request.target[found.end() :]
            request.target = before + found["before"] + after if after else before

        given = unquote(found["key"]) if found else ""
        if not hmac.compare_digest(given.encode(), os.fsencode(self._key)):
            raise ObservedProblem("tap-key-missing", f"the URL has no {_FIELD}, or a wrong one")
