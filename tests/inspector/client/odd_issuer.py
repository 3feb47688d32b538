"""A protected server and its issuer on one port, with the deviations of real deployments.

It shares no code with the inspector. Each deviation is a name in `quirks`.
"""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

SECRET = "open:sesame/+1"
BASIC = "Basic " + base64.b64encode(b"basic:sesame-of-the-client").decode()
CACHE = {"ttlMs": 0, "cacheScope": "private"}
PAGE = "<!doctype html><title>Log in</title>"


def jwt(**claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{payload}.signature"


class Deployment(ThreadingHTTPServer):
    def __init__(self, quirks):
        super().__init__(("127.0.0.1", 0), Handler)
        self.quirks = set(quirks)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"

        # Each request's path, with its query or its body.
        self.requests = []
        self.registered_scopes = {}
        self.tokens = {}
        self.refresh_token = None
        # Each token request waits for this, if it is set.
        self.before_token = lambda: None
        # So does each request to the server that has a good token.
        self.before_serving = lambda: None

    def sent_to(self, path):
        return [fields for each, fields in self.requests if each == path]

    def expire(self):
        self.tokens.clear()


@contextmanager
def deployment(*quirks):
    with Deployment(quirks) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def has(self, quirk):
        return quirk in self.server.quirks

    def respond(self, status, body="", **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if body == PAGE else "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        parts = urlsplit(self.path)
        query = dict(parse_qsl(parts.query))
        self.server.requests.append((parts.path, query))

        if parts.path == "/authorize":
            self.authorize(query)
        elif self.has("no-metadata") or self.has("static-token"):
            self.respond(404)
        elif parts.path.startswith("/.well-known/oauth-protected-resource"):
            self.resource_metadata()
        elif parts.path == "/.well-known/oauth-authorization-server":
            self.issuer_metadata()
        else:
            self.respond(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        self.server.requests.append((self.path, fields))
        {"/mcp": self.mcp, "/register": self.register, "/token": self.token}[self.path](fields)

    # The server.

    def mcp(self, request):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        scopes = self.server.tokens.get(token)

        if scopes is not None:
            self.server.before_serving()

        if scopes is not None and self.has("forbids"):
            self.respond(403, "Forbidden")
        elif self.has("strips-token"):
            self.challenge(401, {"error": "Missing Authorization header"})
        elif scopes is None or self.server.quirks & {"other-audience", "late-clock", "refuses"}:
            self.challenge(403 if self.has("403") else 401, {"error_description": "ask Ops"})
        elif request.get("params", {}).get("name") == "admin" and "admin" not in scopes:
            self.challenge(403, "", 'error="insufficient_scope", scope="admin"')
        elif request["method"] == "server/discover":
            self.result(
                request, supportedVersions=["2026-07-28"], capabilities={"tools": {}}, **CACHE
            )
        elif request["method"] == "tools/list":
            self.result(request, tools=[], **CACHE)
        else:
            self.result(request, content=[{"type": "text", "text": " ".join(scopes)}])

    def result(self, request, **result):
        result["resultType"] = "complete"
        self.respond(200, {"jsonrpc": "2.0", "id": request["id"], "result": result})

    def challenge(self, status, body, fields='scope="read"'):
        if not self.has("no-metadata") and not self.has("static-token"):
            fields += (
                f', resource_metadata="{self.server.origin}/.well-known/oauth-protected-resource"'
            )
        name = "x_amzn_remapped_www_authenticate" if self.has("renamed") else "WWW_Authenticate"
        self.respond(status, body, **{name: f"Bearer {fields}"})

    def resource_metadata(self):
        origin = self.server.origin
        resource = "http://internal:8000/mcp" if self.has("internal-url") else self.server.url
        issuers = [f"{origin}/gone", origin] if self.has("first-issuer-gone") else [origin]

        if self.has("guarded-resource"):
            self.respond(401, {"error": "unauthorized"})
        elif self.has("no-issuers"):
            self.respond(200, {"resource": resource, "authorization_servers": []})
        else:
            self.respond(200, {"resource": resource, "authorization_servers": issuers})

    # The issuer.

    def issuer_metadata(self):
        origin = self.server.origin
        metadata = {
            "issuer": origin + "/" * self.has("slash"),
            "authorization_endpoint": f"{origin}/authorize",
            "token_endpoint": f"{origin}/token",
            "registration_endpoint": f"{origin}/register",
            "code_challenge_methods_supported": ["plain" if self.has("plain-pkce") else "S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
            "scopes_supported": ["offline_access"] if self.has("offline") else [],
        }
        if self.has("other-issuer"):
            metadata["issuer"] = "https://login.example/{tenantid}"
        if self.has("silent-pkce"):
            del metadata["code_challenge_methods_supported"]
        if self.has("lists-no-methods"):
            del metadata["token_endpoint_auth_methods_supported"]
        if self.has("no-registration"):
            del metadata["registration_endpoint"]
        self.respond(200, PAGE if self.has("catch-all") else metadata)

    def register(self, metadata):
        scope = metadata.get("scope", "")

        if self.has("static-token"):
            self.respond(404)
        elif self.has("closed"):
            self.respond(403, "Forbidden")
        elif self.has("https-only") and not metadata["redirect_uris"][0].startswith("https:"):
            self.respond(400, {"code": "invalid_redirect_uri", "message": "only https is taken"})
        elif self.has("lists-no-methods"):
            is_basic = metadata["token_endpoint_auth_method"] == "client_secret_basic"
            client = {"client_id": "basic", "client_secret": "sesame-of-the-client"}
            self.respond(*((201, client) if is_basic else (400, {"error": "unsupported method"})))
        elif self.has("no-scope-yet") and scope:
            self.respond(
                400, {"error": "invalid_client_metadata", "error_description": "bad scope"}
            )
        else:
            client_id = f"client-{len(self.server.registered_scopes)}"
            self.server.registered_scopes[client_id] = scope.split()
            echoed = {"scope": scope} if self.has("echoes-scope") else {}
            self.respond(201, {"client_id": client_id, **echoed})

    def authorize(self, query):
        scopes = query.get("scope", "").split()
        registered = self.server.registered_scopes.get(query["client_id"], scopes)
        fields = {"code": " ".join(["code", *scopes]), "state": query["state"]}
        is_unknown = self.has("own-scopes") and scopes != ["api://x/read"]
        is_unregistered = self.has("holds-to-scopes") and not set(scopes) <= set(registered)

        if self.has("denies") or (self.has("denies-admin") and "admin" in scopes):
            fields["error"] = "access_denied"
        elif self.has("entra"):
            fields.update(
                error="invalid_request", error_description="AADSTS901002: no such parameter"
            )
        elif is_unknown or is_unregistered:
            fields["error"] = "invalid_scope"

        if self.has("drops-state"):
            del fields["state"]
        if self.has("drops-code"):
            del fields["code"]

        if self.has("localhost-only") and "//localhost:" not in query["redirect_uri"]:
            self.respond(400, PAGE)
        else:
            self.respond(302, Location=f"{query['redirect_uri']}?{urlencode(fields)}")

    def token(self, form):
        server = self.server
        server.before_token()
        is_refresh = form["grant_type"] == "refresh_token"

        if self.has("needs-secret") and form.get("client_secret") != SECRET:
            self.respond(401, {"error": "invalid_client", "error_description": str(form)})
        elif self.has("lists-no-methods") and self.headers.get("Authorization") != BASIC:
            self.respond(401, {"error": "invalid_client"})
        elif self.has("forgets-code") or (
            is_refresh and form["refresh_token"] != server.refresh_token
        ):
            self.respond(400, {"error": "invalid_grant"})
        elif self.has("form-token"):
            self.respond(200, "access_token=gho_0123456789abcdefghij&token_type=bearer")
        else:
            self.issue(form.get("code", "code read").split()[1:], form["grant_type"])

    def issue(self, scopes, grant_type):
        server = self.server
        number = len(server.sent_to("/token"))
        if self.has("withholds-admin"):
            scopes = [scope for scope in scopes if scope != "admin"]
        if grant_type == "client_credentials":
            scopes = ["robot"]

        audience = "api://other" if self.has("other-audience") else server.url
        expires = time.time() + (-600 if self.has("late-clock") else 600)
        token = jwt(aud=audience, exp=expires, jti=number)

        server.tokens[token] = scopes
        server.refresh_token = f"refresh-token-number-{number}"
        body = {
            "access_token": token,
            "refresh_token": server.refresh_token,
            "scope": " ".join(scopes),
        }
        if self.has("expiry-as-text"):
            body["expires_in"] = "600"
        if self.has("scope-as-array"):
            body["scope"] = scopes
        if not self.has("no-token-type"):
            body["token_type"] = "DPoP" if self.has("dpop") else "bearer"
        self.respond(200, body)
