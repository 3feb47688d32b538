"""What a handler may know and do. The same calls work on both lifecycles."""

import math
import os
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar, get_args, overload

import trio

from refserver.core.call import Call
from refserver.core.caller import Caller
from refserver.core.changes import ELICITATION_COMPLETE
from refserver.core.question import Question
from refserver.handlers import capabilities, questions
from refserver.handlers.exceptions import Declined, leaves
from refserver.protocol import envelope, fitting, revisions, shapes
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, is_id, present
from refserver.protocol.revisions import Feature, Span

T = TypeVar("T")

# From the least severe to the most.
_LOG_LEVELS = get_args(envelope.LogLevel)


class BecomeTask(BaseException):
    """Unwinds the handler, so that the lifecycle can run it again as a task.

    A handler's `except Exception` does not catch it.
    """


class Context:
    """Passed to a handler that has a parameter of this type.

    The questions are `elicit`, `elicit_url`, `sample` and `list_roots`. Each takes a `key`, which
    tells its answer from the others. On a modern request a question ends the round, and the handler
    **runs again from the top** once the client has answered. A question raises `ClientError` if the
    client fails to answer.
    """

    def __init__(self, call: Call) -> None:
        self.request_id = call.id
        self.era = call.era
        self.revision = call.client.revision
        self.client_info: Mapping[str, Any] | None = call.client.info
        # Who has signed in, if the server has an issuer.
        self.caller: Caller | None = call.exchange.caller

        # The request's `_meta`. It is always a mapping, so `context.meta.get("key")` cannot raise.
        self.meta: Mapping[str, Any] = call.meta
        # What the handler puts here goes into the result's `_meta`.
        self.result_meta: dict[str, Any] = call.result_meta

        self._call = call
        self._highest_progress = -math.inf
        self._question_keys: set[str] = set()

    def client_can(self, *path: str) -> bool:
        """Whether the client declared a capability, as in `client_can("elicitation", "url")`."""
        return envelope.declares(self._call.client.capabilities, path)

    def require(self, *path: str) -> None:
        """Fail now if the client lacks a capability. After progress, HTTP can no longer say 400."""
        capabilities.require(self._call, *path)

    # Notifications

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Sent if the request has a progress token, and `progress` has grown."""
        token = self._call.meta.get("progressToken")
        if not is_id(token) or progress <= self._highest_progress:
            await trio.lowlevel.checkpoint()
            return

        # `max` keeps the old value if `progress` is NaN.
        self._highest_progress = max(self._highest_progress, progress)

        method = "notifications/progress"
        params = present(progressToken=token, progress=progress, total=total, message=message)
        shapes.check(shapes.Remark, params, "the progress")
        await self._call.notify(method, fitting.fit(self.revision, method, params))

    async def log(self, level: envelope.LogLevel, data: Any, *, logger: str | None = None) -> None:
        """Sent if the client wants this level. A modern request wants none unless it says so."""
        if level not in _LOG_LEVELS:
            raise ValueError(f"the log level {level!r} is not one of {', '.join(_LOG_LEVELS)}")
        shapes.check(shapes.Remark, present(logger=logger), "the log message")

        wanted = self._call.client.log_level
        if wanted is None or _LOG_LEVELS.index(level) < _LOG_LEVELS.index(wanted):
            await trio.lowlevel.checkpoint()
            return

        params = present(level=level, logger=logger)
        params["data"] = data  # it is required, and may be null
        await self._call.notify("notifications/message", params)

    # Questions

    @overload
    async def elicit(self, key: str, message: str, form: type[T]) -> T: ...
    @overload
    async def elicit(self, key: str, message: str, form: dict[str, Any]) -> dict[str, Any]: ...
    async def elicit(self, key: str, message: str, form: type[T] | Json) -> T | Json:
        """Have the user fill in a form, which is a record type or a flat JSON Schema.

        Raises `Declined` if they do not.
        """
        question = questions.form(key, message, form)

        fields = question.params["requestedSchema"]["properties"].values()
        has_multiple_choice = any(field["type"] == "array" for field in fields)
        feature = Feature.RICH_FORMS if has_multiple_choice else Feature.ELICITATION
        self._check_can_ask(question, ("elicitation", "form"), feature)

        answer: tuple[str, T | Json] = await self._call.ask(question)
        action, filled_form = answer
        if action != "accept":
            raise Declined(action)
        return filled_form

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

        The last two arguments have an effect only on 2025-11-25.

        Args:
            elicitation_id: `server.elicitation_complete(elicitation_id)` then notifies this client.
            retry: Fail the request with `url-elicitation-required`. The client sends it again after
                the user has visited the page.
        """
        id_on_wire = None
        if self.era == "legacy":
            id_on_wire = elicitation_id or os.urandom(16).hex()

        question = questions.url(key, message, url, id_on_wire)
        self._check_can_ask(question, ("elicitation", "url"), Feature.URL_ELICITATION)

        if self.era == "legacy" and elicitation_id:
            self._call.session.listener.topics.add((ELICITATION_COMPLETE, elicitation_id))
        if self.era == "legacy" and retry:
            detail = "the user must first open a page"
            data = {"elicitations": [question.params]}
            raise Problem("url-elicitation-required", detail, message=message, data=data)

        action = await self._call.ask(question)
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
        """Have the client's model answer. `params` are more fields, such as `systemPrompt`."""
        question = questions.sampling(key, messages, max_tokens, params)

        # The revision that added tools to sampling also made `includeContext` a capability.
        includes_context = params.get("includeContext", "none") != "none"
        if includes_context and revisions.has(self.revision, Feature.SAMPLING_TOOLS):
            self.require("sampling", "context")

        if "tools" in params or "toolChoice" in params or questions.uses_tools(question):
            self._check_can_ask(question, ("sampling", "tools"), Feature.SAMPLING_TOOLS)
        else:
            self._check_can_ask(question, ("sampling",))
        return dict(await self._call.ask(question))

    async def list_roots(self, key: str) -> list[dict[str, Any]]:
        question = questions.roots(key)
        self._check_can_ask(question, ("roots",))
        return list(await self._call.ask(question))

    async def together(self, *asking: Awaitable[Any]) -> list[Any]:
        """Ask several questions at once, and return the answers in order."""
        answers: list[Any] = [None] * len(asking)
        # Raising at once would cancel the other questions. So these two kinds of exception are
        # collected, and one response names all of them.
        missing_capabilities: list[Problem] = []
        ends_of_round: list[BaseException] = []

        async def wait_for_answer(index: int) -> None:
            try:
                answers[index] = await asking[index]
            except (Exception, trio.Cancelled) as exception:
                if not capabilities.is_missing(exception):
                    raise
                missing_capabilities.append(exception)
            except BaseException as exception:
                ends_of_round.append(exception)

        try:
            async with trio.open_nursery() as nursery:
                for index in range(len(asking)):
                    nursery.start_soon(wait_for_answer, index)
        except ExceptionGroup as group:
            raise leaves(group)[0] from None

        if missing_capabilities:
            raise capabilities.all_missing(missing_capabilities)
        if ends_of_round:
            raise BaseExceptionGroup("questions", ends_of_round)
        return answers

    def _check_can_ask(
        self, question: Question, capability: tuple[str, ...], feature: Span | None = None
    ) -> None:
        # A modern client's answers are told apart only by their keys.
        if question.key in self._question_keys:
            raise ValueError(f"the key {question.key!r} is used for two questions")
        self._question_keys.add(question.key)

        if feature and not revisions.has(self.revision, feature):
            detail = f"revision {self.revision} has no {feature.label}"
            raise capabilities.missing(capability, detail)
        self.require(*capability)

    # Long calls

    async def run_as_task(self, *, required: bool = False) -> None:
        """Respond with a task. In it the handler **runs again from the top**, and passes this line.

        A modern client that lacks the tasks extension just waits for the result, unless the task is
        `required`. On 2025-11-25 the client decides: if it asks for a task, the handler runs in one
        from the start.
        """
        if self._call.method != "tools/call":
            raise RuntimeError("only a tool can run as a task")

        await trio.lowlevel.checkpoint()
        if self.era == "legacy" or self._call.is_task:
            return

        if required:
            self.require("extensions", envelope.TASKS)
        if self.client_can("extensions", envelope.TASKS):
            raise BecomeTask

    async def close_stream(self) -> None:
        """On a 2025-11-25 HTTP session, close the stream, so that the client polls for the rest.

        Elsewhere this does nothing.
        """
        await self._call.exchange.close_stream()
