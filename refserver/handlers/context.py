"""What a handler may know and do. The same calls work on both lifecycles."""

import math
import os
from collections.abc import Awaitable, Mapping
from functools import reduce
from typing import Any, TypeVar, get_args, overload

import trio

from refserver.core.call import Call
from refserver.core.caller import Caller
from refserver.core.changes import ELICITATION_COMPLETE
from refserver.core.job import Question
from refserver.handlers import questions
from refserver.handlers.exceptions import Declined, leaves
from refserver.protocol import envelope, revisions, shapes
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, is_id, present
from refserver.protocol.revisions import Feature

T = TypeVar("T")
_LOG_LEVELS = get_args(envelope.LogLevel)


class BecomeTask(BaseException):
    """Ends the request with a task. Not an `Exception`, so that a handler's `except Exception` lets it by."""


def require(call: Call, *path: str) -> None:
    if not envelope.declares(call.client.capabilities, path):
        raise _missing(path, f"the client did not declare {'.'.join(path)}")


def _missing(path: tuple[str, ...], detail: str) -> Problem:
    required = reduce(lambda inner, key: {key: inner}, reversed(path), Json())
    return Problem("capability-missing", detail, data={"requiredCapabilities": required})


def _all_missing(problems: list[Problem]) -> Problem:
    required: Json = {}
    for problem in problems:
        for name, parts in problem.data["requiredCapabilities"].items():
            required.setdefault(name, {}).update(parts)
    detail = "; ".join(sorted({problem.detail for problem in problems}))
    return Problem("capability-missing", detail, data={"requiredCapabilities": required})


