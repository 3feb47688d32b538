"""What a capture says about the server of a row. None of it can be trusted."""

from contextlib import suppress
from dataclasses import dataclass

from inspector.capture.model import CapturedExchange
from inspector.client.target import Target, parse_target
from inspector.traffic.events import TAP_SOURCE, Frame
from inspector.values.lenient import dig
from refserver.events.directory import is_live
from refserver.protocol import headers


@dataclass(frozen=True)
class Origin:
    run: str
    transport: str
    # A URL or a command line, perhaps with masks. Empty if the capture does not have it.
    address: str
    # What the server calls itself, if it has said so.
    name: str
    # The address is that of a tap which still runs, and so captures all that is sent there.
    is_a_live_tap: bool = False

    @property
    def target(self) -> Target | None:
        """For comparing and showing. It must not be contacted until the user has agreed."""
        with suppress(ValueError):
            return parse_target(self.address)
        return None


def origin_of(exchange: CapturedExchange) -> Origin | None:
    """None for a row that belongs to no MCP server, such as a step of a sign-in."""
    client = exchange.client
    if client is None or client.transport not in ("stdio", "http", "http+sse", "in-process"):
        return None

    address = client.server_command
    request = request_of(exchange)
    is_a_live_tap = False
    if request and request.transport == "http":
        address = _url_of(request)
        reader = exchange.places[0].reader
        is_a_live_tap = reader.header.source == TAP_SOURCE and is_live(reader.path)

    name = dig(client.conversation.server.info, "name") or ""
    return Origin(exchange.run, client.transport, address, str(name), is_a_live_tap)


def request_of(exchange: CapturedExchange) -> Frame | None:
    first = exchange.places[0].load() if exchange.places else None
    if isinstance(first, Frame) and first.direction == "to-server":
        return first
    return None


def _url_of(request: Frame) -> str:
    host = headers.combine(request.headers or []).get("host")
    if not host or not request.path or not request.path.startswith("/"):
        return ""

    scheme = "https" if request.scheme == "https" else "http"
    return f"{scheme}://{host}{request.path}"
