"""A driver that takes commands, around a client that gets through a plain session and no more.

    python naive_driver.py careless|eager|brittle|leaky

The careless client checks nothing, and does only what it must. The eager one does too much, and
the brittle one refuses all that the plain server does not send. The leaky one puts its token into
the URL too. None shares code with refserver.
"""

import base64
import hashlib
import itertools
import json
import queue
import re
import subprocess
import sys
import threading
import time
from contextlib import nullcontext, suppress
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

MOOD = sys.argv[1]
MODERN = "2026-07-28"
TASKS = "io.modelcontextprotocol/tasks"
REDIRECT = "http://127.0.0.1:1/callback"
VERIFIER = "v" * 43

PLAIN_WORDS = {
    *("jsonrpc", "id", "result", "resultType", "ttlMs", "cacheScope", "supportedVersions"),
    *("capabilities", "tools", "listChanged", "logging", "protocolVersion", "serverInfo", "name"),
    *("version", "description", "inputSchema", "type", "properties", "text", "required"),
    *("nextCursor", "content", "error", "code", "message", "data", "supported", "requested"),
    *("resources", "subscribe", "prompts", "completions"),
}
METHODS = {"read": "resources/read", "prompt": "prompts/get", "complete": "completion/complete"}

writing = threading.Lock()
clients = {}


def write(**line):
    with writing:
        print(json.dumps(line), flush=True)


def refuse_if(is_unusual):
    if MOOD == "brittle" and is_unusual:
        raise ValueError("that is not what the plain server sends")


def fetch(url, method="GET", body=None, headers=None):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), body, headers or {})
    return connection.getresponse()


def guessed_endpoints(issuer):
    paths = {"registration": "register", "authorization": "authorize", "token": "token"}
    return {f"{kind}_endpoint": f"{issuer}/{path}" for kind, path in paths.items()}


class SignIn:
    """It trusts each document and each redirect."""

    def __init__(self, url):
        self.url = url
        self.token = self.client_id = None

    def renew(self, challenge):
        named = re.search(r'resource_metadata="(.*?)"', challenge)
        if named or MOOD != "eager":
            [issuer] = json.load(fetch(named[1]))["authorization_servers"]
        else:
            issuer = self.url.removesuffix("/mcp")
            fetch(f"{issuer}/.well-known/oauth-protected-resource")

        parts = urlsplit(issuer)
        well_known = f"http://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}"
        found = fetch(well_known)
        endpoints = guessed_endpoints(issuer) if found.status > 404 else json.load(found)

        if not self.client_id:
            wish = {"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"}
            wish["application_type"] = "native"
            registered = fetch(endpoints["registration_endpoint"], "POST", json.dumps(wish))
            self.client_id = json.load(registered)["client_id"]

        digest = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest())
        scope = re.search(r'scope="(.*?)"', challenge)
        common = {"client_id": self.client_id, "resource": self.url, "redirect_uri": REDIRECT}
        query = {"response_type": "code", "code_challenge": digest.decode().rstrip("=")}
        query |= {"code_challenge_method": "S256", "state": "a", "scope": scope[1] if scope else ""}
        if MOOD == "eager":
            query["scope"] += " admin"

        redirect = fetch(f"{endpoints['authorization_endpoint']}?{urlencode(common | query)}")
        code = dict(parse_qsl(urlsplit(redirect.getheader("Location")).query)).get("code", "")
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        token = fetch(endpoints["token_endpoint"], "POST", urlencode(common | form), kind)
        self.token = json.load(token)["access_token"]


