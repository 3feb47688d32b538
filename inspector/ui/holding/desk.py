"""Where the user sets rules, decides on held frames, and speaks to a client."""

import time
from typing import Any

from textual.app import App
from textual.screen import Screen

from inspector.capture.model import CapturedExchange
from inspector.capture.traffic import Traffic
from inspector.tap import orders
from inspector.tap.remote import RemoteTap, Taps
from inspector.traffic.spoiling import ByHand
from inspector.ui.holding import drafts
from inspector.ui.holding.frame_form import LARGEST_EDITED_BYTES, FrameForm
from inspector.ui.holding.rule_form import RuleForm
from inspector.ui.origin import request_of
from inspector.ui.widgets.frame_text import frame_text
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.menu import Entry, Menu
from inspector.values.lenient import dig, loads
from refserver.protocol.text import shorten, visible

_DELAY_SECONDS = 3
_SHOWN_BYTES = 300
_MOST_LISTED = 200
_LONGEST_SUBJECT = 50

_NO_TAP = (
    "No tap is running. Put `refinspect tap --` before the server's command in the client's config."
)

_RELEASE = Entry("r", "Release", "Pass it on as it is")
_EDIT = Entry("e", "Edit", "Change its bytes, and pass it on")
_DELAY = Entry("l", "Late", f"Pass it on in {_DELAY_SECONDS} s")
_DROP = Entry("d", "Drop", "Never pass it on")
_RESULT = Entry("s", "Result", "Write a result in the server's place")
_ERROR = Entry("f", "Error", "Write an error in the server's place")
_DECISIONS = [_RELEASE, _EDIT, _DELAY, _DROP, _RESULT, _ERROR]
_STOP = Entry("x", "Stop", "Remove all rules, and release all frames")

_CUT = Entry("x", "Cut the stream", "Close it with no warning")
_END = Entry("X", "End the session", "Over HTTP, each later request gets 404")


