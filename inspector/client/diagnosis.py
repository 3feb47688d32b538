"""Why there is no connection, and what to do about it."""

import re
from collections.abc import Callable

import trio

from inspector.client.client import Client, HandshakeFailed, framed
from inspector.client.http_link import HttpLink
from inspector.client.link import Link
from inspector.client.links import open_link
from inspector.client.oauth.challenge import bearer_fields
from inspector.client.oauth.fetch import reason_in
from inspector.client.sent import Outgoing, Sent
from inspector.client.stdio_link import StdioLink
from inspector.client.target import Target
from inspector.wire.lenient import dig, dumps, loads
from inspector.wire.requests import initialize_params
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import Masker
from refserver.protocol.text import quote, shorten, visible

START_SECONDS = 60.0
_SECOND_LOOK_SECONDS = 2
_SECONDS_TO_DIE = 0.2
_STDERR_LINES = 6
_LOGIN_PAGE = re.compile(r"log-?in|sign[-_]?in|authorize|\bsso\b", re.IGNORECASE)


def stderr_of(link: Link, count: int = _STDERR_LINES) -> str:
    """Its last lines, on one."""
    tail = link.stderr_tail.decode(errors="replace") if isinstance(link, StdioLink) else ""
    lines = link.target.teach(Masker()).prose(tail).split("\n")
    said = [line.strip() for line in lines if line.strip()][-count:]
    return visible(" | ".join(shorten(line, 200) for line in said))


async def report_slow_start(link: Link, tell: Callable[[str], None]) -> None:
    """Runs until it is cancelled."""
    started, pause = trio.current_time(), 3
    while True:
        await trio.sleep(pause)
        said, pause = stderr_of(link, 1), 10
        if link.signing_in:
            continue
        tell(
            f"waiting for {link.target} to respond, {trio.current_time() - started:.0f} s"
            + (said and f"; stderr: {said}")
        )


async def diagnose(link: Link, failure: HandshakeFailed, waited: float) -> str:
    error, result = dig(failure.response, "error"), dig(failure.response, "result")
    offered = (
        dig(error, "data", "supported")
        or dig(result, "supportedVersions")
        or dig(result, "protocolVersion")
    )
    if offered:
        theirs = visible(
            shorten(
                ", ".join(map(str, offered)) if isinstance(offered, list) else str(offered), 200
            )
        )
        cause = (
            f"no revision in common: {failure.method} offers {theirs}; "
            "check --era, or upgrade the older side"
        )
    elif link.target.url:
        cause = await _over_http(link, failure, waited)
    elif link.target.sse_url:
        cause = failure.sent.why or str(failure)
    else:
        cause = await _over_stdio(link, failure, waited)
    return link.target.masked(f"{link.target}: {cause}")


async def _over_stdio(link: Link, failure: HandshakeFailed, waited: float) -> str:
    sent, said = failure.sent, stderr_of(link)
    stderr = f"; stderr: {said}" if said else ""
    if failure.response:
        return f"it refused the handshake: {failure}{stderr}"
    if any(frame.strip() in (b"{", b"[") for frame in sent.frames):
        return "it wrote a message on several lines; MCP needs each message on one line"
    is_lsp = any(frame.lower().startswith(b"content-length:") for frame in sent.frames)
    if is_lsp or (not sent.frames and not sent.ending and await _uses_content_length(link.target)):
        return "it writes Content-Length headers, as in LSP; MCP needs each message on one line"
    printed = f"; stdout: {quote(sent.frames[-1].decode(errors='replace'))}" if sent.frames else ""
    if sent.ending == "flood":
        return sent.why
    if sent.ending:
        remedy = "run the command by itself to see why"
        return f"it ended during startup: {sent.why}{printed}{stderr}; {remedy}"
    remedy = "if it is slow to start, raise --start-timeout; if it serves HTTP, use --url"
    return f"no response within {waited:g} s{printed}{stderr}; {remedy}"


