"""Why a request has no result."""

from refserver.protocol.messages import Json


class Unreachable(Exception):
    """The target cannot be reached or started."""


class CallFailed(Exception):
    """`error` is the server's, if it sent one. `items` is the start of a list that stops short."""

    def __init__(
        self, why: str, error: Json | None = None, items: list[Json] | None = None
    ) -> None:
        super().__init__(why)
        self.error = error
        self.items = items or []


class NotSignedIn(CallFailed):
    """The request needed a sign-in, and that has failed."""


class SamplingDeclined(CallFailed):
    """Sampling has no result for that. A legacy server gets an error, and a modern one nothing."""

    def __init__(self) -> None:
        super().__init__("you have declined the sampling, so the request is not sent again")
