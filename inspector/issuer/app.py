"""The issuer's endpoints. Each request is captured, and each refusal classified."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode

from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.issuer import consents, pages, redirects
from inspector.issuer.clients import AUTH_METHODS, Client, Clients
from inspector.issuer.consents import DEFAULT_USER, Consent, Consents
from inspector.issuer.grants import Grants
from inspector.issuer.refusal import Refusal
from inspector.issuer.resources import Resources
from inspector.oauth.discovery import strings_of
from inspector.oauth.fetch import FORM
from inspector.traffic.classes import ObservedProblem
from inspector.values.lenient import dumps, loads
from refserver.protocol import headers, oauth
from refserver.protocol.credentials import MASK
from refserver.protocol.errors import Problem
from refserver.protocol.headers import JSON, Headers
from refserver.protocol.messages import Json, present
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard, is_preflight
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

_LARGEST_BODY = 2**16
_BODY_SECONDS = 30
# A user reads the responses of these.
_PAGES = ("/authorize", "/consent")
_DENIED = {"error": "access_denied"}
_CHALLENGE = ("WWW-Authenticate", 'Basic realm="refinspect issuer"')


@dataclass
class IssuerResponse:
    status: int
    head: Headers = field(default_factory=list)
    body: bytes = b""
    problems: Sequence[Problem] = ()
    # A code that a page shows. The capture gets a mask in its place.
    shown_code: str | None = None

    @property
    def masked_body(self) -> bytes:
        if self.shown_code is None:
            return self.body
        return self.body.replace(self.shown_code.encode(), MASK.encode())


def _json(value: Json, status: int = 200, *problems: Problem) -> IssuerResponse:
    return IssuerResponse(status, [("Content-Type", JSON)], dumps(value), problems)


def _page(text: str, status: int = 200, *problems: Problem) -> IssuerResponse:
    return IssuerResponse(status, list(pages.HEADERS), text.encode(errors="replace"), problems)


def _fields(text: str) -> dict[str, str]:
    pairs = parse_qsl(text)
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise Refusal("invalid_request", "oauth-request-invalid", "a parameter is repeated")
    return fields


def _form(request: HttpRequest) -> dict[str, str]:
    content_type = request.headers.get("content-type", "")
    if headers.media_type(content_type) != FORM:
        detail = f"Content-Type is {quote(content_type)}, not {FORM}"
        raise Refusal("invalid_request", "oauth-request-invalid", detail)
    return _fields(request.body.data.decode(errors="replace"))


class Issuer:
    """Raises ValueError for an origin that is malformed.

    Args:
        approves: Whether to skip the consent page.
        origins: Those from which a client in a browser may call.
        tell: Called with a line about each mistake of a client.
    """

    def __init__(
        self,
        url: str,
        recorder: TrafficRecorder,
        clients: list[Client],
        resources: tuple[str, ...],
        faults: dict[str, int],
        approves: bool,
        origins: Iterable[str] = (),
        tell: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._url = url
        self._recorder = recorder
        self._faults = faults
        self._approves = approves
        self._tell = tell

        self._guard = Guard("127.0.0.1", origins, no_auth=True)
        self.clients = Clients(clients)
        self.resources = Resources(url, resources, tell)
        self.grants = Grants(url, self.resources, faults)
        self._consents = Consents()

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        self._recorder.unreadable_http(connection.name, problem, received)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        step = SignInStep("issuer", request.method, request.target, request.raw_headers)

        response = await self.response_to(request)
        length = str(len(response.body))
        head = [*response.head, ("Cache-Control", "no-store"), ("Content-Length", length)]

        step.body = request.body.data
        step.status = response.status
        step.received = [*head, *request.extra_headers]
        step.response_body = response.masked_body
        self._recorder.sign_in_step(step)

        for problem in response.problems:
            row = problem.error_class
            self._recorder.classify_sign_in(problem)
            self._tell(f"{request.path}: {problem.detail} [{row.name}]. {row.remedy}")
        await request.respond(response.status, head, response.body)

    async def response_to(self, request: HttpRequest) -> IssuerResponse:
        try:
            self._guard.check(request)
            await request.read_body(_LARGEST_BODY, _BODY_SECONDS)
            if request.body.is_oversized:
                detail = f"the body is larger than {_LARGEST_BODY} bytes"
                raise ObservedProblem("frame-too-large", detail)
            return await self._respond(request)

        except Problem as problem:
            status = problem.error_class.status_in("legacy") or 400
            return _json({"error": "invalid_request"}, status, problem)

        except Refusal as refusal:
            if request.path in _PAGES:
                return _page(pages.refusal(refusal.problem), 400, refusal.problem)

            response = _json(refusal.as_error(), 400, refusal.problem)
            if refusal.code == "invalid_client":
                response.status = 401
                response.head.append(_CHALLENGE)
            return response

    async def _respond(self, request: HttpRequest) -> IssuerResponse:
        if request.path in _PAGES:
            request.extra_headers.clear()  # no script may read a consent page, from any origin

        match request.method, request.path:
            case "OPTIONS", _ if is_preflight(request):
                return _preflight(request)
            case "GET", oauth.ISSUER_METADATA:
                return _json(self._metadata())
            case "POST", "/register":
                return self._register(request)
            case "GET", "/authorize":
                return await self._authorize(request)
            case "POST", "/consent":
                return self._decide(request)
            case "POST", "/token":
                return await self._token(request)
            case "POST", "/introspect":
                return _json(self.grants.introspect(_form(request).get("token", "")))
        return _json({"error": "not_found"}, 404)

    def _metadata(self) -> Json:
        return {
            "issuer": self._url,
            "authorization_endpoint": f"{self._url}/authorize",
            "token_endpoint": f"{self._url}/token",
            "registration_endpoint": f"{self._url}/register",
            "introspection_endpoint": f"{self._url}/introspect",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }

    def _register(self, request: HttpRequest) -> IssuerResponse:
        registered = self.clients.register(loads(request.body.data))
        return _json(registered, 201, *_tolerated_faults_of(registered))

    async def _token(self, request: HttpRequest) -> IssuerResponse:
        form = _form(request)
        client = await self.clients.authenticate(form, request.headers.get("authorization", ""))
        return _json(await self.grants.exchange(client, form))

    # The user's part.

    async def _authorize(self, request: HttpRequest) -> IssuerResponse:
        query = _fields(request.query)

        # Until both the client and its redirect URI are known to be good, nobody is redirected.
        client = await self.clients.find(query.get("client_id", ""))
        if client.redirects and len(client.redirects) == 1:
            query.setdefault("redirect_uri", client.redirects[0])
        redirect = query.get("redirect_uri", "")
        redirects.check_registered(redirect, client.redirects)

        try:
            grant = await self.grants.requested(client, query)
        except Refusal as refusal:
            return self._redirect(redirect, query.get("state"), refusal.as_error(), refusal.problem)

        if self._approves:
            code = self.grants.approve(grant, query.get("login_hint", DEFAULT_USER))
            return self._redirect(redirect, grant.state, {"code": code})

        browser = consents.browser_of(request.headers.get("cookie", ""))
        consent = self._consents.ask(grant, browser, request.query)
        response = _page(self._page_of(consent, query.get("login_hint")))
        response.head.append(consents.cookie_for(browser))
        return response

    def _page_of(self, consent: Consent, login_hint: str | None) -> str:
        if consent.is_approved is not None:
            return pages.already_decided(consent.grant, consent.is_approved)
        if not consent.has_client_gone:
            return pages.question(consent, login_hint or self._consents.usual_user(consent))
        if consent.earlier_decision is not None:
            return pages.already_decided(consent.grant, consent.earlier_decision)
        return pages.client_has_gone(consent.grant)

    def _decide(self, request: HttpRequest) -> IssuerResponse:
        form = _form(request)
        consent = self._consents.with_handle(form.get("request", ""))
        if consent is None:
            raise Refusal("invalid_request", "grant-invalid", "this consent request is unknown")

        grant = consent.grant
        approves = form.get("decision") == "approve"

        if consent.is_approved is None:
            if consent.has_client_gone:
                return _page(pages.client_has_gone(grant))
            consent.is_approved = approves
            if approves:
                user = form.get("user", DEFAULT_USER)
                consent.code = self.grants.approve(grant, user)
                self._consents.remember_user(consent, user)

        # With scripts off, a double click sends the form twice. Only the second response counts.
        is_code_used = consent.code is not None and consent.code != grant.next_use
        if approves != consent.is_approved or is_code_used or consent.has_client_gone:
            return _page(pages.already_decided(grant, consent.is_approved))

        fields = {"code": consent.code} if approves else _DENIED
        response = self._redirect(grant.redirect, grant.state, fields)

        # A script reads the redirect for itself, but a browser follows it.
        is_browser = request.headers.get("sec-fetch-mode") == "navigate"
        if is_browser and redirects.leads_nowhere(grant.redirect):
            address = dict(response.head)["Location"]
            response = _page(pages.undelivered(grant, address), 200, *response.problems)
            response.shown_code = consent.code
        return response

    def _redirect(
        self, uri: str, state: str | None, fields: Json, problem: Problem | None = None
    ) -> IssuerResponse:
        issuer = self._url
        if "wrong-iss" in self._faults:
            issuer = "https://issuer.invalid"
            injected = ObservedProblem("fault-injected", "the issuer injected the fault wrong-iss")
            problem = problem or injected

        separator = "&" if "?" in uri else "?"
        query = urlencode(present(**fields, state=state, iss=issuer))
        head = [("Location", f"{uri}{separator}{query}")]
        return IssuerResponse(302, head, problems=[problem] if problem else [])


def _preflight(request: HttpRequest) -> IssuerResponse:
    if request.extra_headers:
        return IssuerResponse(200)

    origin = quote(request.headers.get("origin"))
    problem = ObservedProblem("origin-forbidden", f"Origin is {origin}, which gets no CORS headers")
    return IssuerResponse(403, problems=[problem])


def _tolerated_faults_of(registration: Json) -> Iterator[Problem]:
    uris = strings_of(registration.get("redirect_uris"))
    private = [uri for uri in uris if redirects.has_private_scheme(uri)]
    if private:
        fault = "is neither https nor on loopback, but is accepted"
        detail = f"the redirect URI {quote(private[0])} {fault}"
        yield ObservedProblem("redirect-private-scheme", detail)

    kind = registration.get("application_type")
    if kind not in ("native", "web"):
        stated = "missing" if kind is None else f"{quote(kind)}, not native or web"
        yield ObservedProblem("application-type-missing", f"application_type is {stated}")
