"""The tap's end of the control channel, through which an inspector holds and changes traffic.

Only the same user can open it: its socket is in a private folder, and each end proves that it has
the key from a private file. When an inspector goes, so do its rules, and all that it held goes on.
"""

import os
import queue
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

import msgspec

from inspector.system import platform
from inspector.system.private import write_privately
from inspector.tap import orders
from inspector.tap.gate import Gate, Hold, Holder
from inspector.traffic.spoiling import ByHand, Spoiled
from refserver.events.capture import warn

if TYPE_CHECKING:
    from multiprocessing.connection import Connection, Listener

# An inspector looks for new taps several times a second. A suspended one must not stop them.
_SECONDS_FOR_RULES = 5


class CannotDo(Exception):
    """Its text says why, for the user."""


class Wire(Protocol):
    """The connection to the client. Each method blocks, and may raise `CannotDo`."""

    def send(self, stream: orders.Stream, data: bytes) -> None: ...

    def cut(self, stream: orders.Stream) -> None: ...

    def end_session(self, session: str | None) -> None: ...


@contextmanager
def listening(gate: Gate, wire: Wire) -> Iterator[None]:
    """It opens in the background. The tap's first frames wait for it only if there are rules."""
    control = _Control(gate, wire)
    threading.Thread(target=control.accept_inspectors, daemon=True).start()
    try:
        control.wait_for_rules()
        yield
    finally:
        control.close()


class _Control:
    def __init__(self, gate: Gate, wire: Wire) -> None:
        self._gate = gate
        self._wire = wire
        self._door: orders.Door | None = None
        self._listener: Listener | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        # It is released each time that an inspector sends rules.
        self._got_rules = threading.Semaphore(0)

    def wait_for_rules(self) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_RULES
        for _ in range(orders.count_inspectors_with_rules()):
            self._got_rules.acquire(timeout=max(0, deadline - time.monotonic()))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._listener:
                self._listener.close()
            if self._door:
                self._door.remove()

    def accept_inspectors(self) -> None:
        from multiprocessing import AuthenticationError
        from multiprocessing.connection import Listener

        try:
            with self._lock:
                if self._is_closed:
                    return
                folder = tempfile.mkdtemp(prefix="refinspect-")
                address = platform.local_address(folder, orders.SOCKET_NAME)
                self._door = orders.Door(os.getpid(), address, secrets.token_bytes(32), folder)

                listener = Listener(address, backlog=8, authkey=self._door.key)
                self._listener = listener
                write_privately(self._door.path, msgspec.json.encode(self._door))
        except OSError as error:
            if self._door and self._door.path.parent.is_dir():
                warn(f"refinspect: traffic cannot be held: {error.strerror or error}")
            return

        _remove_doors_of_killed_taps()
        while not self._is_closed:
            with suppress(AuthenticationError, EOFError, OSError):
                connection = listener.accept()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: "Connection") -> None:
        # The traffic's threads must not wait for an inspector that has stopped reading.
        news: queue.SimpleQueue[orders.News | None] = queue.SimpleQueue()
        threading.Thread(target=_tell, args=[connection, news], daemon=True).start()

        holder = Holder(
            on_held=lambda hold: news.put(_as_news(hold)),
            on_gone=lambda hold: news.put(orders.Gone(hold.number)),
        )
        decoder = msgspec.json.Decoder(orders.Order)

        self._gate.join(holder)
        try:
            with suppress(EOFError, OSError, msgspec.DecodeError):
                while True:
                    outcome = self._obey(decoder.decode(connection.recv_bytes()), holder)
                    if outcome:
                        news.put(outcome)
        finally:
            self._gate.leave(holder)
            news.put(None)

    def _obey(self, order: orders.Order, holder: Holder) -> orders.Outcome | None:
        try:
            match order:
                case orders.SetRules():
                    self._gate.set_rules(holder, order.rules)
                    if order.rules:
                        self._got_rules.release()
                case orders.ReleaseAll():
                    self._gate.release_all(holder)
                case orders.Decide():
                    hold = self._gate.forget(order.number)
                    if hold:
                        hold.carry_out(_as_decided(hold, order))
                case orders.Send():
                    self._gate.expect_responses_to(order.data)
                    self._wire.send(order.stream, order.data)
                    return orders.Outcome("It was sent to the client.")
                case orders.Cut():
                    self._wire.cut(order.stream)
                    return orders.Outcome("The stream was cut.")
                case orders.EndSession():
                    self._wire.end_session(order.session)
                    return orders.Outcome("The session has ended for the client.")
        except CannotDo as why:
            return orders.Outcome(str(why), has_failed=True)
        return None


def _as_news(hold: Hold) -> orders.Held:
    passing = hold.passing
    subject = passing.row.subject
    return orders.Held(
        hold.number, passing.side, subject, passing.data, passing.call.data, time.time()
    )


def _as_decided(hold: Hold, order: orders.Decide) -> Spoiled:
    if order.how is ByHand.DROPPED:
        return Spoiled(order.how, [])
    if order.how is ByHand.ANSWERED:
        return Spoiled(order.how, [order.data])

    spoiled = hold.unchanged(order.how, order.seconds)
    if order.how is ByHand.EDITED:
        spoiled.frames = [order.data]
    return spoiled


def _tell(connection: "Connection", news: "queue.SimpleQueue[orders.News | None]") -> None:
    with connection:
        while item := news.get():
            with suppress(OSError):
                connection.send_bytes(msgspec.json.encode(item))


def _remove_doors_of_killed_taps() -> None:
    others = [door for door in orders.doors() if door.pid != os.getpid()]
    if not others:
        return

    import psutil  # slow to import

    for door in others:
        if not psutil.pid_exists(door.pid):
            door.remove()
