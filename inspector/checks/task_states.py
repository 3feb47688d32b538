"""One report of a task's state: its times, its explanation, and the questions that it asks."""

import json
import re
from collections.abc import Iterator
from typing import Any

from inspector.checks import questions
from inspector.checks.finding import Finding
from inspector.checks.state import TaskNotes
from inspector.values.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# ISO 8601 has many forms. Each begins with a year, and has only these characters.
_MAY_BE_ISO_8601 = re.compile(r"[+-]?\d{4}[\d:.,+TWZ -]*", re.IGNORECASE)


def check_times(state: Any, revision: str) -> Iterator[Finding]:
    """The extension describes the same format, but only 2025-11-25 demands it."""
    if revision in revisions.MODERN:
        return

    for field in ("createdAt", "lastUpdatedAt"):
        time = dig(state, field)
        if isinstance(time, str) and not _MAY_BE_ISO_8601.fullmatch(time):
            yield Finding("task-time-invalid", f"the task's {field} is {quote(time)}")
            return


def check_explanation(state: Json) -> Iterator[Finding]:
    if state.get("status") == "failed" and not state.get("statusMessage"):
        yield Finding("task-failure-unexplained", "the task has failed, and has no statusMessage")


def check_questions(
    task: TaskNotes, state: Json, declared: Json | None, revision: str
) -> Iterator[Finding]:
    """`declared` is the capabilities of the poll or the subscription that gets this state."""
    asked = state.get("inputRequests")
    if not isinstance(asked, dict):
        return

    for key, question in asked.items():
        digest = _digest_of(question)
        earlier_digest = task.questions.get(key)
        task.questions[key] = digest

        if earlier_digest is None:
            yield from _check_question(question, task.capabilities, declared, revision)
        elif earlier_digest != digest:
            yield Finding("task-key-reused", f"the key {quote(key)} has stood for another question")


def _check_question(
    question: Any, at_creation: Json | None, now: Json | None, revision: str
) -> Iterator[Finding]:
    """No clause says which request's capabilities count. So a fault has to be one by both."""
    method = dig(question, "method")
    params = dig(question, "params")

    findings = list(questions.check_question(method, params, at_creation, revision))
    by_this_request = {
        each.name for each in questions.check_question(method, params, now, revision)
    }
    yield from (each for each in findings if each.name in by_this_request)


def _digest_of(question: Any) -> int:
    """The order of keys, and `_meta`, may differ from poll to poll."""
    params = dig(question, "params")
    content = dict(params) if isinstance(params, dict) else {}
    content.pop("_meta", None)
    return hash(json.dumps([dig(question, "method"), content], sort_keys=True))
