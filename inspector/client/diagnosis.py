"""Why there is no connection, and what to do about it."""

import re
from collections.abc import Callable

import trio

from inspector.client.client import Client, HandshakeFailed, framed
from inspector.client.http_link import HttpLink
from inspector.client.link import Link
from inspector.client.links import open_link
from inspector.client.sent import Outgoing, Sent
from inspector.client.stdio_link import StdioLink
from inspector.client.target import Target
from inspector.masking.masker import Masker
from inspector.oauth.challenge import bearer_fields
from inspector.oauth.fetch import reason_in
from inspector.traffic.ending import Ending
from inspector.traffic.requests import initialize_params
from inspector.traffic.stderr import without_frames
from inspector.values.lenient import dig, dumps, loads
from refserver.protocol import headers, revisions
from refserver.protocol.text import quote, shorten, visible

START_SECONDS = 60.0
# When the user is first told that the start is slow, and how often after that.
_FIRST_REPORT_SECONDS = 3
_NEXT_REPORT_SECONDS = 10
# The wait for a response to a request that is sent only to find the cause.
_SECOND_LOOK_SECONDS = 2
_SECONDS_TO_DIE = 0.2

_STDERR_LINES = 6
# In characters, for text that a message quotes from the server.
_LONGEST_QUOTE = 200
_LONGEST_REFUSAL = 400

_LOGIN_PAGE = re.compile(r"log-?in|sign[-_]?in|authorize|\bsso\b", re.IGNORECASE)
_JSON_OPENINGS = (b"{", b"[")


def stderr_of(link: Link, count: int = _STDERR_LINES) -> str:
    """The end of the server's stderr on one line, with secrets masked and no stack frames."""
    return last_lines(link.stderr_tail if isinstance(link, StdioLink) else b"", link.target, count)


def last_lines(stderr: bytes, target: Target, count: int = _STDERR_LINES) -> str:
    tail = stderr.decode(errors="replace")
    masked = Masker().learn(target.secrets).learn_text(tail).text(tail)

    lines = [line.strip() for line in without_frames(masked).split("\n") if line.strip()]
    shown = [shorten(line, _LONGEST_QUOTE) for line in lines[-count:]]
    return visible(" | ".join(shown))


def stderr_note(link: Link, count: int = _STDERR_LINES) -> str:
    """Text to append to a message. Empty if the server wrote nothing."""
    stderr = stderr_of(link, count)
    return f"; stderr: {stderr}" if stderr else ""


async def report_slow_start(link: Link, tell: Callable[[str], None]) -> None:
    """Runs until it is cancelled."""
    started = trio.current_time()
    await trio.sleep(_FIRST_REPORT_SECONDS)

    while True:
        if not link.signing_in:
            waited = trio.current_time() - started
            stderr = stderr_note(link, count=1)
            tell(f"waiting for {link.target} to respond, {waited:.0f} s{stderr}")
        await trio.sleep(_NEXT_REPORT_SECONDS)


async def diagnose(link: Link, failure: HandshakeFailed, waited: float) -> str:
    offered = _offered_revisions(failure.response)
    if offered:
        cause = _no_common_revision(failure.method, offered)
    elif link.target.url:
        cause = await _over_http(link, failure, waited)
    elif link.target.sse_url:
        cause = failure.sent.why or str(failure)
    else:
        cause = await _over_stdio(link, failure, waited)

    return link.target.masked(f"{link.target}: {cause}")


def _offered_revisions(response: object) -> object:
    return (
        dig(response, "error", "data", "supported")
        or dig(response, "result", "supportedVersions")
        or dig(response, "result", "protocolVersion")
    )


def _no_common_revision(method: str, offered: object) -> str:
    offers = offered if isinstance(offered, list) else [offered]
    listed = ", ".join(str(offer) for offer in offers)
    shown = visible(shorten(listed, _LONGEST_QUOTE))
    return f"no revision in common: {method} offers {shown}; check --era, or upgrade the older side"


async def _over_stdio(link: Link, failure: HandshakeFailed, waited: float) -> str:
    sent = failure.sent
    stderr = stderr_note(link)
    if failure.response:
        return f"it refused the handshake: {failure}{stderr}"

    if any(frame.strip() in _JSON_OPENINGS for frame in sent.frames):
        return "it wrote a message on several lines; MCP needs each message on one line"

    # A server that frames as LSP does may stay silent until it gets such a frame.
    is_silent = not sent.frames and not sent.ending
    if _has_content_length(sent) or (is_silent and await _uses_content_length(link.target)):
        return "it writes Content-Length headers, as in LSP; MCP needs each message on one line"

    if sent.ending == Ending.FLOOD:
        return sent.why

    stdout = f"; stdout: {quote(_last_frame_text(sent))}" if sent.frames else ""
    if sent.ending:
        remedy = "run the command by itself to see why"
        return f"it ended during startup: {sent.why}{stdout}{stderr}; {remedy}"

    remedy = "if it is slow to start, raise --start-timeout; if it serves HTTP, use --url"
    return f"no response within {waited:g} s{stdout}{stderr}; {remedy}"


