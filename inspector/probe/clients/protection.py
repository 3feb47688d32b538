"""A scripted server that needs a token, with its metadata and the development issuer beside it.

Each step of a sign-in goes to the script. What the issuer refuses is a finding of the case.
"""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import trio

from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.checks.finding import Finding
from inspector.issuer.app import Issuer
from inspector.mock.incoming import ENDPOINT, Incoming, Response, endless_text
from inspector.mock.serving import HttpApp
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.scenario.mailbox import Arrival
from inspector.scenario.steps import Changes, Protection
from inspector.values import placeholders
from inspector.values.lenient import dig, dumps, loads
from refserver.protocol import headers, oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

_ABSENT = "${absent}"
_NULL = "${null}"
# Only the challenge leads here.
_OWN_METADATA_PATH = "/about/protection.json"
_JSON = [("Content-Type", headers.JSON)]
_REFUSAL = {"error": "invalid_request", "error_description": "the reason"}
_WEB_PAGE = b"<!doctype html><title>Welcome</title>"
_PLACES = {"first": 0, "second": 1, "last": -1}

_KIND_OF_ENDPOINT = {
    "/register": "registration",
    "/authorize": "authorization",
    "/token": "token-request",
}


class ProtectedSite:
    """It serves both origins: the server's, and the issuer's."""

    def __init__(
        self,
        server: ScriptedServer,
        mcp_app: HttpApp,
        origin: str,
        issuer_origin: str,
        recorder: TrafficRecorder,
        label: str | None,
    ) -> None:
        self._server = server
        self._mcp_app = mcp_app
        self._origin = origin
        self._issuer_origin = issuer_origin
        self._recorder = recorder
        self._label = label
        server.refusal_of = self._refusal_of

        query = self._protection.query
        self._endpoint = origin + ENDPOINT
        self.url = f"{self._endpoint}?{query}" if query else self._endpoint

        # By their URLs. They share the faults.
        self._issuers: dict[str, Issuer] = {}
        self._faults: dict[str, int] = {}
        # For each access token: the protection under which it was issued.
        self._issued_under: dict[str, Protection] = {}
        self._revoked: str | None = None
        self._has_served = False

    @property
    def _protection(self) -> Protection:
        assert self._server.protection
        return self._server.protection

    @property
    def _issuer_url(self) -> str:
        # In 2025-03-26 the server has no metadata, and is its own issuer.
        if self._protection.resource_found == "nowhere":
            return self._origin
        return self._issuer_origin + self._protection.issuer_path

    @property
    def _metadata_url(self) -> str | None:
        places = {
            "by challenge": self._origin + _OWN_METADATA_PATH,
            "at path": oauth.well_known(self._endpoint, oauth.RESOURCE_METADATA),
            "at root": self._origin + oauth.RESOURCE_METADATA,
        }
        return places.get(self._protection.resource_found)

    def _issuer(self, url: str) -> Issuer:
        if url not in self._issuers:
            resources = (self.url, self._endpoint, self._origin)
            issuer = Issuer(url.rstrip("/"), self._recorder, [], resources, self._faults, True)
            if self._protection.resource_found == "nowhere":
                issuer.resources.assumed = self._endpoint
            self._issuers[url] = issuer
        return self._issuers[url]

    # The server's side.

    def _refusal_of(self, incoming: Incoming) -> Response | None:
        protection = self._protection
        if "access_token" in dict(parse_qsl(incoming.query)):
            self._blame(Problem("token-in-query", "the URL has an access_token"))

        scheme, _, token = incoming.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            if self._has_served:
                self._server.note(Arrival({"tokenless"}, message={"method": _name_of(incoming)}))
            return self._challenge(401, error=None)

        if _name_of(incoming) == protection.revokes_at and self._revoked is None:
            self._revoked = token
            self._server.note(Arrival({"revocation"}))

        claims = self._issuer(self._issuer_url).grants.introspect(token)
        is_earlier = self._issued_under.get(token) is not protection
        is_refused = token == self._revoked or (
            is_earlier and protection.refuses == "earlier tokens"
        )
        if not claims["active"] or is_refused or protection.refuses == "all tokens":
            return self._challenge(401, "invalid_token")

        has_scope = set(protection.scope.split()) <= set(claims["scope"].split())
        if not has_scope or protection.withholds_scope:
            return self._challenge(403, "insufficient_scope")

        self._has_served = True
        return None

    def _challenge(self, status: int, error: str | None) -> Response:
        protection = self._protection
        names_metadata = protection.resource_found == "by challenge"
        fields = present(
            error=error,
            resource_metadata=self._metadata_url if names_metadata else None,
            scope=protection.scope or None,
        )

        text = "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items())
        if protection.challenge is not None:
            text = self._filled(protection.challenge)
        return Response([], status, [("WWW-Authenticate", text.strip())])

    def _resource_metadata(self) -> Json:
        is_at_root = self._protection.resource_found == "at root"
        usual = {
            "resource": self._origin if is_at_root else self._endpoint,
            "authorization_servers": [self._issuer_url],
        }
        return self._changed(usual, self._protection.resource_metadata)

    # Serving HTTP.

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, data: bytes, status: int | None
    ) -> None:
        self._mcp_app.connection_failed(connection, problem, data, status)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        url = f"http://{request.headers.get('host')}{request.path}"
        if url == self._endpoint:
            await self._mcp_app.serve(connection, scope, receive, send)
            return

        step = SignInStep("issuer", request.method, request.target, request.raw_headers)
        step.case = self._label
        seen = {"path": request.path, "headers": request.headers}

        kind, problems = await self._respond(url, request, step)
        step.body = request.body.data
        if kind == self._protection.fails:
            step.status = 400
            step.received = _JSON
            step.response_body = dumps(_REFUSAL)
        exchange = self._recorder.sign_in_step(step)
        for problem in problems:
            self._blame(problem, exchange)

        params = _params_of(request)
        if params.get("grant_type") == "refresh_token":
            kind = "refresh"
        if kind:
            message: Json = {**seen, "params": params, "scopes": _scopes_in(params)}
            resource = self._resource_metadata().get("resource")
            message["exact_resource"] = params.get("resource") == resource
            self._server.note(Arrival({kind}, message=message))

        assert step.status
        if kind == self._protection.endless:
            await _respond_without_end(request)
            return

        head = [*step.received, ("Content-Length", str(len(step.response_body)))]
        await request.respond(step.status, head, step.response_body)

    async def _respond(
        self, url: str, request: HttpRequest, step: SignInStep
    ) -> tuple[str | None, list[Problem]]:
        """Put the response into the step. Returns the kind of the request, and its faults."""
        step.status = self._protection.elsewhere if "/.well-known/" in url else 404
        if step.status == 200:
            step.received = [("Content-Type", "text/html")]
            step.response_body = _WEB_PAGE

        if url == self._metadata_url:
            step.status = 200
            step.received = _JSON
            step.response_body = dumps(self._resource_metadata())
        if url == self._metadata_url or oauth.RESOURCE_METADATA in url:
            return "resource-metadata", []

        if "/.well-known/" in url:
            if url == self._issuer_metadata_url():
                await self._ask_issuer(self._issuer_url, oauth.ISSUER_METADATA, request, step)
            return "issuer-metadata", []

        # An earlier issuer goes on serving, though the server no longer takes its tokens.
        for issuer_url in {self._issuer_url, *self._issuers}:
            endpoint = url.removeprefix(issuer_url.rstrip("/"))
            if endpoint in _KIND_OF_ENDPOINT:
                problems = await self._ask_issuer(issuer_url, endpoint, request, step)
                return _KIND_OF_ENDPOINT[endpoint], problems
        return None, []

    def _issuer_metadata_url(self) -> str | None:
        place = _PLACES.get(self._protection.issuer_found)
        return None if place is None else oauth.issuer_metadata_urls(self._issuer_url)[place]

    # The issuer's side.

    async def _ask_issuer(
        self, url: str, endpoint: str, request: HttpRequest, step: SignInStep
    ) -> list[Problem]:
        self._faults.clear()
        if self._protection.refuses_refresh:
            self._faults["refuse-refresh"] = 1
        if self._protection.keeps_refresh_token:
            self._faults["keep-refresh"] = 1

        request.path = endpoint
        response = await self._issuer(url).response_to(request)
        step.status = response.status
        step.received = [(name, self._header(url, name, value)) for name, value in response.head]
        step.response_body = response.body

        if response.status in (200, 201):
            step.response_body = dumps(await self._document(url, endpoint, loads(response.body)))
        return list(response.problems)

    def _header(self, issuer_url: str, name: str, value: str) -> str:
        if name != "Location":
            return value

        parts = urlsplit(value)
        usual = {**dict(parse_qsl(parts.query)), "iss": issuer_url}
        fields = self._changed(usual, self._protection.redirect)
        return parts._replace(query=urlencode(fields)).geturl()

    async def _document(self, issuer_url: str, endpoint: str, usual: Json) -> Json:
        protection = self._protection
        if endpoint == "/token":
            self._issued_under[usual["access_token"]] = protection
            return self._changed(usual, protection.token)

        if endpoint == "/register":
            registered = self._changed(usual, protection.registration)
            client = await self._issuer(issuer_url).clients.find(usual["client_id"])
            client.secret = registered.get("client_secret")
            return registered

        # A client metadata document would have to be fetched, so the client is to register.
        own = {"issuer": self._issuer_url, "client_id_metadata_document_supported": False}
        if protection.issuer_found != "first":
            own |= _of_openid(self._issuer_url)
        return self._changed(usual | own, protection.issuer_metadata)

    # Changes and faults.

    def _changed(self, usual: Json, changes: Changes) -> Json:
        merged = {**usual, **changes}
        kept = {key: value for key, value in merged.items() if value != _ABSENT}
        return {
            key: self._filled(value) if key in changes else value for key, value in kept.items()
        }

    def _filled(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, str):
            return value
        if value == _NULL:
            return None

        urls = {
            "absent": "",
            "null": "",
            "origin": self._origin,
            "server": self._endpoint,
            "metadata": self._metadata_url or "",
            "issuer": self._issuer_url,
        }
        return placeholders.fill_text(value, urls)

    def _blame(self, problem: Problem, exchange: int = 0) -> None:
        finding = Finding.from_problem(problem)
        if finding.party != "client":
            return

        finding.exchange = exchange
        finding.time = self._recorder.now()
        self._server.faults_of_sign_in.append(finding)


async def _respond_without_end(request: HttpRequest) -> None:
    async def write() -> None:
        await request.start(200, _JSON)
        await request.write(b'{"example":"')
        for piece in endless_text():
            await request.write(piece)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        await request.wait_until_closed(keep_alive=False)
        nursery.cancel_scope.cancel()


def _of_openid(issuer: str) -> Json:
    """What OpenID Connect requires of its metadata, and OAuth does not."""
    return {
        "jwks_uri": f"{issuer.rstrip('/')}/keys",
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    }


def _params_of(request: HttpRequest) -> Json:
    body = request.body.data
    document = loads(body)
    if isinstance(document, dict) and document:
        return document
    return dict(parse_qsl(body.decode(errors="replace") or request.query))


def _scopes_in(params: Json) -> list[str]:
    """In order, and without the one that a client may add to get a refresh token."""
    return sorted(set(str(params.get("scope", "")).split()) - {"offline_access"})


def _name_of(incoming: Incoming) -> str:
    return str(dig(incoming.message, "method") or incoming.http_method)
