"""Notation for expected responses, such as `error -32700 id=none @400`. See docs/cases.md."""

import re
from typing import Any

import msgspec

from inspector.scenario.mailbox import kind_of
from inspector.values.lenient import dig, id_key, loads
from inspector.values.paths import value_at
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

# A status or a code may be a pair, such as `400/404`: one for each era, the legacy one first.
_WHOLE = re.compile(r"(?P<responses>.*?)\s*(?:@(?P<status>\d[\dx]{2}(?:/\d[\dx]{2})?))?", re.DOTALL)
_RESPONSE = re.compile(
    r"(?P<kind>result|tool-error|input-required|error|response)(?: (?P<code>-?\d+(?:/-?\d+)?))?"
    r'(?: id=(?P<id>none|any|-?\d+|"[^",]*"))?'
    r'(?: (?P<path>[^\s=]+)=(?P<value>"[^",]*"|[\w.-]+))?'
)


class ExpectedResponse(msgspec.Struct, omit_defaults=True):
    kind: str
    # As JSON, or "none" for null or absent, or "any".
    id: str
    code: int | None = None
    path: str | None = None
    value: Any = None

    def fits(self, response: Json) -> bool:
        return (
            self._id_fits(response.get("id"))
            and self.kind in ("response", kind_of(response))
            and self.code in (None, dig(response, "error", "code"))
            and (self.path is None or value_at(response, self.path, default=None) == self.value)
        )

    def _id_fits(self, response_id: Any) -> bool:
        if self.id == "any":
            return True

        expected_id = None if self.id == "none" else loads(self.id)
        return id_key(response_id) == id_key(expected_id)

    def describe(self) -> str:
        words = [self.kind]
        if self.code:
            words.append(str(self.code))
        words.append(f"id={self.id}")

        if self.path:
            value = msgspec.json.encode(self.value).decode()
            words.append(f"{self.path}={value}")
        return " ".join(words)


class Expectation(msgspec.Struct, omit_defaults=True):
    # None when only the HTTP status counts.
    answers: list[ExpectedResponse] | None
    batch: bool = False
    status: str | None = None

    @classmethod
    def parse(cls, text: str, era: Era) -> "Expectation":
        whole = _WHOLE.fullmatch(text.strip())
        assert whole

        body = whole["responses"]
        status = _for_era(whole["status"], era) if whole["status"] else None
        if status and not body:
            return cls(None, status=status)
        if body == "nothing":
            return cls([], status=status)

        is_batch = body.startswith("[") and body.endswith("]")
        if is_batch:
            body = body[1:-1]

        expected = [_parse_response(part.strip(), era) for part in body.split(",")]
        return cls(expected, is_batch, status)

    def fits(self, responses: list[Json], is_batch: bool, status: int | None) -> bool:
        """`status` is None on stdio, where a status that is expected does not count."""
        if status and self.status:
            pattern = self.status.replace("x", ".")
            if not re.fullmatch(pattern, str(status)):
                return False

        if self.answers is None:
            return status is not None
        return is_batch == self.batch and _can_pair(self.answers, responses)

    def describe(self, transport: str) -> str:
        status = f"@{self.status}" if self.status and transport == "http" else ""
        if self.answers is None:
            return status

        text = ", ".join(expected.describe() for expected in self.answers)
        if self.batch:
            text = f"[{text}]"
        elif not text:
            text = "nothing"
        return f"{text} {status}".strip()


def _for_era(one_or_pair: str, era: Era) -> str:
    choices = one_or_pair.split("/")
    return choices[-1] if era == "modern" else choices[0]


def _parse_response(text: str, era: Era) -> ExpectedResponse:
    found = _RESPONSE.fullmatch(text)
    if not found:
        raise ValueError(
            f"{text!r} is not a response such as `result`, `error -32600 id=none` or `nothing`"
        )

    code = int(_for_era(found["code"], era)) if found["code"] else None
    value = msgspec.json.decode(found["value"]) if found["path"] else None
    return ExpectedResponse(
        kind=found["kind"], id=found["id"] or "1", code=code, path=found["path"], value=value
    )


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
