"""What the user has said about a sign-in, on the command line or in a config."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import trio

from refserver.protocol import oauth

# Shows the user some words and the URL, and gives a redirect that they paste.
# It is cancelled if the redirect comes by itself.
Prompt = Callable[[str, str], Awaitable[str]]


async def _never(words: str, url: str) -> str:
    await trio.sleep_forever()
    raise AssertionError


@dataclass
class Options:
    # A client that is already registered, or the URL of a client metadata document.
    client_id: str | None = None
    client_secret: str | None = None
    # The client signs in as itself, with no user.
    client_credentials: bool = False
    redirect_port: int = 0
    timeout: float = 120
    prompt: Prompt = _never

    redirect_uri: str | None = None
    # The port that the client is usually registered with. Another is used if it is taken.
    usual_port: int = 0
    # Asked for in place of those that the server names.
    scopes: tuple[str, ...] = ()
    # Go on where an issuer departs from the specification in a way that is known to be harmless.
    is_lenient: bool = False
    # Without these, the prompt alone shows the page, and the tokens last only for this run.
    opens_a_browser: bool = True
    is_saved: bool = True
    # Called with a line about a fault that has not stopped the sign-in.
    tell: Callable[[str], None] = lambda text: None

    def check(self) -> None:
        """Raises ValueError."""
        oauth.check_scopes(self.scopes)
        if self.redirect_uri is None:
            return

        try:
            parts = urlsplit(self.redirect_uri)
            is_valid = bool(parts.scheme) and not parts.fragment and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or (parts.scheme == "http" and not oauth.is_secure(self.redirect_uri)):
            raise ValueError(
                f"{self.redirect_uri!r} cannot be a redirect URI; "
                "write one such as http://localhost:4000/callback, or an https one"
            )

    def or_else(self, configured: "Options") -> "Options":
        """These options, with those of a config entry where the user has given none."""
        merged = replace(self, scopes=self.scopes or configured.scopes)

        # A secret belongs to one client.
        if self.client_id in (None, configured.client_id):
            merged.client_id = configured.client_id
            merged.client_secret = self.client_secret or configured.client_secret
        if not self.redirect_port and not self.redirect_uri:
            merged.redirect_uri = configured.redirect_uri
            merged.redirect_port = configured.redirect_port
            merged.usual_port = configured.usual_port
        return merged
