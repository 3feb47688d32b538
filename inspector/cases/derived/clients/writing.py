"""The steps that several sources of cases for clients write."""

from typing import Any

from inspector.cases.derived.writing import expect
from inspector.scenario.script import Row

# For each command that sends a request: the method of that request.
METHODS = {
    "call": "tools/call",
    "list": "tools/list",
    "read": "resources/read",
    "prompt": "prompts/get",
    "complete": "completion/complete",
}

ROOTS_QUESTION = {"method": "roots/list", "params": {}}


def do(command: str, name: str, /, **members: Any) -> Row:
    step: Row = {"do": command, "as": name}
    return {**step, "with": members} if members else step


def arrives(method: str, name: str, **fields: Any) -> Row:
    return {"expect": method, "as": name, **fields}


def returns(name: str, says: str, **fields: Any) -> Row:
    return expect("returned", name, says=says, **fields)


SIGNS_IN = [do("call", "apple"), returns("apple", "the client could not sign in")]


def overlapping(*names: str) -> list[Row]:
    """Calls that are all open at once. The request of the call NAME is named `of NAME`."""
    steps = []
    for name in names:
        steps.append(do("call", name))
        steps.append(
            arrives(
                "tools/call",
                f"of {name}",
                save={f"token_of_{name}": "params._meta.progressToken|id"},
                otherwise="skip",
                says="the client makes one call at a time",
            )
        )
    return steps
