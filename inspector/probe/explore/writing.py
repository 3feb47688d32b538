"""Moves as the steps of a scenario, with what must follow from each.

A move that has nothing to act on, such as a cancellation with no call, is left out.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from inspector.cases.case import Case
from inspector.cases.for_servers import WrittenScenario, from_scenario
from inspector.probe.explore.moves import Ground, Move
from inspector.scenario.script import Row
from inspector.scenario.steps import GO_ON, SKIP
from refserver.protocol import envelope

T = TypeVar("T")

_OTHER = "other"
_SPLIT_TEXT = "€€€€€€€€ 😀😀😀😀"

# Seconds for a server to act on a cancellation, and for a frame that should not come.
_SETTLE_SECONDS = 0.6
_WATCH_SECONDS = 0.3


@dataclass(eq=False)
class _Open:
    """Something that the script has started: a call, a subscription, a task or a cursor."""

    name: str
    on: str
    seconds: float = 0
    # The step that waits for its end.
    expectation: Row = field(default_factory=dict)
    has_token: bool = False
    is_disconnected: bool = False


def scenario_of(moves: list[Move], ground: Ground, name: str, about: str = "") -> Case:
    writer = _Writer(ground)
    for move in moves:
        writer.add(move)

    declared: dict[str, Any] = {}
    if any(move.verb == "ask" for move in moves):
        declared["elicitation"] = {}
    if any(move.verb == "task" for move in moves) and ground.era == "modern":
        declared["extensions"] = {envelope.TASKS: {}}

    written = WrittenScenario(
        name=name,
        about=about,
        eras=[ground.era],
        transports=("http" if ground.is_http else "stdio",),
        capabilities=declared,
        level="advice",
        steps=writer.finish(),
    )
    return from_scenario(written)


class _Writer:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground
        self._is_legacy = ground.era == "legacy"
        self._rows: list[Row] = []
        self._count = 0
        # For each client: the odd ids and tokens that it has used.
        self._used: set[tuple[str, str, int | str]] = set()
        self._has_other = False
        self._has_deleted_other = False

        self._calls: list[_Open] = []
        self._cancelled: list[_Open] = []
        self._questions: list[_Open] = []
        self._subscriptions: list[_Open] = []
        self._tasks: list[_Open] = []
        self._cursors: list[_Open] = []
        self._listening: set[str] = set()

    def add(self, move: Move) -> None:
        writers = {
            "ping": self._ping,
            "pause": self._pause,
            "echo": self._echo,
            "burst": self._burst,
            "large": self._large,
            "split": self._split,
            "stall": self._stall,
            "slow": self._slow,
            "together": self._together,
            "crash": self._crash,
            "await": self._await,
            "cancel": self._cancel,
            "cancel again": self._cancel_again,
            "ask": self._ask,
            "answer": self._answer,
            "subscribe": self._subscribe,
            "unsubscribe": self._unsubscribe,
            "change": self._change,
            "task": self._task,
            "cancel task": self._cancel_task,
            "await task": self._await_task,
            "disconnect": self._disconnect,
            "resume": self._resume,
            "listen": self._listen,
            "delete": self._delete,
            "list": self._list,
            "next page": self._next_page,
        }
        writers[move.verb](move)

    def finish(self) -> list[Row]:
        """End all that is open, and watch for what must not come."""
        while self._questions:
            self._answer(Move("answer", value="accept"))
        while self._tasks:
            self._await_task(Move("await task"))

        if self._cancelled:
            self._ping(Move("ping"))  # its response shows that the cancellations have been read
        self._rows += [call.expectation for call in self._calls if not call.is_disconnected]

        if any(call.has_token for call in self._calls):
            self._rows.append({"delay": _WATCH_SECONDS})
        if self._cancelled:
            longest = max(self._cancelled, key=lambda call: call.seconds)
            watch = {"quiet": "response", "for": longest.name, "otherwise": GO_ON}
            self._rows.append({**watch, "seconds": longest.seconds + _WATCH_SECONDS})
        return self._rows or [{"delay": 0}]

    # Helpers.

    def _client_of(self, move: Move) -> str:
        if not move.by_other or self._has_deleted_other:
            return ""
        if not self._has_other:
            self._has_other = True
            self._rows.append({"connect": _OTHER})
        return _OTHER

    def _new_name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _once(self, on: str, what: str, value: int | str | None) -> Row:
        """The field for an odd id or token, unless this client has used that value."""
        if value is None or (on, what, value) in self._used:
            return {}
        self._used.add((on, what, value))
        return {what: value}

    def _send(self, move: Move, stem: str, row: Row) -> _Open:
        on = self._client_of(move)
        sent = _Open(self._new_name(stem), on)
        sent.expectation = {"expect": "result", "for": sent.name}
        self._rows.append({**row, **self._once(on, "id", move.id), "as": sent.name, **_on(on)})
        return sent

    def _take(self, things: list[T], move: Move) -> T | None:
        if not things:
            return None
        return things.pop(-1 - move.pick % len(things))

    # Calls.

    def _ping(self, move: Move) -> None:
        ping = self._send(move, "ping", {"request": "${method}"})
        self._rows.append(ping.expectation)

    def _pause(self, move: Move) -> None:
        self._rows.append({"delay": move.value})

    def _echo_text(self, move: Move, text: str, **fields: Any) -> _Open:
        call = self._send(move, "echo", {"call": "echo", "with": text, **fields})
        call.expectation |= {"contains": text, "otherwise": "response-mixed-up"}
        self._calls.append(call)
        return call

    def _echo(self, move: Move) -> None:
        self._echo_text(move, f"text-{self._count}-end")

    def _burst(self, move: Move) -> None:
        on = self._client_of(move)
        name = self._new_name("burst") + "-${i}"
        text = f"{name}-end"

        call = {"call": "echo", "with": text, "as": name, **_on(on)}
        result = {"expect": "result", "for": name, "contains": text}
        result["otherwise"] = "response-mixed-up"
        self._rows.append({"repeat": move.value, "steps": [call]})
        self._rows.append({"repeat": move.value, "steps": [result]})

    def _large(self, move: Move) -> None:
        self._echo_text(move, f"${{repeat:{move.value}:{self._count % 10}}}")

    def _split(self, move: Move) -> None:
        self._echo_text(move, _SPLIT_TEXT, pieces=23, pause=0.04)

    def _stall(self, move: Move) -> None:
        call = self._echo_text(move, "${repeat:200000:s}")
        self._rows.append({"stop_reading": call.name})
        self._large(Move("large", value=100_000))
        self._rows += [{"delay": 0.3}, {"resume_reading": call.name}]
        # A ping behind these would wait for our own reading, and not for the server.
        self._rows += [call.expectation, self._calls[-1].expectation]

    def _slow(self, move: Move) -> None:
        token = self._once(self._client_of(move), "progress", move.token)
        call = self._send(move, "slow", {"call": "slow", "with": move.value, **token})
        call.seconds = move.value
        call.has_token = bool(token)
        self._calls.append(call)

    def _together(self, move: Move) -> None:
        on = self._client_of(move)
        name = self._new_name("together") + "-${i}"

        call = {"call": "slow", "with": 0.2, "as": name, **_on(on)}
        self._rows.append({"repeat": move.value, "steps": [call]})
        self._rows.append({"repeat": move.value, "steps": [{"expect": "result", "for": name}]})

    def _crash(self, move: Move) -> None:
        call = self._send(move, "crash", {"call": "crash"})
        self._rows.append({"expect": "response", "for": call.name})

    def _await(self, move: Move) -> None:
        connected = [call for call in self._calls if not call.is_disconnected]
        call = self._take(connected, move)
        if call:
            self._rows.append(call.expectation)

    def _cancel(self, move: Move) -> None:
        call = self._take(self._calls, move)
        if call is None and self._is_legacy:
            call = self._take(self._questions, move)
        if call is None:
            return

        if self._ground.is_http:  # or the cancellation may overtake its request
            self._wait_until_running(call)
        self._rows.append({"cancel": call.name})
        self._cancelled.append(call)

    def _wait_until_running(self, call: _Open) -> None:
        step = {"expect": "progress", "for": call.name, "within": _SETTLE_SECONDS}
        self._rows.append({**step, "otherwise": GO_ON})

    def _cancel_again(self, move: Move) -> None:
        call = self._take(list(self._cancelled), move)
        if call:
            self._rows += [{"delay": 0.05}, {"cancel": call.name}]

    # Questions.

    def _ask(self, move: Move) -> None:
        call = self._send(move, "ask", {"call": "ask"})
        self._rows.append({"expect": "question", "for": call.name, "otherwise": SKIP})
        self._questions.append(call)

    def _answer(self, move: Move) -> None:
        call = self._take(self._questions, move)
        if call is None:
            return

        self._rows.append({"answer": call.name, "action": move.value})
        self._rows.append({"expect": "response", "for": call.name})

        # On a session, this answer must not have ended a call that still waits for its own.
        for other in self._questions if self._is_legacy else ():
            step = {"quiet": "result", "for": other.name, "seconds": 0}
            self._rows.append({**step, "otherwise": "response-mixed-up"})

    # Subscriptions.

    def _subscribe(self, move: Move) -> None:
        on = self._client_of(move)
        if self._is_legacy and any(each.on == on for each in self._subscriptions):
            return  # a session is subscribed, or it is not
        if on in self._listening:
            return

        subscription = _Open(self._new_name("watch"), on)
        odd_id = self._once(on, "id", move.id)
        self._rows.append({"subscribe": subscription.name, **odd_id, **_on(on)})
        self._subscriptions.append(subscription)

    def _unsubscribe(self, move: Move) -> None:
        subscription = self._take(self._subscriptions, move)
        if subscription is None:
            return

        self._rows.append({"cancel": subscription.name})
        self._ping(Move("ping"))
        self._rows.append({"delay": _SETTLE_SECONDS})

    def _change(self, move: Move) -> None:
        call = self._send(move, "change", {"call": "change"})
        self._rows.append(call.expectation)

        for subscription in self._subscriptions:
            # A legacy tool may tell only the session that has called it.
            if subscription.on == call.on or not self._is_legacy:
                step = {"expect": "change", "for": subscription.name}
                self._rows.append({**step, "otherwise": "subscription-silent"})

    # Tasks.

    def _task(self, move: Move) -> None:
        task = self._send(move, "task", {"call": "task", "with": 1})
        save = {task.name: "result.taskId|result.task.taskId"}
        self._rows.append({"expect": "task", "for": task.name, "save": save, "otherwise": SKIP})
        self._tasks.append(task)

    def _about_task(self, method: str, task: _Open) -> str:
        name = self._new_name(method.removeprefix("tasks/"))
        params = {"taskId": f"${{{task.name}}}"}
        self._rows.append({"request": method, "params": params, "as": name, **_on(task.on)})
        return name

    def _cancel_task(self, move: Move) -> None:
        task = self._take(self._tasks, move)
        if task is None:
            return

        # The checks compare the status right after the cancellation with a later one.
        self._rows.append({"expect": "response", "for": self._about_task("tasks/cancel", task)})
        self._rows.append({"expect": "response", "for": self._about_task("tasks/get", task)})
        self._rows.append({"delay": 1.2})
        self._rows.append({"expect": "response", "for": self._about_task("tasks/get", task)})

    def _await_task(self, move: Move) -> None:
        task = self._take(self._tasks, move)
        if task is None:
            return

        step: Row = {"expect": "result", "for": self._about_task("tasks/get", task), "poll": True}
        step["has"] = {"result.status": "completed"}
        self._rows.append({**step, "otherwise": "task-stuck"})

    # Streams and sessions.

    def _disconnect(self, move: Move) -> None:
        call = self._take([each for each in self._calls if each.seconds], move)
        if call and not call.is_disconnected:
            self._wait_until_running(call)
            self._rows.append({"disconnect": call.name})
            call.is_disconnected = True

    def _resume(self, move: Move) -> None:
        call = self._take([each for each in self._calls if each.seconds], move)
        if call is None:
            return

        self._rows.append({"expect": "event-id", "for": call.name, "otherwise": SKIP})
        self._rows.append({"resume": call.name})
        self._rows.append({"expect": "stream", "for": call.name, "poll": True, "otherwise": SKIP})

        call.is_disconnected = False
        call.expectation = {"expect": "response", "for": call.name}
        call.expectation["otherwise"] = "resumption-incomplete"

    def _listen(self, move: Move) -> None:
        """Open a GET stream, close it, and open it again."""
        on = self._client_of(move)
        has_stream = any(row.get("call") == "ask" or "subscribe" in row for row in self._rows)
        if has_stream or on in self._listening:
            return

        self._listening.add(on)
        name = self._new_name("stream")
        opened = {"expect": "stream", "for": name}
        self._rows += [
            {"listen": name, **_on(on)},
            {**opened, "within": 0, "otherwise": SKIP},
            {"again": name},
            {**opened, "poll": True, "otherwise": "stream-not-reopened"},
        ]

    def _delete(self, move: Move) -> None:
        """End the second client's session, with all that it has open."""
        if self._has_deleted_other:
            return
        self._client_of(Move("delete", by_other=True))
        self._rows.append({"end": "session", "on": _OTHER})
        self._has_deleted_other = True

        lists = (self._calls, self._cancelled, self._questions, self._subscriptions, self._tasks)
        for things in (*lists, self._cursors):
            things[:] = [each for each in things if each.on != _OTHER]

    # Lists.

    def _list(self, move: Move) -> None:
        page = self._send(move, "page", {"request": "tools/list"})
        save = {page.name: "result.nextCursor"}
        self._rows.append({"expect": "result", "for": page.name, "save": save, "otherwise": SKIP})
        self._cursors.append(page)

    def _next_page(self, move: Move) -> None:
        page = self._take(list(self._cursors), move)
        if page is None or any(row.get("call") == "change" for row in self._rows):
            return

        name = self._new_name("page")
        params = {"cursor": f"${{{page.name}}}"}
        self._rows.append({"request": "tools/list", "params": params, "as": name, **_on(page.on)})
        self._rows.append({"expect": "result", "for": name, "otherwise": "cursor-unstable"})


def _on(connection: str) -> Row:
    return {"on": connection} if connection else {}
