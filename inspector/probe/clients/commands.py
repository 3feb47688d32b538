"""The commands for one client in a driver's process. docs/driver.md describes them."""

from dataclasses import dataclass
from functools import partial

from inspector.cases.case import Case
from inspector.mock.echo_server import NOTE_URI, PROMPT_NAME
from inspector.probe.clients.driver_process import DriverProcess
from inspector.probe.clients.stage import Stage
from inspector.scenario.mailbox import Arrival
from inspector.scenario.steps import Do
from inspector.values.lenient import dumps, loads
from refserver.protocol.messages import Json

_ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {}},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "none",
        "content": {"type": "text", "text": "Hello"},
    },
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}

_LAST = "the last command"

_USUAL_MEMBERS: dict[str, Json] = {
    "list": {"what": "tools"},
    "read": {"uri": NOTE_URI},
    "subscribe": {"uri": NOTE_URI},
    "prompt": {"name": PROMPT_NAME, "arguments": {}},
    "complete": {
        "ref": {"type": "ref/prompt", "name": PROMPT_NAME},
        "argument": {"name": "who", "value": "A"},
    },
}


@dataclass
class Outcome:
    has_raised: bool
    line: bytes


class Commander:
    """Its outcomes and events go to the scripted server, under the names of their commands."""

    def __init__(self, process: DriverProcess, stage: Stage) -> None:
        self._process = process
        self._stage = stage
        self._server = stage.server

        self._ids: dict[str, int] = {}
        self._all_ids: list[int] = []
        self._client_id: int | None = None
        self._connect: Do | None = None
        self._is_closed = False
        # What `connect` has raised. Each later command fails with it.
        self._failure: Json | None = None

        self.outcomes: dict[str, Outcome] = {}
        self.unsupported = ""
        # How many lines have come.
        self.lines = 0

    def give(self, step: Do) -> None:
        if self._failure is not None:
            self._take(step, self._failure, dumps(self._failure))
            return

        command = {"do": step.do, **self._usual_members(step), **step.members}
        number = self._process.send(command, partial(self._take, step))

        self._ids[step.name] = number
        self._all_ids.append(number)
        if step.do == "connect":
            self._client_id = number
            self._connect = step
        if step.do == "close":
            self._is_closed = True

    def last_command(self) -> Do | None:
        """What ends this client, if it has not ended."""
        if self._connect is None or self._is_closed or self._failure is not None:
            return None
        if self._connect.name in self.outcomes:
            return Do("close", name=_LAST)
        return Do("cancel", name=_LAST, of=self._connect.name)

    def leave(self) -> None:
        """Nothing more that comes for this client counts."""
        for number in self._all_ids:
            self._process.forget(number)

    def _usual_members(self, step: Do) -> Json:
        if step.do == "connect":
            return _members_of_connect(self._stage)
        if step.do == "cancel":
            return {"client": self._client_id, "of": self._ids[step.of]}

        members = _USUAL_MEMBERS.get(step.do, {})
        if step.do == "call":
            members = {"name": "echo", "arguments": {"text": step.name}, "progress": True}
        return {"client": self._client_id, **members}

    def _take(self, step: Do, value: Json, line: bytes) -> None:
        self.lines += 1
        if "id" not in value:
            self._server.note(Arrival({"event"}, step.name, value))
            return

        if value.get("unsupported") and step.name != _LAST:
            self.unsupported = _describe(step, self._server.case)
            self._server.stop_waiting()
            return

        has_raised = "error" in value
        if has_raised and step.do == "connect":
            self._failure = value

        self.outcomes[step.name] = Outcome(has_raised, line)
        kinds = {"outcome", "raised" if has_raised else "returned"}
        self._server.note(Arrival(kinds, step.name, value))


def _members_of_connect(stage: Stage) -> Json:
    case = stage.server.case
    members: Json = {"url": stage.url} if stage.url else {"command": stage.command}
    members["capabilities"] = _capabilities_for(case)
    # A case file cannot hold an unpaired surrogate itself.
    answers = dumps({**_ANSWERS, **case.answers}).replace(b"${surrogate}", rb"\ud800")
    members["answers"] = loads(answers)
    if case.is_protected:
        members["sign_in"] = True
    return members


def _capabilities_for(case: Case) -> Json:
    capabilities: Json = {
        "elicitation": {"form": {}} if "url-elicitation" in case.lacks else {"form": {}, "url": {}},
        "sampling": {} if "sampling-tools" in case.lacks else {"tools": {}},
        "roots": {},
    }
    return {name: value for name, value in capabilities.items() if name not in case.lacks}


def _describe(step: Do, case: Case) -> str:
    if step.do == "connect" and case.is_protected:
        return "a sign-in"
    if step.members.get("task"):
        return "tasks"
    return f"the command {step.do}"
