"""The issuer's endpoints. Each request is captured, and each refusal classified."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode

from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.issuer import pages
from inspector.issuer.clients import AUTH_METHODS, Client, Clients, Refusal
from inspector.issuer.grants import Grant, Grants
from inspector.wire.lenient import dumps, loads
from inspector.wire.recent import Recent
from refserver.protocol import headers, oauth
from refserver.protocol.errors import Problem
from refserver.protocol.headers import JSON, Headers
from refserver.protocol.messages import Json, present
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

_LARGEST_BODY, _BODY_SECONDS = 2**16, 30
_FORM = "application/x-www-form-urlencoded"


@dataclass
class _Response:
    status: int
    head: Headers = field(default_factory=list)
    body: bytes = b""
    problem: Problem | None = None


def _json(value: Json, status: int = 200, problem: Problem | None = None) -> _Response:
    return _Response(status, [("Content-Type", JSON)], dumps(value), problem)


def _error(refusal: Refusal) -> Json:
    # RFC 6749 allows only plain ASCII, with no quote or backslash.
    return {
        "error": refusal.code,
        "error_description": re.sub(r"[^ !#-\[\]-~]", "?", refusal.problem.detail),
    }


def _fields(text: str) -> dict[str, str]:
    pairs = parse_qsl(text)
    if len(fields := dict(pairs)) < len(pairs):
        raise Refusal("invalid_request", "oauth-request-invalid", "a parameter is repeated")
    return fields


def _form(request: HttpRequest) -> dict[str, str]:
    if headers.media_type(kind := request.headers.get("content-type", "")) != _FORM:
        raise Refusal(
            "invalid_request",
            "oauth-request-invalid",
            f"Content-Type is {quote(kind)}, not {_FORM}",
        )
    return _fields(request.body.data.decode(errors="replace"))


class Issuer:
    def __init__(
        self,
        url: str,
        recorder: TrafficRecorder,
        clients: list[Client],
        resources: tuple[str, ...],
        faults: dict[str, int],
        approves: bool,
    ) -> None:
        self._url, self._recorder, self._faults, self._approves = url, recorder, faults, approves
        self._clients, self._grants = Clients(clients), Grants(url, resources, faults)
        self._waiting, self._guard = Recent[str, Grant](), Guard("127.0.0.1", no_auth=True)

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        self._recorder.unreadable_http(connection.name, problem, received)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        step = SignInStep("issuer", request.method, request.target, request.raw_headers)
        try:
            self._guard.check(request)
            await request.read_body(_LARGEST_BODY, _BODY_SECONDS)
            if request.body.is_oversized:
                raise ObservedProblem(
                    "frame-too-large", f"the body is larger than {_LARGEST_BODY} bytes"
                )
            response = await self._respond(request)
        except Problem as problem:
            response = _json(
                {"error": "invalid_request"},
                problem.error_class.status_in("legacy") or 400,
                problem,
            )
        except Refusal as refusal:
            response = _json(
                _error(refusal), 401 if refusal.code == "invalid_client" else 400, refusal.problem
            )
            if request.path in ("/authorize", "/consent"):  # a user reads these
                response = _Response(
                    400, pages.HEADERS, pages.refusal(refusal.problem), refusal.problem
                )
        head = [
            *response.head,
            ("Cache-Control", "no-store"),
            ("Content-Length", str(len(response.body))),
        ]
        step.body, step.status, step.received, step.response_body = (
            request.body.data,
            response.status,
            head,
            response.body,
        )
        self._recorder.sign_in_step(step)
        if response.problem:
            self._recorder.classify_sign_in(response.problem)
        await request.respond(response.status, head, response.body)

    async def _respond(self, request: HttpRequest) -> _Response:
        match request.method, request.path:
            case "GET", oauth.ISSUER_METADATA:
                return _json(self._metadata())
            case "POST", "/register":
                return _json(self._clients.register(loads(request.body.data)), 201)
            case "GET", "/authorize":
                return await self._authorize(_fields(request.query))
            case "POST", "/consent":
                return self._consent(_form(request))
            case "POST", "/token":
                client = await self._clients.authenticate(
                    form := _form(request), request.headers.get("authorization", "")
                )
                return _json(self._grants.exchange(client, form))
            case "POST", "/introspect":
                return _json(self._grants.introspect(_form(request).get("token", "")))
        return _json({"error": "not_found"}, 404)

    def _metadata(self) -> Json:
        paths = {
            "authorization": "authorize",
            "token": "token",
            "registration": "register",
            "introspection": "introspect",
        }
        return {
            "issuer": self._url,
            **{f"{name}_endpoint": f"{self._url}/{path}" for name, path in paths.items()},
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }

    async def _authorize(self, query: dict[str, str]) -> _Response:
        # Until both are known to be good, nobody is redirected.
        client = await self._clients.find(query.get("client_id", ""))
        only = client.redirects[0] if client.redirects and not client.redirects[1:] else ""
        client.check_redirect(redirect := query.setdefault("redirect_uri", only))
        try:
            grant = self._grants.requested(client, query)
        except Refusal as refusal:
            return self._redirect(redirect, query.get("state"), _error(refusal), refusal.problem)
        user = query.get("login_hint", "developer")
        if self._approves:
            return self._redirect(
                redirect, grant.state, {"code": self._grants.approve(grant, user)}
            )
        self._waiting[handle := secrets.token_urlsafe(16)] = grant
        return _Response(200, pages.HEADERS, pages.consent(grant, handle, user))

    def _consent(self, form: dict[str, str]) -> _Response:
        if (grant := self._waiting.pop(form.get("request", ""), None)) is None:
            raise Refusal(
                "invalid_request",
                "grant-invalid",
                "this consent request is unknown, or was already decided",
            )
        if form.get("decision") != "approve":
            return self._redirect(grant.redirect, grant.state, {"error": "access_denied"})
        return self._redirect(
            grant.redirect,
            grant.state,
            {"code": self._grants.approve(grant, form.get("user", "developer"))},
        )

    def _redirect(
        self, uri: str, state: str | None, fields: Json, problem: Problem | None = None
    ) -> _Response:
        issuer = self._url
        if "wrong-iss" in self._faults:
            issuer, problem = (
                "https://issuer.invalid",
                problem
                or ObservedProblem("fault-injected", "the issuer injected the fault wrong-iss"),
            )
        query = urlencode(present(**fields, state=state, iss=issuer))
        return _Response(
            302, [("Location", f"{uri}{'&' if '?' in uri else '?'}{query}")], b"", problem
        )
