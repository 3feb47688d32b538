"""Checks on a server's own requests and notifications, and on the questions within its results."""

from collections.abc import Iterator
from typing import Any, get_args

from inspector.checks import shapes
from inspector.checks.state import CLIENT_CAPABILITY, Observed, bad_meta_key
from inspector.wire.lenient import dig, id_key, messages_in
from refserver.protocol import envelope, messages, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import CANCELLED, Json, Message
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_LEVELS = get_args(envelope.LogLevel)
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
# For each change: the modern filter field, and the capability that a legacy server must declare.
_CHANGES = {
    **{
        f"notifications/{kind}/list_changed": (f"{kind}ListChanged", (kind, "listChanged"))
        for kind in ("tools", "prompts", "resources")
    },
    "notifications/resources/updated": ("resourceSubscriptions", ("resources", "subscribe")),
    "notifications/tasks": ("taskIds", ()),
}


def check_own_message(seen: Observed, value: Json, moment: float) -> Iterator[Problem]:
    conversation = seen.conversation
    try:
        message = messages.read_message(value)
    except Problem as problem:
        yield ObservedProblem("invalid-server-message", problem.detail)
        return
    about = conversation.request_about(value, "to-client")
    for each in [about] if about else seen.requests:
        each.last_active = moment
    revision = (about and about.revision) or seen.revision
    if message.id is not None:
        revision = (
            conversation.revision or revision
        )  # on stdio it may be the session's, beside a modern call
        yield from _check_request(seen, message, revision)
    conversation.server_sent(value)
    common = "Notice" if message.id is None else None
    if revision and (
        wrong := shapes.misfit(
            "server-params", message.method, revision, message.params, "params", common
        )
    ):
        yield ObservedProblem("wrong-for-revision", f"{message.method}: {wrong}")
    elif message.method == "notifications/progress":
        yield from _check_progress(seen, message.params)
    elif message.method == "notifications/message":
        yield from _check_log(seen, message.params, revision)
    elif message.method == CANCELLED and revision in revisions.MODERN and not conversation.revision:
        if about is None or about.method != "subscriptions/listen":
            rule = "MUST", f"{revision}/basic/patterns/cancellation"
            yield ObservedProblem(
                "wrong-for-revision", "a modern server cancels only a subscription", rule=rule
            )
    elif message.method in _CHANGES or message.method == _ACKNOWLEDGED:
        yield from _check_change(seen, message, revision)
    if (key := bad_meta_key(message.params, revision)) is not None:
        yield ObservedProblem("bad-meta-key", f"params._meta has the key {quote(key)}")


def _check_request(seen: Observed, message: Message, revision: str | None) -> Iterator[Problem]:
    conversation = seen.conversation
    if revision in revisions.MODERN:
        rule = "MUST", f"{revision}/basic/patterns/mrtr"
        yield ObservedProblem(
            "wrong-for-revision",
            f"a modern server sends no requests, but this is {quote(message.method)}",
            rule=rule,
        )
        return
    if id_key(message.id) in conversation.question_ids:
        yield ObservedProblem("server-id-reused", f"the id {quote(message.id)} was already used")
    conversation.question_ids[id_key(message.id)] = None
    if (
        conversation.session_capabilities is not None
        and not conversation.is_initialized
        and message.method != "ping"
    ):
        if (
            not seen.requests or seen.requests[0].method == "initialize"
        ):  # else the client has called too early
            yield ObservedProblem(
                "server-request-early",
                f"{quote(message.method)} was sent before notifications/initialized",
            )
    if (
        message.method == "elicitation/create"
        and revision
        and not revisions.has(revision, Feature.ELICITATION)
    ):
        yield ObservedProblem("wrong-for-revision", f"{revision} has no elicitation")
    else:
        yield from check_question(
            message.method, message.params, conversation.session_capabilities, revision
        )