def _last_frame_text(sent: Sent) -> str:
    return sent.frames[-1].decode(errors="replace") if sent.frames else ""


def _has_content_length(sent: Sent) -> bool:
    return any(frame.lower().startswith(b"content-length:") for frame in sent.frames)


async def _uses_content_length(target: Target) -> bool:
    """Start the server again, and send it `initialize` framed as in LSP."""
    revision = revisions.LEGACY[0]
    async with open_link(target) as link:
        request = Client(link, revision).build("initialize", initialize_params(revision, {}), 1)
        body = dumps(request)
        frame = b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

        sent = await link.send(Outgoing(frame, newline=False))
        await sent.wait(lambda: sent.frames, _SECOND_LOOK_SECONDS)
        return _has_content_length(sent)


async def _over_http(link: Link, failure: HandshakeFailed, waited: float) -> str:
    sent = failure.sent
    if sent.ending == Ending.UNREACHABLE and isinstance(link, HttpLink) and link.has_connected:
        return "it accepted the first request, and then stopped listening; read the server's log"
    if sent.ending in (Ending.UNREACHABLE, Ending.REFUSED, Ending.FLOOD):
        return sent.why

    if sent.status is not None:
        return await _explain_status(link, failure, sent.status)
    if sent.ending == Ending.CUT:
        return await _why_it_hung_up(link, sent.why)
    return f"no HTTP response within {waited:g} s; if it is slow, raise --start-timeout"


async def _explain_status(link: Link, failure: HandshakeFailed, status: int) -> str:
    sent = failure.sent
    received = headers.combine(sent.headers)
    is_challenge = status == 401 or (status == 403 and "www-authenticate" in received)
    if is_challenge and not link.target.may_sign_in:
        return (
            f"sign-in is needed: the server refused the request with {_refusal_of(sent)}; "
            'check the headers in the config, or remove its "oauth", which turns signing in off'
        )
    if is_challenge:
        return (
            f"sign-in is needed: the server refused the credentials with {_refusal_of(sent)}; "
            "remove the Authorization header to let refinspect sign in"
        )
    if 300 <= status < 400:
        return _explain_redirect(status, received.get("location", ""))

    if failure.response is None:
        if await is_http_sse(link):
            return (
                "it serves only the deprecated HTTP+SSE transport; call it with "
                "`refinspect call`, watch it with `refinspect tap`, or try the path /mcp"
            )
        if status in (404, 405):
            return f"this path does not accept POST (HTTP {status}); try the path /mcp"

    if _media_type_of(sent) == "text/html" and status < 400:
        return "it is a web page, not an MCP endpoint; try the path /mcp"

    last_message = loads(sent.frames[-1]) if sent.frames else None
    if failure.response or dig(last_message, "error"):
        return f"it refused the handshake: {failure}"
    return f"{failure}; read the server's log"


def _explain_redirect(status: int, location: str) -> str:
    if not _LOGIN_PAGE.search(location):
        return f"it redirects to {quote(location)} (HTTP {status}); use that URL"

    page = location.partition("?")[0]
    return (
        f"it redirects to a login page, {quote(page)} (HTTP {status}), "
        "which no MCP client can use; have the gateway respond with 401, "
        "or send its credentials with -H"
    )


def _media_type_of(sent: Sent) -> str:
    content_type = headers.combine(sent.headers).get("content-type", "")
    return headers.media_type(content_type)


def _refusal_of(sent: Sent) -> str:
    challenge = headers.combine(sent.headers).get("www-authenticate", "")
    description = bearer_fields(challenge).get("error_description")
    reason = description or reason_in(_last_frame_text(sent))

    refusal = f"HTTP {sent.status}"
    if reason:
        refusal += f", {reason}"
    return visible(shorten(refusal, _LONGEST_REFUSAL))


async def _why_it_hung_up(link: Link, why: str) -> str:
    """A server that speaks TLS hangs up on every plain request. One that has died is gone."""
    await trio.sleep(_SECONDS_TO_DIE)
    sent = await link.send(Outgoing(b"", framed(link.target, b"", []), "OPTIONS"))
    await sent.wait(lambda: sent.status, _SECOND_LOOK_SECONDS)
    sent.hang_up()

    if sent.ending == Ending.UNREACHABLE:
        return f"{why}, and then stopped listening: the request ended it; read the server's log"
    if sent.status or (link.target.url and link.target.url.is_tls):
        return f"{why}; read the server's log"
    return f"{why}; if the server uses TLS, use https://"


async def is_http_sse(link: Link) -> bool:
    """Its stream opens with the address to post to."""
    head = framed(link.target, b"", [("Accept", headers.SSE)])
    sent = await link.send(Outgoing(b"", head, "GET"))
    await sent.wait(lambda: sent.frames, _SECOND_LOOK_SECONDS)
    sent.hang_up()

    if _media_type_of(sent) != headers.SSE or not sent.frames:
        return False
    return not sent.frames[0].lstrip().startswith(_JSON_OPENINGS)