class Context:
    """Passed to a handler that has a parameter of this type.

    On a modern request a question (`elicit`, `elicit_url`, `sample`, `list_roots`) ends the round, and the
    handler **runs again from the top** once the client has answered. Its `key` tells the answers apart.
    A question raises `ClientError` if the client fails to answer.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._progress = -math.inf
        self._keys: set[str] = set()
        # The request's `_meta`. Always a mapping, so `context.meta.get("key")` cannot raise.
        self.meta: Mapping[str, Any] = call.meta
        # What is put here goes into the result's `_meta`.
        self.result_meta: dict[str, Any] = call.result_meta
        self.client_info: Mapping[str, Any] | None = call.client.info
        # Who has signed in, if the server has an issuer.
        self.caller: Caller | None = call.exchange.caller
        self.request_id, self.era, self.revision = call.id, call.era, call.client.revision

    def client_can(self, *path: str) -> bool:
        """Whether the client declared a capability, such as `("sampling",)` or `("elicitation", "url")`."""
        return envelope.declares(self._call.client.capabilities, path)

    def require(self, *path: str) -> None:
        """Fail now if the client lacks a capability. Once progress has been sent, HTTP cannot say 400."""
        require(self._call, *path)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Sent if the request has a progress token and `progress` has grown."""
        token = self._call.meta.get("progressToken")
        if not is_id(token) or progress <= self._progress:
            return await trio.lowlevel.checkpoint()
        self._progress = max(
            self._progress, progress
        )  # `max` keeps the old value if `progress` is NaN
        params = present(progressToken=token, progress=progress, total=total, message=message)
        shapes.check(shapes.Remark, params, "the progress")
        method = "notifications/progress"
        return await self._call.notify(method, revisions.fit(self.revision, method, params))

    async def log(self, level: envelope.LogLevel, data: Any, *, logger: str | None = None) -> None:
        """Sent if the client wants this level. A modern request wants none unless it says so."""
        if level not in _LOG_LEVELS:
            raise ValueError(f"the log level {level!r} is not one of {', '.join(_LOG_LEVELS)}")
        shapes.check(shapes.Remark, present(logger=logger), "the log message")
        wanted = self._call.client.log_level
        if wanted is None or _LOG_LEVELS.index(level) < _LOG_LEVELS.index(wanted):
            return await trio.lowlevel.checkpoint()
        return await self._call.notify(
            "notifications/message", {**present(level=level, logger=logger), "data": data}
        )

    @overload
    async def elicit(self, key: str, message: str, form: type[T]) -> T: ...
    @overload
    async def elicit(self, key: str, message: str, form: dict[str, Any]) -> dict[str, Any]: ...
    async def elicit(self, key: str, message: str, form: type[T] | Json) -> T | Json:
        """Have the user fill in a form: a record type or a flat JSON Schema. Raises `Declined` if they do not."""
        question = questions.form(key, message, form)
        fields = question.params["requestedSchema"]["properties"].values()
        needs = (
            Feature.RICH_FORMS
            if any(field["type"] == "array" for field in fields)
            else Feature.ELICITATION
        )
        action, value = await self._ask(question, ("elicitation", "form"), needs)
        if action != "accept":
            raise Declined(action)
        filled: T | Json = value
        return filled

    async def elicit_url(
        self,
        key: str,
        message: str,
        url: str,
        *,
        elicitation_id: str | None = None,
        retry: bool = False,
    ) -> None:
        """Have the user agree to open a page. Raises `Declined` if they do not.

        The last two are for 2025-11-25. That client hears of `server.elicitation_complete(elicitation_id)`. With
        `retry` its request fails with `url-elicitation-required`, and it tries again after the user's visit.
        """
        named = (elicitation_id or os.urandom(16).hex()) if self.era == "legacy" else None
        question = questions.url(key, message, url, named)
        self._check_can_ask(question, ("elicitation", "url"), Feature.URL_ELICITATION)
        if named and elicitation_id:
            self._call.exchange.peer.listener.topics.add((ELICITATION_COMPLETE, named))
        if named and retry:
            data = {"elicitations": [question.params]}
            raise Problem(
                "url-elicitation-required",
                "the user must first open a page",
                message=message,
                data=data,
            )
        action = await self._call.ask(self._call, question)
        if action != "accept":
            raise Declined(action)

    async def sample(
        self,
        key: str,
        messages: str | list[dict[str, Any]],
        *,
        max_tokens: int = 1000,
        **params: Any,
    ) -> dict[str, Any]:
        """Have the client's model answer. `params` are further fields as on the wire, such as `systemPrompt`."""
        question = questions.sampling(key, messages, max_tokens, params)
        if params.get("includeContext", "none") != "none" and revisions.has(
            self.revision, Feature.SAMPLING_TOOLS
        ):
            require(self._call, "sampling", "context")
        if "tools" in params or "toolChoice" in params or questions.uses_tools(question):
            return dict(await self._ask(question, ("sampling", "tools"), Feature.SAMPLING_TOOLS))
        return dict(await self._ask(question, ("sampling",)))

    async def list_roots(self, key: str) -> list[dict[str, Any]]:
        return list(await self._ask(questions.roots(key), ("roots",)))

    async def together(self, *asking: Awaitable[Any]) -> list[Any]:
        """Put several questions at once, and return the answers in order."""
        answers: list[Any] = [None] * len(asking)
        unanswered: list[BaseException] = []
        lacking: list[Problem] = []

        async def wait_for(index: int) -> None:
            try:
                answers[index] = await asking[index]
            except BaseException as exception:
                # Raising now would cancel the other questions. Collect these, so that one answer names them all.
                if isinstance(exception, Problem) and "requiredCapabilities" in exception.data:
                    lacking.append(exception)
                elif isinstance(exception, Exception | trio.Cancelled):
                    raise
                else:
                    unanswered.append(exception)

        try:
            async with trio.open_nursery() as nursery:
                for index in range(len(asking)):
                    nursery.start_soon(wait_for, index)
        except ExceptionGroup as group:
            raise leaves(group)[0] from None
        if lacking:
            raise _all_missing(lacking)
        if unanswered:
            raise BaseExceptionGroup("questions", unanswered)
        return answers

    async def run_as_task(self, *, required: bool = False) -> None:
        """From a tool: answer with a task, in which the handler **runs again from the top** and passes here.

        A modern client without the tasks extension just waits for the result, unless the task is `required`.
        On 2025-11-25 the client decides: if it asks for a task, the handler runs in one from the start.
        """
        if self._call.method != "tools/call":
            raise RuntimeError("only a tool can run as a task")
        await trio.lowlevel.checkpoint()
        if self.era == "modern" and self._call.task is None:
            if required:
                require(self._call, "extensions", envelope.TASKS)
            if self.client_can("extensions", envelope.TASKS):
                raise BecomeTask

    async def close_stream(self) -> None:
        """On a 2025-11-25 HTTP session, hang up; the client polls for the rest. Elsewhere it does nothing."""
        await self._call.exchange.close_stream()

    async def _ask(
        self, question: Question, capability: tuple[str, ...], needs: Feature | None = None
    ) -> Any:
        self._check_can_ask(question, capability, needs)
        return await self._call.ask(self._call, question)

    def _check_can_ask(
        self, question: Question, capability: tuple[str, ...], needs: Feature | None
    ) -> None:
        if question.key in self._keys:  # a modern client's answers are told apart by key alone
            raise ValueError(f"the key {question.key!r} is used for two questions")
        self._keys.add(question.key)
        if needs and not revisions.has(self.revision, needs):
            raise _missing(capability, f"revision {self.revision} has no {needs.label}")
        require(self._call, *capability)
