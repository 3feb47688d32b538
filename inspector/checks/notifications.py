"""A server's notifications: progress, log messages, and changes."""

from collections.abc import Iterator
from typing import get_args

from inspector.checks import cancellation, capabilities, questions, skills, task_support, tasks
from inspector.checks.finding import ADVICE, Doubt, Finding, must
from inspector.checks.state import CROSSING_SECONDS, Seen, first_time, notes_of
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.traffic.pairing import Pairing, Request
from inspector.values.lenient import dig, id_key
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import CANCELLED, Json, Message
from refserver.protocol.text import quote

# From the least severe to the most.
_LOG_LEVELS = get_args(envelope.LogLevel)


# For each change: the field of a modern subscription's filter that asks for it.
_FILTER_FIELDS = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    "notifications/resources/updated": "resourceSubscriptions",
    "notifications/tasks": "taskIds",
}
# For each change: the capability that a legacy server must have declared.
_LEGACY_CAPABILITIES = {
    "notifications/tools/list_changed": ("tools", "listChanged"),
    "notifications/prompts/list_changed": ("prompts", "listChanged"),
    "notifications/resources/list_changed": ("resources", "listChanged"),
    "notifications/resources/updated": ("resources", "subscribe"),
}


def check_notification(
    seen: Seen, message: Message, pairing: Pairing, revision: str | None
) -> Iterator[Finding]:
    method = message.method
    if method.startswith("notifications/resources/"):
        skills.note_change(seen)

    if method.startswith(("notifications/prompts/", "notifications/tools/")):
        _forget_lists(seen)

    if method == CANCELLED:
        yield from questions.check_withdrawal(seen, message.params, pairing)
        yield from cancellation.check_from_server(seen, pairing, revision)
        return

    if pairing.request:
        yield from cancellation.check_message_about(seen, pairing.request, {"method": method})

    if method == "notifications/progress":
        yield from _check_progress(seen, message.params, pairing.request)
    elif method == "notifications/message":
        yield from _check_log(seen, message.params, pairing.request, revision)
    elif method in _FILTER_FIELDS or method == ACKNOWLEDGED:
        yield from _check_change(seen, message, pairing.request, revision)
    elif method == "notifications/tasks/status":
        tasks.note_status(seen, message.params)
        yield from tasks.check_meta_is_not_repeated(method, message.params)
    elif method == "notifications/elicitation/complete":
        yield from questions.check_completion(seen, message.params, revision)


def _forget_lists(seen: Seen) -> None:
    seen.server_notes.required_arguments.clear()
    seen.server_notes.tool_order = []


def _check_progress(seen: Seen, params: Json, request: Request | None) -> Iterator[Finding]:
    exchange = seen.exchange
    if request is None:
        # Without sessions, the request with this token may have been on another connection.
        could_be_found = exchange.http_method != "GET" or seen.conversation.revision
        if could_be_found and seen.conversation.client_requests.is_complete:
            token = quote(params.get("progressToken"))
            detail = f"progress was sent, but no request has the token {token}"
            yield Finding("progress-unknown-token", detail)
        return
    if notes_of(request).fault == "progress-token-in-use" or request.is_ambiguous:
        return

    # Two HTTP streams keep no order between them.
    is_in_order = not exchange.is_http or exchange.stream.number == request.exchange
    if (
        not is_in_order
        and not notes_of(request).became_task
        and first_time(request, "progress-elsewhere")
    ):
        if exchange.header("last-event-id") is None and not request.has_response:
            detail = f"progress for id {quote(request.id)} was not sent on that request's stream"
            yield Finding("progress-on-other-stream", detail, about=request)

    ended_at = (
        tasks.end_of(seen, request) if notes_of(request).became_task else request.responded_at
    )
    if ended_at is not None:
        is_certain = is_in_order and not notes_of(request).became_task
        if is_certain or seen.frame.time - ended_at >= CROSSING_SECONDS:
            detail = f"progress was sent after the end of the request with id {quote(request.id)}"
            doubt = None if is_certain else Doubt.TIMING
            yield Finding("progress-after-end", detail, about=request, doubt=doubt)
        return

    progress = params.get("progress")
    if isinstance(progress, int | float):
        earlier = notes_of(request).progress
        if earlier is not None and progress <= earlier:
            detail = f"progress {quote(progress)} was sent after {quote(earlier)}"
            yield Finding("progress-not-growing", detail, about=request)
        notes_of(request).progress = progress


