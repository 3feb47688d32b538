"""The tasks extension of 2026-07-28.

The handler decides to become a task. The client polls with `tasks/get`, which also shows the task's
questions, and sends its answers with `tasks/update`.
"""

from typing import Any

from refserver.core.call import Call
from refserver.core.changes import TASK_CHANGED
from refserver.core.question import Answer, Question, is_incomplete_answer
from refserver.core.task import Task
from refserver.features import methods, task_calls
from refserver.features.registry import Registry
from refserver.handlers import capabilities
from refserver.protocol import envelope
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as


class _ExtensionTaskCall(task_calls.TaskCall):
    async def result(self) -> Json:
        served = await self.serve(self)
        return {"resultType": "complete", **methods.fit_result(self, served, methods.SHARED)}

    async def ask(self, question: Question) -> Any:
        def is_answered() -> bool:
            return question.is_answered_by(self.task.answers.get(question.key))

        if not is_answered():
            with self.asking(question):
                await self.task.wait_until(is_answered)
        return question.read(self.task.answers[question.key].result)

    def notify_of_status(self) -> None:
        self.exchange.runtime.announce((TASK_CHANGED, self.task.id), state(self.task))


def create(request: Call, answers: dict[str, Answer]) -> Json:
    """Start a task for the request, and return the request's result."""
    call = _ExtensionTaskCall(request, request.exchange.settings.task_ttl)
    call.task.answers = answers
    call.start()
    return {"resultType": "task", **state(call.task)}


def state(task: Task) -> Json:
    fields = task_calls.summary(task)
    fields["ttlMs"] = round(task.ttl * 1000)
    fields["pollIntervalMs"] = task_calls.POLL_INTERVAL_MS

    if task.questions:
        fields["inputRequests"] = {key: each.request for key, each in task.questions.items()}
    if task.outcome:
        fields.update(task.outcome)
    return fields


async def get(registry: Registry, call: Call) -> Json:
    return state(_find(call))


class _UpdateParams(Params):
    input_responses: dict[str, Json]


async def update(registry: Registry, call: Call) -> Json:
    task = _find(call)
    results = read_as(_UpdateParams, call.params).input_responses

    # Check all answers before any is taken, so that one wrong answer leaves the task as it was.
    usable = {}
    for key, result in results.items():
        if key in task.questions and _is_complete(call, task.questions[key], result):
            usable[key] = result

    for key, result in usable.items():
        question = task.questions.pop(key)
        task.answers[key] = Answer(result, question.digest)

    if usable:
        task.changed()
    return {}


def _is_complete(call: Call, question: Question, result: Json) -> bool:
    """An incomplete answer leaves its question open. A wrong one also fails the request."""
    try:
        question.read(result)
    except Problem as problem:
        if not is_incomplete_answer(problem):
            raise
        call.classify(problem)
        return False
    return True


async def cancel(registry: Registry, call: Call) -> Json:
    _find(call).cancel("the client cancelled the task")
    return {}


def _find(call: Call) -> Task:
    capabilities.require(call, "extensions", envelope.TASKS)
    return task_calls.find(call)
