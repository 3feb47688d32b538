"""A server's result against its own capabilities: it serves only what it has declared."""

from collections.abc import Iterator

from inspector.checks.finding import Finding, must
from inspector.checks.meta import bad_extension_id
from inspector.checks.state import Seen
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, messages_in
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# For each method: its capability, and the field of its result that shows the feature to be there.
# An empty list shows nothing, since many frameworks give one for a feature that is not in use.
_FEATURES = {
    "tools/list": ("tools", ("tools",)),
    "tools/call": ("tools", ("content",)),
    "prompts/list": ("prompts", ("prompts",)),
    "prompts/get": ("prompts", ("messages",)),
    "resources/list": ("resources", ("resources",)),
    "resources/templates/list": ("resources", ("resourceTemplates",)),
    "resources/read": ("resources", ("contents",)),
    "completion/complete": ("completions", ("completion", "values")),
}
_PAGES = {
    "tools": "server/tools",
    "prompts": "server/prompts",
    "resources": "server/resources",
    "completions": "server/utilities/completion",
}

_EMBEDDING_RULE_SINCE = "2025-06-18"


def check_result(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    if request.method == "server/discover" and revision in revisions.MODERN:
        name = bad_extension_id(result.get("capabilities"))
        if name is not None:
            yield Finding("bad-extension-id", f"the capabilities have the extension {quote(name)}")

    declared = seen.server.capabilities.get(revisions.ERAS[revision])
    if declared is None:
        return

    yield from _check_feature(request.method, result, declared, revision)
    if request.method == "tools/call" and revision >= _EMBEDDING_RULE_SINCE:
        yield from _check_embedding(result, declared)


def _check_feature(method: str, result: Json, declared: Json, revision: str) -> Iterator[Finding]:
    if method not in _FEATURES or result.get("isError") is True:
        return

    capability, path = _FEATURES[method]
    if revision < revisions.FIELDS_SINCE["capabilities"].get(capability, revision):
        return  # the revision has the feature, and no capability for it

    if declared.get(capability) is None and dig(result, *path):
        detail = f"{method} is served, but the capability {capability} is not declared"
        rule = must(f"{revision}/{_PAGES[capability]}#capabilities")
        yield Finding("capability-undeclared", detail, rule, subject=capability)


def _check_embedding(result: Json, declared: Json) -> Iterator[Finding]:
    embeds = any(block.get("type") == "resource" for block in messages_in(result.get("content")))
    if embeds and declared.get("resources") is None:
        detail = "a tool's result embeds a resource, but resources is not declared"
        yield Finding("embedded-without-resources", detail)
