"""What the tap does with each request and response, by its rules. Any thread may use it."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from inspector.tap import faults
from inspector.tap.rules import HOLD, Passing, Rule, Side
from inspector.traffic.spoiling import ByHand, Spoiled
from inspector.values.lenient import id_key, is_request, loads, messages_in
from refserver.protocol.messages import is_response


@dataclass(eq=False)
class Holder:
    """An inspector that is connected, with the rules that it has set."""

    # Called when one of its rules has caught a frame, and when that frame has gone.
    on_held: Callable[["Hold"], None]
    on_gone: Callable[["Hold"], None]
    rules: list[Rule] = field(default_factory=list)


@dataclass(eq=False)
class Hold:
    """A frame that waits for a decision."""

    number: int
    passing: Passing
    holder: Holder
    carry_out: Callable[[Spoiled], None] = lambda spoiled: None

    def unchanged(self, how: ByHand = ByHand.RELEASED, delay: float = 0) -> Spoiled:
        is_request = self.passing.side == "requests"
        return Spoiled(how, [self.passing.data], delay, is_for_the_server=is_request)


class Gate:
    """`is_active` is false while the tap need not look at any frame."""

    def __init__(self, rules: list[Rule]) -> None:
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)

        self._from_the_start = list(rules)
        self._holders: list[Holder] = []
        self._holds: dict[int, Hold] = {}
        self._unused = dict.fromkeys(rules)

        self._expired_sessions: set[str] = set()
        # The ids of the requests that the client has got from us. The server must get no response.
        self._own_ids: set[str] = set()
        self.is_active = bool(rules)

    @property
    def unused_rules(self) -> list[Rule]:
        """Those from the start that have matched nothing."""
        return list(self._unused)

    def _update(self) -> None:
        has_rules = self._from_the_start or any(holder.rules for holder in self._holders)
        self.is_active = bool(has_rules or self._expired_sessions or self._own_ids)

    # For the traffic.

    def examine(self, passing: Passing) -> Spoiled | Hold | None:
        """None lets it pass. A `Hold` must be given to `keep`."""
        with self._lock:
            if passing.side == "requests" and not is_request(passing.call.message):
                return self._if_expired(passing)

            for holder in self._holders:
                if any(rule.action == HOLD and rule.matches(passing) for rule in holder.rules):
                    return Hold(next(self._numbers), passing, holder)

            rules = self._faults_for(passing)
            if passing.side == "requests":
                return self._for_request(passing, rules)
            return self._for_response(passing, rules)

    def _faults_for(self, passing: Passing) -> list[Rule]:
        rules = [*self._from_the_start, *(rule for each in self._holders for rule in each.rules)]
        matching = [rule for rule in rules if rule.action != HOLD and rule.matches(passing)]
        for rule in matching:
            self._unused.pop(rule, None)
        return matching

    def _for_request(self, passing: Passing, rules: list[Rule]) -> Spoiled | None:
        call = passing.call
        for rule in rules:
            if rule.action == "expire-session" and call.session:
                self._expired_sessions.add(call.session)

            spoiled = faults.spoil_request(rule.action, rule.seconds, call.data, call.message)
            if spoiled:
                return spoiled
        return self._if_expired(passing)

    def _if_expired(self, passing: Passing) -> Spoiled | None:
        if passing.call.session in self._expired_sessions:
            return faults.reject_expired_session(passing.call.message.get("id"))
        return None

    def _for_response(self, passing: Passing, rules: list[Rule]) -> Spoiled | None:
        if not rules:
            return None

        for rule in rules:
            if rule.action == "banner":  # it comes only once
                self._from_the_start.remove(rule)

        seconds = sum(rule.seconds for rule in rules if rule.action == "delay")
        return faults.spoil_response([rule.action for rule in rules], seconds, passing.data)

    def keep(self, hold: Hold, carry_out: Callable[[Spoiled], None]) -> None:
        """`carry_out` is called once, in any thread, unless the hold is forgotten first."""
        hold.carry_out = carry_out
        with self._lock:
            if hold.holder.rules:
                self._holds[hold.number] = hold
                hold.holder.on_held(hold)
                return
        carry_out(hold.unchanged())  # its inspector has just stopped, or gone

    def forget(self, number: int) -> Hold | None:
        """Take it from its inspector's list. None if it has gone already."""
        with self._lock:
            hold = self._holds.pop(number, None)
            if hold:
                hold.holder.on_gone(hold)
            return hold

    def release_all(self, of: Holder | None = None, side: Side | None = None) -> None:
        """In the order in which they came."""
        with self._lock:
            holds = [each for each in self._holds.values() if of in (None, each.holder)]
            numbers = [each.number for each in holds if side in (None, each.passing.side)]
        for number in numbers:
            hold = self.forget(number)
            if hold:
                hold.carry_out(hold.unchanged())

    def takes_response(self, message: object) -> bool:
        """Whether the client sends it for a request of ours."""
        if not isinstance(message, dict) or not is_response(message):
            return False

        key = id_key(message.get("id"))
        with self._lock:
            is_ours = key in self._own_ids
            self._own_ids.discard(key)
            self._update()
        return is_ours

    # For an inspector.

    def join(self, holder: Holder) -> None:
        with self._lock:
            self._holders.append(holder)

    def leave(self, holder: Holder) -> None:
        with self._lock:
            holder.rules = []
            self._holders.remove(holder)
            self._update()
        self.release_all(holder)

    def set_rules(self, holder: Holder, rules: list[Rule]) -> None:
        with self._lock:
            holder.rules = rules
            self._update()

    def expect_responses_to(self, frame: bytes) -> None:
        with self._lock:
            requests = filter(is_request, messages_in(loads(frame)))
            self._own_ids.update(id_key(request["id"]) for request in requests)
            self._update()

    def expire(self, session: str) -> None:
        with self._lock:
            self._expired_sessions.add(session)
            self._update()
