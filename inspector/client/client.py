"""What a correct client would add to a frame: the handshake, the envelope and the headers."""

import base64
import itertools
import re
from typing import Any

from inspector.client.links import Link, Outgoing, Sent, Target
from inspector.client.raw_http import Headers
from inspector.traffic.lenient import dig, dumps, loads
from refserver.protocol import envelope, headers, messages, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era, Feature
from refserver.protocol.text import as_sent, shorten
from refserver.version import __version__

CLIENT_INFO = {"name": "refinspect", "version": __version__}

_OWN_ID_PREFIX = "refinspect-"
_PLAIN_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


class HandshakeFailed(Exception):
    pass


def is_own_id(request_id: object) -> bool:
    """Whether `Client.own_id` made it."""
    return str(request_id).startswith(_OWN_ID_PREFIX)


def era_of_revision(revision: str) -> Era:
    return "modern" if revision in revisions.MODERN else "legacy"


def header_value(value: Any) -> str:
    text = value if isinstance(value, str) else dumps(value).decode()
    if _PLAIN_VALUE.fullmatch(text) and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{base64.b64encode(as_sent(text)).decode()}?="


def protocol_headers(
    body: bytes, revision: str, session: str | None = None, mirrored: dict[str, headers.Mirrored] | None = None
) -> Headers:
    """The MCP headers that are due for a body, as far as that can be read."""
    message = loads(body)
    method, params = dig(message, "method"), dig(message, "params")
    due = [("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream")]
    if era_of_revision(revision) == "legacy":
        if method != "initialize":
            due += [("Mcp-Session-Id", session)] if session else []
            due += [("MCP-Protocol-Version", revision)] if revisions.has(revision, Feature.VERSION_HEADER) else []
        return due
    stated = dig(params, "_meta", envelope.VERSION)
    due.append(("MCP-Protocol-Version", header_value(stated) if isinstance(stated, str) else revision))
    if isinstance(method, str):
        due.append(("Mcp-Method", header_value(method)))
        if method in headers.NAME_PARAM and isinstance(name := dig(params, headers.NAME_PARAM[method]), str):
            due.append(("Mcp-Name", header_value(name)))
            for header, path in (mirrored or {}).get(name, {}).items() if method == "tools/call" else ():
                if (value := dig(params, "arguments", *path)) is not None:
                    due.append((header, header_value(value)))
    return due


def override(base: Headers, changes: dict[str, str | None]) -> Headers:
    """Replace or add headers by name. None removes one."""
    changed = {name.lower() for name in changes}
    kept = [(name, value) for name, value in base if name.lower() not in changed]
    return kept + [(name, value) for name, value in changes.items() if value is not None]


def framed(target: Target, body: bytes, due: Headers) -> Headers:
    """With what HTTP itself needs, and the user's own headers."""
    if target.url is None:
        return []
    return override([("Host", target.url.authority), *due, ("Content-Length", str(len(body)))], dict(target.headers))


def envelope_for(revision: str, capabilities: Json) -> Json:
    return {envelope.VERSION: revision, envelope.CAPABILITIES: capabilities, envelope.CLIENT_INFO: CLIENT_INFO}


def initialize_params(revision: str, capabilities: Json) -> Json:
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": CLIENT_INFO}


class Client:
    """One client of one revision on a link."""

    def __init__(self, link: Link, revision: str, capabilities: Json | None = None) -> None:
        self.link, self.revision, self.capabilities = link, revision, capabilities or {}
        self.era = era_of_revision(revision)
        self.session: str | None = None
        self.server_capabilities: Json = {}
        self.mirrored: dict[str, headers.Mirrored] = {}
        self._ids = itertools.count(1)

    def own_id(self) -> str:
        """An id for housekeeping, apart from the numbers that users and cases write."""
        return f"{_OWN_ID_PREFIX}{next(self._ids)}"

    def build(self, method: str, params: Json | None = None, request_id: str | int | None = None) -> Json:
        params = dict(params or {})
        if request_id is None:
            return messages.notification(method, params)
        if self.era == "modern":
            params["_meta"] = {**params.get("_meta", {}), **envelope_for(self.revision, self.capabilities)}
        return messages.request(request_id, method, params)

    def headers_for(self, body: bytes) -> Headers:
        return framed(self.link.target, body, protocol_headers(body, self.revision, self.session, self.mirrored))

    async def send(self, message: Json | list[Json] | bytes, changes: dict[str, str | None] | None = None) -> Sent:
        body = message if isinstance(message, bytes) else dumps(message)
        return await self.link.send(Outgoing(body, override(self.headers_for(body), changes or {})))

    async def tell(self, message: Json, timeout: float = 10) -> Sent:
        """Send what has no answer. Over HTTP, wait until it is accepted, so that the order holds."""
        sent = await self.send(message)
        if self.link.target.url:
            await sent.wait(timeout=timeout)
        return sent

    async def call(self, method: str, params: Json | None = None, timeout: float = 10) -> tuple[Json | None, Sent]:
        request_id = self.own_id()
        sent = await self.send(self.build(method, params, request_id))
        return await sent.wait(lambda: sent.response_to(request_id), timeout), sent

    async def handshake(self, timeout: float = 20) -> None:
        """`initialize`, or `server/discover`. The server's choice of revision becomes this client's."""
        is_legacy = self.era == "legacy"
        method = "initialize" if is_legacy else "server/discover"
        params = initialize_params(self.revision, self.capabilities) if is_legacy else {}
        response, sent = await self.call(method, params, timeout)
        result = dig(response, "result")
        if not isinstance(dig(result, "protocolVersion" if is_legacy else "supportedVersions"), str | list):
            raise HandshakeFailed(f"{method} {what_came(sent)}")
        self.server_capabilities = result["capabilities"] if isinstance(result.get("capabilities"), dict) else {}
        if is_legacy:
            self.revision = (
                result["protocolVersion"] if result["protocolVersion"] in revisions.LEGACY else self.revision
            )
            self.session = headers.combine(sent.headers).get(headers.SESSION)
            await self.tell(self.build("notifications/initialized"), timeout)

    async def end_session(self) -> None:
        if self.session:
            sent = await self.link.send(Outgoing(b"", self.headers_for(b""), "DELETE"))
            await sent.wait(timeout=1)


def what_came(sent: Sent) -> str:
    status = f" (HTTP {sent.status})" if sent.status else ""
    if sent.frames:
        return f"was answered with {shorten(sent.frames[-1][:400].decode(errors='backslashreplace'), 300)}{status}"
    return f"had no answer{status}" + (f": {sent.why}" if sent.why else "")