def _check_log(
    seen: Seen, params: Json, named: Request | None, revision: str | None
) -> Iterator[Finding]:
    """`named` is the request that its `_meta` names, if any."""
    if revision is None:
        return

    # On stdio, the latest exchange says nothing about what a message belongs to.
    carriers = seen.exchange.requests if seen.exchange.is_http else [named]
    if any(each and each.method == "subscriptions/listen" for each in carriers):
        if revision in revisions.MODERN:
            yield Finding("log-on-subscription", "notifications/message was sent on a subscription")
            return

    declared = seen.server.capabilities.get(revisions.ERAS[revision])
    if declared is not None and declared.get("logging") is None:
        yield Finding("log-undeclared", "notifications/message needs the capability logging")
        return
    if revision not in revisions.MODERN or seen.conversation.session_capabilities is not None:
        return

    requests = seen.notes.logging_requests
    wanted_levels = [
        notes_of(request).log_level for request in requests if not request.has_response
    ]
    more_severe_levels = _LOG_LEVELS[_LOG_LEVELS.index(params["level"]) + 1 :]
    detail = f"no open request asked for logs at {quote(params['level'])}"

    if not wanted_levels:
        yield Finding("log-not-requested", detail)
    elif all(level in more_severe_levels for level in wanted_levels):
        # The clause says only that a server MAY send at or above the level.
        yield Finding("log-not-requested", detail, ADVICE)


def _check_change(
    seen: Seen, message: Message, subscription: Request | None, revision: str | None
) -> Iterator[Finding]:
    method = message.method
    if method.endswith("/list_changed"):
        seen.server_notes.changed_lists.add(method.split("/")[1])

    tag = dig(message.params, "_meta", envelope.SUBSCRIPTION_ID)
    has_session = seen.conversation.session_capabilities is not None

    if tag is None and (has_session or revision not in revisions.MODERN):
        yield from _check_legacy_change(seen, method)
    elif tag is None:
        detail = f"{method} names no subscription in its _meta"
        rule = must("2026-07-28/basic/index#meta")
        yield Finding("not-subscribed", detail, rule, situation="wrong-tag")
    elif subscription is None or subscription.method != "subscriptions/listen":
        detail = f"{method} names the subscription {quote(tag)}, which does not exist"
        yield Finding("not-subscribed", detail, situation="wrong-tag")
    elif method == ACKNOWLEDGED:
        notes_of(subscription).is_acknowledged = True
        yield from task_support.check_subscription(seen, subscription)
    else:
        yield from _check_subscription_wants(message, subscription, revision)
        if method == "notifications/tasks":
            yield from tasks.check_notified_state(seen, message.params, subscription)


def _check_legacy_change(seen: Seen, method: str) -> Iterator[Finding]:
    declared = seen.server.capabilities.get("legacy")
    needed = _LEGACY_CAPABILITIES.get(method)
    if needed and declared is not None and not capabilities.is_declared(declared, needed):
        yield Finding("notification-undeclared", f"{method} needs {'.'.join(needed)}")


def _check_subscription_wants(
    message: Message, subscription: Request, revision: str | None
) -> Iterator[Finding]:
    method = message.method
    named = f"the subscription {quote(subscription.id)}"

    if not notes_of(subscription).is_acknowledged:
        rule = must(f"{revision}/basic/patterns/subscriptions#acknowledgment")
        detail = f"{method} was sent before the acknowledgement"
        yield Finding("not-subscribed", detail, rule, situation="early")
    elif subscription.has_response:
        detail = f"{method} was sent after {named} had ended"
        yield Finding("not-subscribed", detail, situation="ended")
    elif not dig(subscription.params, "notifications", _FILTER_FIELDS[method]):
        detail = f"{method} was sent, but {named} did not ask for {_FILTER_FIELDS[method]}"
        yield Finding("not-subscribed", detail)


def check_level_was_known(seen: Seen, request: Request) -> Iterator[Finding]:
    """A modern request has had a result. A server that never logs need not read the level."""
    level = notes_of(request).log_level
    has_logging = dig(seen.server.capabilities.get("modern"), "logging") is not None

    if has_logging and isinstance(level, str) and level not in _LOG_LEVELS:
        yield Finding(
            "log-level-not-refused", f"a request with the level {quote(level)} was served"
        )


def check_end_of_subscription(subscription: Request, result: Json) -> Iterator[Finding]:
    if not notes_of(subscription).is_acknowledged:
        if subscription.cancelled_at is None:
            yield Finding("subscription-unacknowledged", "it ended with no acknowledgement")
        return

    tag = dig(result, "_meta", envelope.SUBSCRIPTION_ID)
    if id_key(tag) != id_key(subscription.id):
        shown = "missing" if tag is None else quote(tag)
        detail = f"the subscriptionId of the result for {quote(subscription.id)} is {shown}"
        yield Finding("subscription-result-untagged", detail)