class Desk:
    def __init__(self, screen: Screen[None], traffic: Traffic, only_pid: int | None) -> None:
        self.taps = Taps(only_pid)
        self._screen = screen
        self._traffic = traffic

    @property
    def _app(self) -> App[Any]:
        return self._screen.app

    def keep_up(self) -> None:
        self.taps.scan()
        while not self.taps.outcomes.empty():
            outcome = self.taps.outcomes.get()
            self._notify(outcome.text, is_trouble=outcome.has_failed)

    @property
    def status(self) -> str:
        """Empty if there is no rule and no held frame."""
        held = self.taps.held
        rules = self.taps.rules
        if held:
            subject = shorten(held[0][1].subject, _LONGEST_SUBJECT)
            more = f" and {len(held) - 1} more" if len(held) > 1 else ""
            return f"HELD: {subject}{more}. Press H to decide."
        if rules:
            more = f" and {len(rules) - 1} more" if len(rules) > 1 else ""
            return f"Rule: {rules[0]}{more}. Press H to remove."
        return ""

    def _notify(self, text: str, *, is_trouble: bool = False) -> None:
        if is_trouble:
            self._app.notify(visible(text), severity="warning", markup=False, timeout=8)
        else:
            self._app.notify(visible(text), markup=False, timeout=2)

    # Rules.

    async def set_a_rule(self, row: CapturedExchange | None, shown_filter: str) -> None:
        rule = await self._app.push_screen_wait(RuleForm(shown_filter or _query_for(row)))
        if rule is None:
            return

        # An earlier rule for the same calls could keep them from ever reaching this one.
        others = [each for each in self.taps.rules if each.query != rule.query]
        self.taps.set_rules([*others, rule])
        if not self.taps.running:
            self._notify(_NO_TAP, is_trouble=True)

    # Held frames.

    async def review(self) -> None:
        """The one held frame at once. Otherwise a list of the held frames and the rules."""
        held = self.taps.held[:_MOST_LISTED]
        rules = self.taps.rules
        if len(held) == 1:
            await self._decide(*held[0])
            return
        if not held and not rules:
            self._notify("Nothing is held, and there is no rule. Press h to set one.")
            return

        entries = [Entry("", _title_of(each), _age_of(each)) for _, each in held]
        entries += [Entry("", "Remove the rule", visible(str(rule))) for rule in rules]
        entries.append(_STOP)

        index = await self._app.push_screen_wait(Menu("Held frames and rules", entries))
        if index is None:
            return
        if index < len(held):
            await self._decide(*held[index])
        elif index < len(held) + len(rules):
            removed = rules[index - len(held)]
            self.taps.set_rules([rule for rule in rules if rule != removed])
        else:
            self.taps.stop()

    async def _decide(self, tap: RemoteTap, held: orders.Held) -> None:
        entries = [*_DECISIONS, _STOP]
        shown = frame_text(held.data, Palette.of(self._app), pretty=False, limit=_SHOWN_BYTES)

        index = await self._app.push_screen_wait(Menu(_title_of(held), entries, shown))
        if index is None:
            return
        if entries[index] is _STOP:
            self.taps.stop()
            return

        decision = await self._decision_for(entries[index], held)
        if decision and held.number not in tap.held:
            self._notify("That frame is no longer held: its client has gone.", is_trouble=True)
        elif decision:
            tap.decide(decision)

    async def _decision_for(self, chosen: Entry, held: orders.Held) -> orders.Decide | None:
        at_once = {_RELEASE: ByHand.RELEASED, _DROP: ByHand.DROPPED, _DELAY: ByHand.DELAYED}
        if chosen in at_once:
            seconds = _DELAY_SECONDS if chosen is _DELAY else 0
            return orders.Decide(held.number, at_once[chosen], seconds=seconds)

        if chosen is _EDIT:
            how, draft = ByHand.EDITED, held.data
        elif chosen is _RESULT:
            how, draft = ByHand.ANSWERED, drafts.result_for(held.request)
        else:
            how, draft = ByHand.ANSWERED, drafts.error_for(held.request)

        if len(draft) > LARGEST_EDITED_BYTES:
            self._notify(f"Only {LARGEST_EDITED_BYTES:,} bytes can be edited.", is_trouble=True)
            return None

        data = await self._app.push_screen_wait(FrameForm(_title_of(held), draft))
        return orders.Decide(held.number, how, data) if data else None

    # A live session.

    async def tell_the_client(self, row: CapturedExchange) -> None:
        pid = row.places[0].reader.header.pid if row.places else None
        tap = self.taps.of_process(pid)
        if tap is None or row.client is None:
            self._notify(
                "Select a row of a client that is connected through a tap.", is_trouble=True
            )
            return

        is_modern = row.era == "modern"
        offered = [draft for draft in drafts.DRAFTS if not (is_modern and draft.is_request)]
        entries = [Entry(draft.key, draft.title, draft.method) for draft in offered] + [_CUT, _END]

        index = await self._app.push_screen_wait(Menu("Send to this row's client", entries))
        if index is None:
            return

        session = row.client.conversation.session_id or _session_of(row)
        if entries[index] is _END:
            tap.order(orders.EndSession(session))
        elif entries[index] is _CUT:
            carrier = row if row.is_pending else self._stream_of(row)
            tap.order(orders.Cut(orders.Stream(session, carrier.id if carrier else "")))
        else:
            await self._send(tap, row, session, offered[index])

    async def _send(
        self, tap: RemoteTap, row: CapturedExchange, session: str | None, draft: drafts.Draft
    ) -> None:
        carrier = self._stream_of(row)
        opening = request_of(carrier) if carrier and row.era == "modern" else None
        if row.era == "modern" and opening is None and row.transport == "http":
            self._notify(
                "This client has no subscription open, so it cannot be told.", is_trouble=True
            )
            return

        data: bytes | None = draft.frame(dig(loads(opening.data), "id") if opening else None)
        if data and draft.needs_editing:
            data = await self._app.push_screen_wait(FrameForm(draft.title, data))
        if data:
            tap.order(orders.Send(orders.Stream(session, carrier.id if carrier else ""), data))

    def _stream_of(self, row: CapturedExchange) -> CapturedExchange | None:
        """Its client's newest GET stream or subscription that is still open."""
        for each in reversed(self._traffic.exchanges):
            if each.client is row.client and each.is_stream and each.is_pending:
                return each
        return None


def _query_for(row: CapturedExchange | None) -> str:
    root = (row.root or row) if row else None
    if root is None or not root.id:
        return ""

    is_a_tool = root.method == "tools/call" and root.target
    key, value = ("tool", root.target) if is_a_tool else ("method", root.method)
    return f'{key}:"{value}"' if " " in value else f"{key}:{value}"


def _session_of(row: CapturedExchange) -> str | None:
    request = request_of(row)
    return request.session if request and request.transport == "http" else None


def _title_of(held: orders.Held) -> str:
    what = "Request" if held.side == "requests" else "Response to"
    return visible(f"{what} {shorten(held.subject, _LONGEST_SUBJECT)}")


def _age_of(held: orders.Held) -> str:
    return f"held for {time.time() - held.since:.0f} s"
