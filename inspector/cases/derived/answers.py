"""An answer to a question, with each field left out, null, or of another type."""

from collections.abc import Iterator
from typing import Any

from inspector.cases.derived import writing
from inspector.cases.derived.examples import example_of, paths_in, variants_at
from inspector.checks import shapes
from inspector.scenario.script import Row
from inspector.values.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

# A server that refuses an answer has no work to do.
_REFUSAL_SECONDS = 2


def rows() -> Iterator[Row]:
    """The call may then fail in any way, but it must end."""
    for era in revisions.NEWEST:
        steps = []
        for number, answer in enumerate(_answers_in(era), 1):
            call = f"call {number}"
            steps += [
                {"call": "ask", "as": call},
                writing.gets_a_question(call),
                {"answer": call, "result": answer, "later": True},
                _ends(call, answer, era),
            ]

        yield {
            "name": "shapes/answer" + ("-legacy" if era == "legacy" else ""),
            "about": "Each field of an answer is left out, null, or of another type.",
            "eras": [era],
            "capabilities": writing.ASKS,
            "steps": steps,
        }


def _answers_in(era: Era) -> list[Any]:
    full = example_of("Elicited", revisions.NEWEST[era], is_full=True)
    assert full

    answers: list[Any] = [{"action": "accept"}, {"action": "accept", "content": {}}]
    answers += [{}, {"action": "other"}]
    if era == "modern":
        answers += [None, []]  # as a legacy result, these would be no response at all

    # A server may drop a frame for its `_meta`, which would hide what it does with the rest.
    for path in sorted(paths_in(full.value, deepest=1), reverse=True):
        answers += [each.value for each in variants_at(full, path, with_edges=False)]
    return answers


def _ends(call: str, answer: Any, era: Era) -> Row:
    """No clause forbids a legacy server to drop an invalid answer, and to wait for a valid one."""
    revision = revisions.NEWEST[era]
    misfit = shapes.misfit("client-results", "elicitation/create", revision, answer, "result")
    if era == "modern" or misfit is None:
        return writing.expect("response", call)

    says = f"a call went on waiting after the answer {dumps(answer).decode()}"
    return writing.expect("response", call, "answer-dropped", says, within=_REFUSAL_SECONDS)
