"""Notation for expected responses, such as `error -32700 id=none @400`. See docs/cases.md."""

import re
from typing import Any

import msgspec

from inspector.scenario.mailbox import kind_of
from inspector.wire.lenient import dig, id_key, loads
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_WHOLE = re.compile(r"(?P<answers>.*?)\s*(?:@(?P<status>\d[\dx]{2}(?:/\d[\dx]{2})?))?", re.DOTALL)
_RESPONSE = re.compile(
    r"(?P<kind>result|tool-error|input-required|error|response)(?: (?P<code>-?\d+(?:/-?\d+)?))?"
    r'(?: id=(?P<id>none|any|-?\d+|"[^",]*"))?'
    r'(?: (?P<path>(?:[\w.]|\[\d+\])+)=(?P<value>"[^",]*"|[\w.-]+))?'
)


class ExpectedResponse(msgspec.Struct, omit_defaults=True):
    kind: str
    # As JSON, or "none" for null or absent, or "any".
    id: str
    code: int | None = None
    path: str | None = None
    value: Any = None

    def fits(self, response: Json) -> bool:
        found = response.get("id")
        id_fits = self.id == "any" or id_key(found) == id_key(
            None if self.id == "none" else loads(self.id)
        )
        return (
            id_fits
            and self.kind in ("response", kind_of(response))
            and self.code in (None, dig(response, "error", "code"))
            and (self.path is None or _at(response, self.path) == self.value)
        )


class Expectation(msgspec.Struct, omit_defaults=True):
    # None when only the HTTP status counts.
    answers: list[ExpectedResponse] | None
    batch: bool = False
    status: str | None = None

    @classmethod
    def parse(cls, text: str, era: Era) -> "Expectation":
        whole = _WHOLE.fullmatch(text.strip())
        assert whole
        body, status = whole["answers"], whole["status"] and _for_era(whole["status"], era)
        if not body and status:
            return cls(None, status=status)
        is_batch = body.startswith("[") and body.endswith("]")
        parts = [] if body == "nothing" else (body[1:-1] if is_batch else body).split(",")
        return cls([_parse_response(part.strip(), era) for part in parts], is_batch, status)

    def fits(self, responses: list[Json], is_batch: bool, status: int | None) -> bool:
        """`status` is None on stdio, where a status that is expected does not count."""
        if status and self.status and not re.fullmatch(self.status.replace("x", "."), str(status)):
            return False
        if self.answers is None:
            return status is not None
        return is_batch == self.batch and _can_pair(self.answers, responses)

    def describe(self, transport: str) -> str:
        parts = [
            expected.kind
            + (f" {expected.code}" if expected.code else "")
            + f" id={expected.id}"
            + (
                f" {expected.path}={msgspec.json.encode(expected.value).decode()}"
                if expected.path
                else ""
            )
            for expected in self.answers or ()
        ]
        text = f"[{', '.join(parts)}]" if self.batch else ", ".join(parts) or "nothing"
        status = f"@{self.status}" if self.status and transport == "http" else ""
        return status if self.answers is None else f"{text} {status}".strip()


def _at(value: Any, path: str) -> Any:
    """`content[0].text` and `content.0.text` are the same."""
    for step in re.findall(r"\w+", path):
        is_index = isinstance(value, list) and step.isdecimal() and int(step) < len(value)
        value = value[int(step)] if is_index else dig(value, step)
    return value


def _for_era(pair: str, era: Era) -> str:
    return pair.split("/")[-1 if era == "modern" else 0]


def _parse_response(text: str, era: Era) -> ExpectedResponse:
    if not (found := _RESPONSE.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not a response such as `result`, `error -32600 id=none` or `nothing`"
        )
    code = int(_for_era(found["code"], era)) if found["code"] else None
    value = msgspec.json.decode(found["value"]) if found["path"] else None
    return ExpectedResponse(found["kind"], found["id"] or "1", code, found["path"], value)


def _can_pair(expected: list[ExpectedResponse], responses: list[Json]) -> bool:
    """Whether each response fits an expectation of its own. JSON-RPC promises no order.

    This is a bipartite matching. Each expectation takes a response that fits it, and may move an
    earlier expectation to another response to do so.
    """
    if len(expected) != len(responses):
        return False

    fitting = []
    for expectation in expected:
        fitting.append([at for at, response in enumerate(responses) if expectation.fits(response)])

    # For each response that is taken, the index of the expectation that has it.
    taken_by: dict[int, int] = {}

    def take_one(index: int, tried: set[int]) -> bool:
        free_first = sorted(fitting[index], key=lambda at: at in taken_by)
        for at in free_first:
            if at not in tried:
                tried.add(at)
                if at not in taken_by or take_one(taken_by[at], tried):
                    taken_by[at] = index
                    return True
        return False

    return all(take_one(index, tried=set()) for index in range(len(expected)))
