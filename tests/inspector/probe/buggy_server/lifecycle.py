"""The opening of each era, and what a client has declared."""

from basics import LEGACY, MODERN, PREFIX, Refusal, bug

CACHED = {"ttlMs": 0, "cacheScope": "private"}
OFFERED = {"tools": {}, "resources": {"subscribe": True}, "prompts": {"listChanged": True}}
if bug("undeclared-prompts"):
    del OFFERED["prompts"]

# What the bugs keep for all clients.
shared = {"version": None, "capabilities": {}, "revision": None}


def check(call):
    if not call.is_modern:
        if not call.peer.is_initialized and call.method not in ("initialize", "ping"):
            raise Refusal(-32600, "Not initialized")
        return

    version = call.meta[PREFIX + "protocolVersion"]
    if bug("remembers-a-bad-version"):
        if version != MODERN:
            shared["version"] = version
        version = shared["version"] or version
    if version != MODERN:
        data = {"supported": [MODERN], "requested": version}
        raise Refusal(-32022, "Unsupported protocol version", data)


def capabilities_of(call):
    if not call.is_modern:
        return shared["capabilities"] if bug("one-set-of-capabilities") else call.peer.capabilities

    declared = call.meta[PREFIX + "clientCapabilities"]
    if bug("remembers-capabilities"):
        shared["capabilities"].update(declared)
        return shared["capabilities"]
    return declared


async def initialize(call):
    if bug("refuses-initialize-mutely"):
        raise Refusal(-32601, "Method not found")
    if bug("modern-get-is-400"):
        raise Refusal(-32601, f"Only {MODERN} is served")

    asked = call.params["protocolVersion"]
    agreed = asked if asked in LEGACY else LEGACY[0]
    if bug("agrees-to-modern") and asked == MODERN:
        agreed = MODERN

    call.peer.revision = shared["revision"] = agreed
    call.peer.capabilities = shared["capabilities"] = call.params["capabilities"]

    offered = dict(OFFERED)
    if agreed == LEGACY[0]:
        offered["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
    info = {"name": "buggy", "version": "1"}
    return {"protocolVersion": agreed, "capabilities": offered, "serverInfo": info}


async def discover(call):
    extensions = {PREFIX + "tasks": {}, PREFIX + "skills": {"directoryRead": True}}
    offered = {**OFFERED, "extensions": extensions}
    return {"supportedVersions": [MODERN], "capabilities": offered, **CACHED}


async def ping(call):
    return {}


def empty_list(key):
    async def method(call):
        if key == "prompts" and bug("undeclared-prompts"):
            return {key: [{"name": "hidden"}], **CACHED}
        return {key: [], **CACHED} if call.is_modern else {key: []}

    return method


METHODS = {
    "initialize": initialize,
    "server/discover": discover,
    "ping": ping,
    "resources/list": empty_list("resources"),
    "resources/templates/list": empty_list("resourceTemplates"),
    "prompts/list": empty_list("prompts"),
}
