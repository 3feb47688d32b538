"""Carrying out on stdio what the rules and the user decide."""

import threading
from functools import partial

from inspector.capture.stdio_watch import StdioWatch
from inspector.tap.gate import Gate, Hold
from inspector.tap.lines import Outlet
from inspector.tap.orders import Stream
from inspector.tap.rules import Call, Passing, call_in
from inspector.traffic.spoiling import ByHand, Spoiled
from inspector.values.lenient import id_key, is_request, loads, messages_in
from inspector.values.recent import Recent
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import is_response


class StdioChanges:
    def __init__(
        self, gate: Gate, watch: StdioWatch, name: str, server: Outlet, client: Outlet
    ) -> None:
        self._gate = gate
        self._watch = watch
        self._name = name
        self._server = server
        self._client = client

        # The requests that have passed while there were rules, by id.
        self._calls: Recent[str, Call] = Recent()
        # Each with whether its frames are for the server.
        self._timers: list[tuple[threading.Timer, bool]] = []

    # Each of these returns whether it has taken the line, which must then not be passed on.

    def takes_from_client(self, line: bytes) -> bool:
        call = call_in(line.removesuffix(b"\n"), "stdio", self._name)
        if self._gate.takes_response(call.message):
            return True

        if is_request(call.message):
            self._calls[id_key(call.message["id"])] = call
        return self._examine(Passing("requests", call.data, call), None)

    def takes_from_server(self, line: bytes) -> bool:
        data = line.removesuffix(b"\n")
        [message, *_] = messages_in(loads(data)) or [{}]

        call = self._calls.pop(id_key(message.get("id")), None) if is_response(message) else None
        if call is None:
            return False
        return self._examine(Passing("responses", data, call), RawFrame.of(data))

    def _examine(self, passing: Passing, of_the_server: RawFrame | None) -> bool:
        decided = self._gate.examine(passing)
        if isinstance(decided, Hold):
            self._watch.hold(decided.number, of_the_server)
            self._gate.keep(decided, partial(self._carry_out, passing, None, decided.number))
        elif decided:
            self._carry_out(passing, of_the_server, None, decided)
        return decided is not None

    def _carry_out(
        self,
        passing: Passing,
        of_the_server: RawFrame | None,
        hold_number: int | None,
        spoiled: Spoiled,
    ) -> None:
        if spoiled.is_for_the_server:
            edited = b"" if spoiled.frames == [passing.data] else spoiled.frames[0]
            self._watch.forward(spoiled.fault, edited, hold_number)
        else:
            self._watch.fault(spoiled.fault, spoiled.frames, of_the_server, hold_number)

        if spoiled.delay:
            timer = threading.Timer(spoiled.delay, self._write, [spoiled])
            waiting = [each for each in self._timers if each[0].is_alive()]
            timer.daemon = True
            timer.start()
            self._timers = [*waiting, (timer, spoiled.is_for_the_server)]
        else:
            self._write(spoiled)

    def _write(self, spoiled: Spoiled) -> None:
        line_end = b"" if spoiled.is_cut else b"\n"
        outlet = self._server if spoiled.is_for_the_server else self._client
        outlet.add(b"".join(frame + line_end for frame in spoiled.frames))

        if spoiled.is_cut:
            self._watch.client_leaves()
            self._client.close()

    # At the end of a stream, all that waits goes on first.

    def finish_input(self) -> None:
        self._gate.release_all(side="requests")
        self._wait_for_timers(is_for_the_server=True)

    def finish_output(self) -> None:
        self._gate.release_all()
        self._wait_for_timers(is_for_the_server=False)

    def _wait_for_timers(self, *, is_for_the_server: bool) -> None:
        for timer, its_side in self._timers:
            if its_side == is_for_the_server:
                timer.join()

    # What the user does to the live session. stdio has only one stream.

    def send(self, stream: Stream, data: bytes) -> None:
        self._watch.tell(ByHand.SENT, data)
        self._client.add(data + b"\n")

    def cut(self, stream: Stream) -> None:
        self._watch.tell(ByHand.CUT, b"")
        self._watch.client_leaves()
        self._client.close()

    def end_session(self, session: str | None) -> None:
        self.cut(Stream())
        self._server.close()