async def _uses_content_length(target: Target) -> bool:
    async with open_link(target) as link:
        body = dumps(
            Client(link, revisions.LEGACY[0]).build(
                "initialize", initialize_params(revisions.LEGACY[0], {}), 1
            )
        )
        sent = await link.send(
            Outgoing(b"Content-Length: %d\r\n\r\n%s" % (len(body), body), newline=False)
        )
        await sent.wait(lambda: sent.frames, _SECOND_LOOK_SECONDS)
        return any(frame.lower().startswith(b"content-length:") for frame in sent.frames)


async def _over_http(link: Link, failure: HandshakeFailed, waited: float) -> str:
    sent, received = failure.sent, headers.combine(failure.sent.headers)
    kind, status = headers.media_type(received.get("content-type", "")), sent.status
    if sent.ending == "unreachable" and isinstance(link, HttpLink) and link.has_connected:
        return "it accepted the first request, and then stopped listening; read the server's log"
    if sent.ending in ("unreachable", "refused", "flood"):
        return sent.why
    if status is None and sent.ending == "cut":
        return await _why_it_hung_up(link, sent.why)
    if status is None:
        return f"no HTTP response within {waited:g} s; if it is slow, raise --start-timeout"
    if status == 401 or (status == 403 and "www-authenticate" in received):
        return (
            f"sign-in is needed: the server refused the credentials with {_refusal_of(sent)}; "
            "remove the Authorization header to let refinspect sign in"
        )
    location = received.get("location", "")
    if 300 <= status < 400 and _LOGIN_PAGE.search(location):
        return (
            f"it redirects to a login page, {quote(location.partition('?')[0])} (HTTP {status}), "
            "which no MCP client can use; have the gateway respond with 401, "
            "or send its credentials with -H"
        )
    if 300 <= status < 400:
        return (
            f"it redirects to {quote(received.get('location', ''))} (HTTP {status}); use that URL"
        )
    if failure.response is None and await is_http_sse(link):
        return (
            "it serves only the deprecated HTTP+SSE transport; "
            "call it with `refinspect call`, watch it with `refinspect tap`, or try the path /mcp"
        )
    if status in (404, 405) and failure.response is None:
        return f"this path does not accept POST (HTTP {status}); try the path /mcp"
    if kind == "text/html" and status < 400:
        return "it is a web page, not an MCP endpoint; try the path /mcp"
    if failure.response or dig(loads(sent.frames[-1]) if sent.frames else None, "error"):
        return f"it refused the handshake: {failure}"
    return f"{failure}; read the server's log"


def _refusal_of(sent: Sent) -> str:
    fields = bearer_fields(headers.combine(sent.headers).get("www-authenticate", ""))
    body = sent.frames[-1].decode(errors="replace") if sent.frames else ""

    said = [f"HTTP {sent.status}", fields.get("error_description") or reason_in(body)]
    return visible(shorten(", ".join(filter(None, said)), 400))


async def _why_it_hung_up(link: Link, why: str) -> str:
    """A server that speaks TLS hangs up on every plain request. One that has died is gone."""
    await trio.sleep(_SECONDS_TO_DIE)
    sent = await link.send(Outgoing(b"", framed(link.target, b"", []), "OPTIONS"))
    await sent.wait(lambda: sent.status, _SECOND_LOOK_SECONDS)
    sent.hang_up()

    if sent.ending == "unreachable":
        return f"{why}, and then stopped listening: the request ended it; read the server's log"
    if sent.status or (link.target.url and link.target.url.is_tls):
        return f"{why}; read the server's log"
    return f"{why}; if the server uses TLS, use https://"


async def is_http_sse(link: Link) -> bool:
    """Its stream opens with the address to post to."""
    sent = await link.send(
        Outgoing(b"", framed(link.target, b"", [("Accept", headers.SSE)]), "GET")
    )
    await sent.wait(lambda: sent.frames, _SECOND_LOOK_SECONDS)
    sent.hang_up()
    is_stream = (
        headers.media_type(headers.combine(sent.headers).get("content-type", "")) == headers.SSE
    )
    return is_stream and bool(sent.frames) and not sent.frames[0].lstrip().startswith((b"{", b"["))