def check_question(
    method: Any, params: Any, capabilities: Json | None, revision: str | None
) -> Iterator[Problem]:
    needed: tuple[str, ...] = (
        (CLIENT_CAPABILITY[method],)
        if isinstance(method, str) and method in CLIENT_CAPABILITY
        else ()
    )
    if (
        needed
        and revision
        and revisions.has(revision, Feature.URL_ELICITATION)
        and dig(capabilities, *needed) is not None
    ):
        if method == "elicitation/create":
            needed += ("url" if dig(params, "mode") == "url" else "form",)
        elif method == "sampling/createMessage" and (
            dig(params, "tools") or dig(params, "toolChoice")
        ):
            needed += ("tools",)
    if needed and capabilities is not None and not envelope.declares(capabilities, needed):
        yield ObservedProblem("client-capability-undeclared", f"{method} needs {'.'.join(needed)}")
    if (
        method == "sampling/createMessage"
        and revision
        and revisions.has(revision, Feature.SAMPLING_TOOLS)
    ):
        used: set[str] = set()
        for index, turn in enumerate(messages_in(dig(params, "messages"))):
            blocks = messages_in(turn.get("content"))
            result_ids = [
                id_key(block.get("toolUseId"))
                for block in blocks
                if block.get("type") == "tool_result"
            ]
            if (used and set(result_ids) != used) or 0 < len(result_ids) < len(blocks):
                rule = "MUST", f"{revision}/client/sampling#message-content-constraints"
                yield ObservedProblem(
                    "wrong-for-revision",
                    f"messages[{index}] must hold exactly the results of the preceding tool uses",
                    rule=rule,
                )
            used = {id_key(block.get("id")) for block in blocks if block.get("type") == "tool_use"}


def _check_progress(seen: Observed, params: Json) -> Iterator[Problem]:
    token, progress = params.get("progressToken"), params.get("progress")
    if (asked := seen.conversation.by_token.get(id_key(token))) is None:
        # Without sessions, the request that gave it may have arrived on another connection.
        if seen.http_method != "GET" or seen.conversation.revision:
            yield ObservedProblem(
                "progress-unknown-token", f"no request has the token {quote(token)}"
            )
    elif asked.fault == "progress-token-in-use":
        return
    elif asked.has_response and not asked.became_task:
        yield ObservedProblem(
            "progress-after-end", f"the request with id {quote(asked.id)} already had its response"
        )
    elif isinstance(progress, int | float):
        if asked.progress is not None and progress <= asked.progress:
            yield ObservedProblem(
                "progress-not-growing",
                f"progress {quote(progress)} was sent after {quote(asked.progress)}",
            )
        asked.progress = progress


def _check_log(seen: Observed, params: Json, revision: str | None) -> Iterator[Problem]:
    conversation = seen.conversation
    declared = conversation.server.capabilities.get(revisions.ERAS[revision]) if revision else None
    if declared is not None and declared.get("logging") is None:
        yield ObservedProblem(
            "log-undeclared", "notifications/message needs the capability logging"
        )
    elif revision in revisions.MODERN and conversation.session_capabilities is None:
        wanted = [
            each.about["logLevel"]
            for each in conversation.logging.values()
            if not each.has_response
        ]
        if not any(level not in _LEVELS[_LEVELS.index(params["level"]) + 1 :] for level in wanted):
            yield ObservedProblem(
                "log-not-requested", f"no open request asked for logs at {quote(params['level'])}"
            )


def _check_change(seen: Observed, message: Message, revision: str | None) -> Iterator[Problem]:
    conversation, tag = seen.conversation, dig(message.params, "_meta", envelope.SUBSCRIPTION_ID)
    field, needed = _CHANGES.get(message.method, ("", ()))
    if tag is None and (
        revision not in revisions.MODERN or conversation.session_capabilities is not None
    ):
        declared = conversation.server.capabilities.get("legacy")
        if needed and declared is not None and not dig(declared, *needed):
            yield ObservedProblem(
                "notification-undeclared", f"{message.method} needs {'.'.join(needed)}"
            )
    elif tag is None:
        yield ObservedProblem(
            "not-subscribed", f"{message.method} names no subscription in its _meta"
        )
    elif (subscription := conversation.subscriptions.get(id_key(tag))) is None:
        yield ObservedProblem(
            "not-subscribed",
            f"{message.method} names the subscription {quote(tag)}, which does not exist",
        )
    elif message.method == _ACKNOWLEDGED:
        subscription.is_acknowledged = True
    elif not subscription.is_acknowledged:
        rule = "MUST", f"{revision}/basic/patterns/subscriptions#acknowledgment"
        yield ObservedProblem(
            "not-subscribed", f"{message.method} was sent before the acknowledgement", rule=rule
        )
    elif not dig(subscription.about, "notifications", field):
        yield ObservedProblem(
            "not-subscribed", f"the subscription {quote(tag)} did not ask for {field}"
        )
