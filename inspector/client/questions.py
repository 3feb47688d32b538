"""A client's side of the server's questions: legacy requests, and those of a modern round."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from inspector.checks.questions import check_question
from inspector.client import answering
from inspector.client.client import Client
from inspector.system.failures import CallFailed, SamplingDeclined
from inspector.values.lenient import dig, id_key
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# Gives the result for a question. It is cancelled when the question lapses.
# It may raise `CallFailed`, such as `SamplingDeclined`.
Answer = Callable[[Json], Awaitable[Json]]

# Each method, and the capability that a client declares for it.
_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
# client/sampling#error-handling
_SAMPLING_DECLINED = {"code": -1, "message": "The user has declined the sampling request"}


class Questions:
    def __init__(self, capabilities: Json, answer: Answer) -> None:
        self._capabilities = capabilities
        self._answer = answer
        # The legacy questions that are being answered, by id.
        self._open: dict[str, trio.CancelScope] = {}
        self.answered = 0

    @property
    def are_open(self) -> bool:
        return bool(self._open)

    def _can_answer(self, question: Any) -> bool:
        return _CAPABILITIES.get(str(dig(question, "method"))) in self._capabilities

    def _fault_of(self, question: Json) -> str | None:
        """Such as a mode that this client has not declared, or a tool use with no result."""
        newest = revisions.NEWEST["modern"]
        method, params = question["method"], question.get("params")
        findings = check_question(method, params, self._capabilities, newest)
        return next((each.detail for each in findings if each.severity == "fails"), None)

    async def answers_to(self, questions: Json) -> Json:
        """The `inputResponses` for a round's `inputRequests`."""
        for question in questions.values():
            if not self._can_answer(question):
                method = quote(dig(question, "method"))
                raise CallFailed(
                    f"the server asks for {method}, which this client has not declared"
                )

            fault = self._fault_of(question)
            if fault:
                raise CallFailed(f"the server's question is invalid: {fault}")
        return {key: await self._answer(question) for key, question in questions.items()}

    def withdraw(self, request_id: Any) -> None:
        scope = self._open.get(id_key(request_id))
        if scope:
            scope.cancel()

    async def respond(self, client: Client, request: Json) -> None:
        response = answering.response_without_asking(request)

        if self._can_answer(request):
            key = id_key(request["id"])
            with trio.CancelScope() as scope:
                self._open[key] = scope
                response = await self._response_to(request)

            self.answered += 1
            self._open.pop(key, None)
            if scope.cancelled_caught:
                return

        # A modern server sends no requests, and takes no responses.
        if client.era == "legacy":
            await client.tell(response)

    async def _response_to(self, question: Json) -> Json:
        fault = self._fault_of(question)
        if fault:
            error = {**answering.error_of_class("invalid-params"), "message": fault}
            return answering.error_response(question, error)

        try:
            return answering.result_response(question, await self._answer(question))
        except SamplingDeclined:
            return answering.error_response(question, _SAMPLING_DECLINED)
        except CallFailed as failure:
            error = {**answering.error_of_class("handler-exception"), "message": str(failure)}
            return answering.error_response(question, error)