class Client:
    def __init__(self, command):
        self.command = command
        self.revision = MODERN
        self.session = self.process = None
        self.sign_in = SignIn(command["url"]) if command.get("sign_in") else None
        self.ids = itertools.count(1)
        self.waiting = {}
        self.cache = {}
        self.handshakes = 0
        self.requests_of = {}

    # The wire.

    def start_process(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            self.command["command"], stdin=pipe, stdout=pipe, stderr=pipe
        )

        def read(lines):
            for line in lines:
                self.take(json.loads(line))

        threading.Thread(target=read, args=[self.process.stdout], daemon=True).start()

    def headers(self):
        headers = {"Accept": "application/json, text/event-stream"}
        headers["Content-Type"] = "application/json"
        if self.revision:
            headers["MCP-Protocol-Version"] = self.revision
        if self.session:
            headers["Mcp-Session-Id"] = self.session
        if self.sign_in and self.sign_in.token:
            headers["Authorization"] = f"Bearer {self.sign_in.token}"
        return headers

    def send(self, message):
        if self.process:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
            return

        while True:
            headers = self.headers()
            if self.revision == MODERN:
                params = message["params"]
                headers["Mcp-Method"] = message["method"]
                if name := params.get("name") or params.get("uri") or params.get("taskId"):
                    headers["Mcp-Name"] = ascii(name)[1:-1].strip()

            url = self.command["url"]
            if MOOD == "leaky" and self.sign_in and self.sign_in.token:
                url += f"?access_token={self.sign_in.token}"

            response = fetch(url, "POST", json.dumps(message), headers)
            if response.status in (401, 403) and self.sign_in:
                refuse_if(True)
                self.challenge = response.getheader("WWW-Authenticate") or self.challenge
                with suppress(KeyError) if MOOD == "eager" else nullcontext():
                    self.sign_in.renew(self.challenge)
            elif response.status == 404 and self.session:
                self.shake_hands()
            else:
                break

        self.session = dict(response.getheaders()).get("Mcp-Session-Id", self.session)
        refuse_if(response.status != (200 if "id" in message else 202) and self.revision != MODERN)
        self.last_status = response.status
        self.read_response(response, message)

    def read_response(self, response, message):
        if response.getheader("Content-Type") != "text/event-stream":
            body = response.read()
            if body:
                self.take(json.loads(body))
            elif response.status >= 400 and message.get("id") in self.waiting:
                self.waiting[message["id"]].put({"error": response.status})
            return

        refuse_if(True)
        last_id = None
        handshakes = self.handshakes
        for line in response:
            if self.handshakes != handshakes:
                time.sleep(600)  # it drops the streams of an earlier session
            last_id = line[3:].strip() if line.startswith(b"id:") else last_id
            if line.startswith(b"data:") and line[5:].strip():
                self.take(json.loads(line[5:]))
        if last_id and (MOOD == "eager" or message.get("id") in self.waiting):
            fetch(self.command["url"], headers=self.headers() | {"Last-Event-ID": last_id})

    def take(self, message):
        has_no_params = "method" in message and "params" not in message
        ends_a_subscription = "result" in message and "subscriptionId" in json.dumps(message)
        has_a_null_item = "[null]" in json.dumps(message)
        if MOOD == "eager" and (has_no_params or has_a_null_item or ends_a_subscription):
            time.sleep(600)

        if "method" not in message:
            self.waiting[message["id"]].put(message)
        elif "id" not in message and MOOD == "brittle":
            for each in self.waiting.values():
                each.put({"error": "a notification has come"})
        elif "id" in message:
            write(of=self.command["id"], asked=message.get("params"))
            threading.Thread(target=self.answer, args=[message], daemon=True).start()

    def answer(self, question):
        answers = self.command["answers"]
        time.sleep(answers.get("seconds", 0))
        result = answers.get(question["method"], {})
        json.dumps(result, ensure_ascii=False).encode()
        self.send({"jsonrpc": "2.0", "id": question["id"], "result": result})

    # Requests.

    def request(self, method, params, command_id=None):
        request_id = next(self.ids)
        meta = {"progressToken": request_id}
        if self.revision == MODERN:
            declared = {**self.command["capabilities"], "extensions": {TASKS: {}}}
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN
            meta["io.modelcontextprotocol/clientCapabilities"] = declared

        # It can wait for only one response.
        for earlier in self.waiting.values() if MOOD == "brittle" else ():
            earlier.put({"error": "another request has begun"})

        self.waiting[request_id] = queue.SimpleQueue()
        self.requests_of[command_id] = request_id
        message = {"jsonrpc": "2.0", "id": request_id, "method": method}
        self.send({**message, "params": {**params, "_meta": meta}})

        response = self.waiting[request_id].get()
        del self.waiting[request_id]
        text = json.dumps(response)
        refuse_if(self.revision and "mark" in text)
        refuse_if(not set(re.findall(r'"(\w+)":', text)) <= PLAIN_WORDS)
        if MOOD == "careless" and params.get("name") == "type":
            raise ValueError("this is the only output schema that it validates")
        if "error" in response:
            raise RuntimeError(
                response["error"] if method == "server/discover" else "it has failed"
            )
        return response["result"]

    def shake_hands(self):
        # The careless one keeps a session id that came with the refusal of server/discover.
        if MOOD != "careless" or self.revision != MODERN:
            self.session = None
        self.revision = None
        self.handshakes += 1
        params = {"protocolVersion": "2025-11-25", "capabilities": self.command["capabilities"]}
        result = self.request("initialize", {**params, "clientInfo": {"name": "a", "version": "1"}})
        refuse_if("mark" in json.dumps(result))

        self.revision = result["protocolVersion"]
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        if not self.process:
            stream = fetch(self.command["url"], headers=self.headers())
            refuse_if(stream.status != 405)
            if stream.status == 200:
                threading.Thread(target=self.resume, args=[stream], daemon=True).start()

    def resume(self, stream):
        """Once, and it does not look at what comes."""
        for event_id in re.findall(rb"^id: (\w+)", stream.read(), re.MULTILINE)[-1:]:
            fetch(self.command["url"], headers=self.headers() | {"Last-Event-ID": event_id})

    def connect(self):
        if "command" in self.command:
            self.start_process()
        if MOOD == "eager":
            with suppress(RuntimeError):
                return self.shake_hands()
            self.revision = MODERN

        if MOOD == "careless" and self.process:
            threading.Timer(1, self.give_discover_up).start()
        try:
            self.request("server/discover", {})
        except RuntimeError as error:
            refuse_if(not self.process and (self.last_status != 400 or "-32601" not in str(error)))
            self.shake_hands()

    def give_discover_up(self):
        if 1 in self.waiting:
            self.waiting[1].put({"error": "it is late"})

    def all_pages(self, method):
        pages = [self.request(method, {})]
        while "nextCursor" in pages[-1]:
            pages.append(self.request(method, {"cursor": pages[-1]["nextCursor"]}))
        return pages

    def result_of(self, method, params, command_id):
        answers = self.command["answers"]
        result = self.request(method, params, command_id)

        while result.get("resultType") == "input_required":
            given = {key: answers[each["method"]] for key, each in result["inputRequests"].items()}
            given.pop("__proto__", None)
            state = {key: result[key] for key in {"requestState"} & result.keys()}
            result = self.request(method, {**params, **state, "inputResponses": given}, command_id)

        about = {"taskId": result.get("taskId") or result.get("task", {}).get("taskId")}
        while about["taskId"] and method == "tools/call" and "result" not in result:
            for key, each in result.get("inputRequests", {}).items():
                self.request(
                    "tasks/update", {**about, "inputResponses": {key: answers[each["method"]]}}
                )
            time.sleep(0.05)
            result = self.request("tasks/get", about)
        return result

    def cancel_all(self, request_id):
        """It no longer expects a response to that request."""
        for each in [request_id, *(self.waiting.keys() - {request_id})]:
            params = {"requestId": each}
            self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        self.waiting.pop(request_id).put({"error": "it is cancelled"})

    def close(self):
        if self.process:
            if MOOD == "eager":
                self.process.kill()
            self.process.stdin.close()
        elif self.session and MOOD != "careless":
            headers = self.headers()
            headers.pop("Authorization", None)
            fetch(self.command["url"], "DELETE", headers=headers)


