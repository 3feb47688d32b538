"""Following a task to its end: polling it, answering its questions, and cancelling it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from inspector.client.questions import Questions
from inspector.system.failures import CallFailed, SamplingDeclined
from inspector.values.lenient import dig
from refserver.protocol import messages
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote

_USUAL_POLL_SECONDS = 0.5
_SHORTEST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 60
_SECONDS_TO_CANCEL = 1


@dataclass
class TaskFollower:
    """For one task."""

    era: Era
    # Sends one request, and gives its result.
    request: Callable[[str, Json], Awaitable[Json]]
    questions: Questions
    # Gets each state of the task, as a notification.
    on_state: Callable[[Json], None]

    _answered: set[str] = field(default_factory=set)

    async def follow(self, task: Json) -> Json:
        """Returns the task's result. Cancelling this cancels the task."""
        about = {"taskId": task.get("taskId")}
        try:
            while True:
                self.on_state(messages.notification("notifications/tasks", task))
                result = await self._act_on(task, about)
                if result is not None:
                    return result

                await trio.sleep(_seconds_until_poll(task))
                task = await self.request("tasks/get", about)
        except (trio.Cancelled, SamplingDeclined):
            with trio.move_on_after(_SECONDS_TO_CANCEL, shield=True), suppress(CallFailed):
                await self.request("tasks/cancel", about)
            raise

    async def _act_on(self, task: Json, about: Json) -> Json | None:
        """Returns the task's result, or None if it is to be polled again."""
        status = task.get("status")
        asked = task.get("inputRequests")

        if status == "input_required" and isinstance(asked, dict):
            new = {key: question for key, question in asked.items() if key not in self._answered}
            if new:
                answers = await self.questions.answers_to(new)
                await self.request("tasks/update", {**about, "inputResponses": answers})
                self._answered.update(new)
            return None

        if self.era == "legacy":
            return None if status == "working" else await self.request("tasks/result", about)
        if status == "completed" and isinstance(task.get("result"), dict):
            return dict(task["result"])
        if status in ("working", "input_required") or task.get("resultType") == "task":
            return None

        why = dig(task, "error", "message") or task.get("statusMessage")
        ended = f"the task ended with the status {quote(status)}"
        raise CallFailed(f"{ended}: {why}" if why else ended)


def _seconds_until_poll(task: Json) -> float:
    milliseconds = task.get("pollIntervalMs", task.get("pollInterval"))
    if not isinstance(milliseconds, int | float):
        return _USUAL_POLL_SECONDS
    return max(_SHORTEST_POLL_SECONDS, min(milliseconds, _LONGEST_POLL_SECONDS * 1000) / 1000)
