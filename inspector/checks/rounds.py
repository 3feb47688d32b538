"""The rounds of a modern request: `input_required`, and the client's retry."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from inspector.checks import answers as answer_checks
from inspector.checks import questions
from inspector.checks.finding import Finding, must
from inspector.checks.state import RoundNotes, Seen, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, dumps
from inspector.values.recent import Recent
from refserver.protocol.messages import Json, Message
from refserver.protocol.text import quote

_METHODS_THAT_MAY_ASK = ("tools/call", "prompts/get", "resources/read")

# A server that asks the same this often, of a user who accepts each time, does not read the answer.
_MOST_REPEATS = 5
# A round is abandoned if the client has gone on for this long without retrying it.
_ABANDONED_SECONDS = 60


def _target_of(request: Request) -> tuple[str, str]:
    return request.method, str(request.params.get("name"))


def _hash_of(state: object) -> int | None:
    return hash(state) if isinstance(state, str) else None


def check_input_required(
    seen: Seen, request: Request, result: Json, revision: str
) -> Iterator[Finding]:
    notes_of(request).asked_for_input = True
    asked = result.get("inputRequests")
    rule = must(f"{revision}/basic/patterns/mrtr")

    if request.method not in _METHODS_THAT_MAY_ASK:
        detail = f"{quote(request.method)} must not return input_required"
        yield Finding("invalid-result-type", detail, rule)
    elif not asked and "requestState" not in result:
        detail = "input_required has neither inputRequests nor requestState"
        yield Finding("invalid-result-type", detail, rule, situation="empty-round")

    if not isinstance(asked, dict):
        asked = {}
    for question in asked.values():
        method = dig(question, "method")
        params = dig(question, "params")
        yield from questions.check_question(method, params, request.capabilities, revision)

    this_round = RoundNotes(request, frozenset(asked), digest=hash(dumps(asked)))
    for key, question in asked.items():
        this_round.terms[key] = answer_checks.terms_of(dig(question, "params"))

    notes = seen.server_notes
    target = _target_of(request)
    notes.rounds[target] = notes.rounds.get(target) or Recent()
    notes.rounds[target][_hash_of(result.get("requestState"))] = this_round

    previous_round = notes.answered_rounds.pop(request, None)
    if previous_round and asked and previous_round.digest == this_round.digest:
        this_round.times_asked = previous_round.times_asked + 1
    if this_round.times_asked == _MOST_REPEATS:
        detail = f"the same question was asked {_MOST_REPEATS} times, though each was accepted"
        yield Finding("round-loop", detail)


class _Members(dict[str, Any]):
    """A JSON object that remembers which of its keys came more than once."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        counts = Counter(key for key, _ in pairs)
        self.repeated = [key for key, count in counts.items() if count > 1]


def check_keys(seen: Seen) -> Iterator[Finding]:
    """The frame has some key twice, and its value only the last. Was it the key of a question?"""
    if dig(seen.message.value, "result", "resultType") != "input_required":
        return
    try:
        response = json.loads(seen.message.data, object_pairs_hook=_Members)
    except (ValueError, RecursionError):
        return

    asked = dig(response, "result", "inputRequests")
    if isinstance(asked, _Members) and asked.repeated:
        yield Finding(
            "round-key-repeated", f"two questions have the key {quote(asked.repeated[0])}"
        )


def check_retry(seen: Seen, message: Message, request: Request) -> Iterator[Finding]:
    state = message.params.get("requestState")
    answers = message.params.get("inputResponses")
    if not isinstance(state, str) and not answers:
        return  # a new call

    rounds = seen.server_notes.rounds.get(_target_of(request), Recent())
    this_round = rounds.get(_hash_of(state))
    if this_round:
        this_round.is_retried = True
        yield from _check_answers(seen, request, this_round, answers, isinstance(state, str))
        return

    for earlier_round in rounds.values():
        earlier_round.is_retried = True

    if not isinstance(state, str):
        if rounds:
            detail = "inputResponses was sent without the server's requestState"
            yield Finding("request-state-missing", detail)
    elif rounds:
        detail = "the server did not issue this requestState for this request"
        yield Finding("invalid-request-state", detail)
    elif any(hash(state) in others for others in seen.server_notes.rounds.values()):
        detail = "the server issued this requestState for another request"
        yield Finding("invalid-request-state", detail)


def _check_answers(
    seen: Seen, retry: Request, this_round: RoundNotes, answers: object, has_state: bool
) -> Iterator[Finding]:
    if not isinstance(answers, dict):
        answers = {}

    # Rounds of different calls may share a state, so only an empty retry is certainly wrong.
    if this_round.question_keys and not answers:
        key = quote(min(this_round.question_keys))
        yield Finding("input-responses-missing", f"the retry has no answer for {key}")

    # With no state, the round may be that of another call, which had another form.
    for key, terms in this_round.terms.items() if has_state else ():
        yield from answer_checks.check(terms, answers.get(key))

    is_all_accepted = all(dig(answer, "action") in (None, "accept") for answer in answers.values())
    if answers.keys() >= this_round.question_keys and is_all_accepted:
        seen.server_notes.answered_rounds[retry] = this_round


def check_at_end(seen: Seen) -> Iterator[Finding]:
    for (method, name), rounds in seen.server_notes.rounds.items():
        if any(each.is_retried for each in rounds.values()):
            continue

        first = next(iter(rounds.values())).request
        if seen.frame.time - first.sent_at >= _ABANDONED_SECONDS:
            detail = f"{method} of {quote(name)} got input_required, and was never sent again"
            yield Finding("round-abandoned", detail, about=first)