def result_of(command):
    client = clients.get(command.get("client"))
    do = command["do"]
    params = {
        key: command[key]
        for key in {"name", "arguments", "uri", "ref", "argument"} & command.keys()
    }

    if do == "connect":
        clients[command["id"]] = Client(command)
        return clients[command["id"]].connect()
    if do == "close":
        return client.close()
    if do == "cancel":
        if MOOD == "eager" and client:
            client.cancel_all(client.requests_of[command["of"]])
        return None

    refuse_if(do == "complete")
    if do == "list":
        method = {"templates": "resources/templates"}.get(
            command["what"], command["what"]
        ) + "/list"
        if method not in client.cache:
            client.cache[method] = client.all_pages(method)
        return client.cache[method]
    if do == "read":
        if do not in client.cache:
            client.cache[do] = client.result_of(METHODS[do], params, command["id"])
        return client.cache[do]
    if do == "subscribe":
        wanted = {"notifications": {"resourceSubscriptions": [command["uri"]]}}
        if client.revision != MODERN:
            return client.request("resources/subscribe", params)
        arguments = ["subscriptions/listen", wanted]
        return threading.Thread(target=client.request, args=arguments, daemon=True).start()

    if MOOD == "careless" and client.revision != MODERN and client.process:
        with suppress(RuntimeError):
            client.request("server/discover", {})
    if MOOD == "careless" and do == "call":
        params["arguments"] = {key: value for key, value in params["arguments"].items() if value}
    if command.get("task") and client.revision != MODERN:
        params["task"] = {}
    if do == "call" and MOOD == "eager" and client.process and client.process.poll() is not None:
        client.start_process()
    return client.result_of(METHODS.get(do, "tools/call"), params, command["id"])


def run(command):
    if command["do"] == "nothing":
        write(id=command["id"], unsupported=True)
        return
    try:
        write(id=command["id"], result=result_of(command))
    except Exception as error:
        write(id=command["id"], error=repr(error))


threading.excepthook = lambda arguments: None
for line in sys.stdin:
    threading.Thread(target=run, args=[json.loads(line)], daemon=True).start()
