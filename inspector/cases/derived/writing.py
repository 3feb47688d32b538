"""The steps that several sources of cases write."""

from typing import Any

from inspector.scenario.script import Row

ASKS: Row = {"elicitation": {}}
USES_TASKS: Row = {"extensions": {"io.modelcontextprotocol/tasks": {}}}

# A request that any server of either era serves.
HARMLESS = '{"jsonrpc":"2.0","id":"near","method":"${method}","params":{${meta}}}'


def expect(kind: str, name: str, otherwise: str = "", says: str = "", **fields: Any) -> Row:
    step = {"expect": kind, "for": name, "otherwise": otherwise, "says": says, **fields}
    return {key: value for key, value in step.items() if value != ""}


def never(kind: str, name: str, otherwise: str, says: str, seconds: float = 0) -> Row:
    step = {"quiet": kind, "for": name, "seconds": seconds, "otherwise": otherwise, "says": says}
    return {key: value for key, value in step.items() if value != ""}


def is_not_blamed_on_the_server(name: str, what: str) -> Row:
    says = f"{what} was reported as a failure of the server"
    return never("internal-error", name, "refused-as-internal-error", says)


def is_served(name: str, what: str) -> list[Row]:
    says = f"a valid request was refused: {what}"
    return [expect("response", name), expect("result", name, "valid-request-refused", says)]


def gets_a_question(name: str) -> Row:
    return expect("question", name, "skip", "the --ask-tool asked no question")


def becomes_a_task(name: str) -> Row:
    saved = {"task": "result.taskId|result.task.taskId"}
    return expect("task", name, "skip", "the --task-tool did not return a task", save=saved)


def changes() -> list[Row]:
    return [
        {"call": "change", "as": "change"},
        expect("result", "change", "skip", "the --change-tool fails"),
    ]
