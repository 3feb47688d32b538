"""A question is what a handler asks of the client: an elicitation, a sampling, or the roots."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json

# The error class of an answer that lacks a required field. Such a question is asked again.
INCOMPLETE = "form-incomplete"


def is_incomplete_answer(problem: Problem) -> bool:
    return problem.error_class.name == INCOMPLETE


class Answer(NamedTuple):
    result: Json
    # The digest of the question that the client was shown. None if that is not known.
    digest: str | None


@dataclass
class Question:
    # The handler's name for this question. A modern client sends the answer under this key.
    key: str
    method: str
    params: Json
    # Turns the client's result into the value that the handler gets, or raises `Problem`.
    read: Callable[[Json], Any]

    @property
    def request(self) -> Json:
        return {"method": self.method, "params": self.params}

    @property
    def digest(self) -> str:
        text = json.dumps(self.request, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def is_answered_by(self, answer: Answer | None) -> bool:
        """A yes to "Pay 100?" does not answer "Pay 200?", even if both have the same key."""
        if answer is None:
            return False
        return answer.digest is None or answer.digest == self.digest
