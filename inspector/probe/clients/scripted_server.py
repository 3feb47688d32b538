"""The echo server, with one case's script played beside it. It notes what the client sends."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from inspector.cases.case import Case
from inspector.cases.observation import Stop
from inspector.checks.finding import Finding
from inspector.mock.echo_server import Change, EchoServer, refusal
from inspector.mock.incoming import ENDPOINT, Incoming, Response
from inspector.scenario import runner
from inspector.scenario.as_server import ServerEndpoint, kinds_of_incoming
from inspector.scenario.mailbox import RESPONSES, Arrival, kind_of
from inspector.scenario.runner import Miss
from inspector.scenario.steps import Do, Expect, Protect, Protection, Serve
from inspector.scenario.values import Values
from inspector.system.clock import time_of_day
from inspector.traffic.ending import Ending
from inspector.values.lenient import dig, loads, messages_in
from refserver.protocol import headers
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

MOST_MESSAGES = 1000
_SHOWN_BYTES = 2000
_SECONDS_TO_FINISH = 2
# Only a later page or a later round has one of these.
_LATER_PARAMS = ("cursor", "requestState", "inputResponses")


class ScriptedServer:
    """With `repeats`, the script starts again for each request that it could start with."""

    largest_frame = 2**20

    def __init__(
        self, case: Case, eras: tuple[Era, ...], timeout: float, *, repeats: bool = False
    ) -> None:
        self.case = case
        self.eras = eras
        self._timeout = timeout
        self._repeats = repeats

        revision = case.revisions[0] if case.revisions else None
        self._echo = EchoServer(eras, revision, has_everything=case.gives_commands)
        # With a protection, `refusal_of` says whether a request needs another token first.
        self.protection: Protection | None = None
        self.refusal_of: Callable[[Incoming], Response | None] = lambda incoming: None
        self.faults_of_sign_in: list[Finding] = []
        self._give_command: Callable[[Do], None] = lambda step: None
        for step in case.setup:
            self._arrange(step)

        # The client's messages, each with any HTTP "headers".
        self.received: deque[Json] = deque(maxlen=MOST_MESSAGES + 1)
        # How many of them had arrived when the script began.
        self.scripted_at: int | None = None
        # Whether the response that the case is about has gone out.
        self.is_delivered = False
        # The second call arrived before that.
        self.was_early = False
        # The script has sent an `input_required` result.
        self.has_asked_for_input = False
        # How long the client took from its first message to its second. It shows how slow it is.
        self.seconds_to_second_message = 0.0
        self._first_message_at = 0.0
        self.stop: Stop | None = None
        self.changed = trio.lowlevel.ParkingLot()

        self._playing: list[ServerEndpoint] = []
        self._latest: ServerEndpoint | None = None
        self._ended_sessions: set[str | None] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[trio.Nursery]:
        """It can take messages inside this block. At its end, the nursery is cancelled."""
        async with trio.open_nursery() as self._nursery:
            yield self._nursery
            self._nursery.cancel_scope.cancel()

    async def finish(self) -> None:
        """The client has gone. A step that waits for it is missed."""
        self.stop_waiting()
        with trio.move_on_after(_SECONDS_TO_FINISH):
            while self._playing:
                await self.changed.park()

    def stop_waiting(self) -> None:
        for endpoint in self._playing:
            endpoint.mailbox.close()
        self.changed.unpark_all()

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Returns whether the condition holds. A flood ends the wait early.

        Where a client is to stop by itself, each of its messages starts the time again.
        """
        with trio.move_on_after(seconds) as waiting:
            while not condition() and not self.is_flooded:
                await self.changed.park()
                if self.case.conduct.expect == "limit":
                    waiting.deadline = trio.current_time() + seconds
        return bool(condition())

    @property
    def is_flooded(self) -> bool:
        return len(self.received) > MOST_MESSAGES and not self._repeats

    @property
    def sent(self) -> bytes:
        """The start of what the script has sent."""
        return b"\n".join(self._latest.written if self._latest else ())[:_SHOWN_BYTES]

    def called(self, text: str) -> Json | None:
        return next(iter(self._calls(text)), None)

    def times_called(self, text: str) -> int:
        return len(self._calls(text))

    def _calls(self, text: str) -> list[Json]:
        calls = [each for each in self.received if each.get("method") == "tools/call"]
        return [each for each in calls if _text_of(each) == text]

    # Taking a message.

    def take(self, incoming: Incoming) -> None:
        self._note(incoming)
        if self.is_flooded and not incoming.is_http:
            return

        challenge = self.refusal_of(incoming)
        if challenge:
            self._nursery.start_soon(incoming.respond, challenge)
            return

        session = incoming.headers.get(headers.SESSION)
        if session and session in self._ended_sessions:
            gone = refusal("session-unknown", incoming.message, 404)
            self._nursery.start_soon(incoming.respond, gone)
            return

        plain = self._echo.response_to(incoming)
        may_take = self._may_script(incoming)
        if may_take and self._starts_the_script(incoming):
            self._start_script()

        for endpoint in self._playing:
            if endpoint.offer(incoming, may_take=may_take):
                return
        if not plain.is_withheld:
            self._nursery.start_soon(incoming.respond, plain)

    def note(self, arrival: Arrival) -> None:
        """For what is no message: an outcome of the driver's, or a step of a sign-in."""
        for endpoint in self._playing:
            endpoint.mailbox.put(arrival)
        self.changed.unpark_all()

    def note_end_of_process(self, ending: Ending) -> None:
        if ending is not Ending.CUT:
            self.note(Arrival({"input-end" if ending is Ending.COMPLETE else "kill"}))

    def _note(self, incoming: Incoming) -> None:
        self.received.append({**incoming.message, "headers": incoming.headers})
        if len(self.received) == 1:
            self._first_message_at = trio.current_time()
        elif len(self.received) == 2 and self.scripted_at is None:
            self.seconds_to_second_message = trio.current_time() - self._first_message_at

        is_under_way = self.scripted_at is not None and not self.is_delivered
        is_about_the_call = not self.case.is_scenario or self.case.trigger == "tools/call"
        if self.is_flooded:
            self.stop_waiting()
        if is_under_way and is_about_the_call and _text_of(incoming.message) == "second":
            self.was_early = True
        self.changed.unpark_all()

    def _may_script(self, incoming: Incoming) -> bool:
        """A request in an era that the server lacks is refused. Only era detection is scripted."""
        if incoming.path != ENDPOINT:
            return False

        # A client that has left a round behind makes its next call, and that is no retry.
        is_in_a_round = self.has_asked_for_input and not self.is_delivered
        is_next_call = _text_of(incoming.message) == "second" and not self.case.gives_commands
        if is_in_a_round and is_next_call:
            return False

        method = incoming.message.get("method")
        if incoming.http_method != "POST" or method == "server/discover":
            return True
        if method == "initialize" and self.case.gives_commands:
            return True
        return self._echo.refusal_of_era(incoming.message) is None

    def _starts_the_script(self, incoming: Incoming) -> bool:
        if self.case.gives_commands or self.case.trigger not in kinds_of_incoming(incoming):
            return False
        if self.scripted_at is not None and not self._repeats:
            return False
        if any(endpoint.wants(incoming) for endpoint in self._playing):
            return False

        request = incoming.message
        is_later = any(dig(request, "params", key) is not None for key in _LATER_PARAMS)
        is_notification = incoming.http_method == "POST" and "id" not in request
        return not is_later and not is_notification and _text_of(request) != "second"

    # Playing the script.

    async def play_with(self, give_command: Callable[[Do], None]) -> None:
        """Play a script that has commands, to its end or to its first miss."""
        self._give_command = give_command
        self._start_script()
        while self._playing:
            await self.changed.park()

    def _arrange(self, step: Serve | Protect | Do) -> None:
        match step:
            case Serve():
                change = Change(step.result, step.error, step.status, step.fresh, step.never)
                self._echo.changes[step.serve] = change
            case Protect():
                self.protection = step.protect
            case Do():
                self._give_command(step)

    def _start_script(self) -> None:
        endpoint = ServerEndpoint(self.case.steps, self._echo, self._note_last_bytes, self._arrange)
        self.scripted_at = len(self.received)
        self._latest = endpoint
        self._playing.append(endpoint)
        self._nursery.start_soon(self._play, endpoint)

    async def _play(self, endpoint: ServerEndpoint) -> None:
        miss = await runner.run(self.case.steps, endpoint, Values({"$": "$"}), self._timeout)
        self.stop = _stop_at(miss, self.case) if miss else None
        self._playing.remove(endpoint)
        self._deliver()

        if not self.case.gives_commands:
            await self._respond_to_the_rest(endpoint)

    async def release(self) -> None:
        """After a script with commands: respond to what it has left waiting."""
        if self._latest:
            await self._respond_to_the_rest(self._latest)

    async def _respond_to_the_rest(self, endpoint: ServerEndpoint) -> None:
        for incoming in endpoint.close():
            await incoming.respond(self._echo.response_to(incoming))

    def _note_last_bytes(self, incoming: Incoming, response: bytes) -> None:
        if incoming.status == 404 and incoming.http_method == "POST":
            self._ended_sessions.add(incoming.headers.get(headers.SESSION))

        is_a_round = any(kind_of(each) == "input-required" for each in messages_in(loads(response)))
        if is_a_round and _text_of(incoming.message) == "first":
            self.has_asked_for_input = True

        # A scenario's first call is over with its last round.
        if not self.case.is_scenario:
            self._deliver()
        elif _text_of(incoming.message) == "first" or incoming.http_method == "GET":
            if not is_a_round:
                self._deliver()

    def _deliver(self) -> None:
        self.is_delivered = True
        self.changed.unpark_all()


def _stop_at(miss: Miss, case: Case) -> Stop:
    # A driver that takes commands answers each question at once, so its silence is a miss.
    if case.gives_commands:
        return Stop(miss, time_of_day())

    # The checks judge a missing response, once the client has had time to send it.
    step = miss.step
    awaits_response = isinstance(step, Expect) and bool(step.about) and step.expect in RESPONSES
    is_silent = miss.arrival is None and not miss.has_peer_gone
    return Stop(miss, time_of_day(), is_left_to_checks=awaits_response and is_silent)


def _text_of(message: Json) -> object:
    return dig(message, "params", "arguments", "text")
