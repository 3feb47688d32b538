"""Runs the checks on a transcript, so that live traffic and a capture get the same findings."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Literal

from inspector.checks import client, lifecycle, paging, rounds, server, waiting
from inspector.checks.finding import Doubt, Finding
from inspector.checks.state import (
    ConversationNotes,
    EndpointNotes,
    Seen,
    ServerNotes,
    notes_on,
)
from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry, Exchange
from inspector.traffic.events import Frame
from inspector.traffic.message import NO_MESSAGE
from inspector.traffic.spoiling import ByHand
from inspector.traffic.transcript import Transcript

Side = Literal["client", "server"]

# The side that each probe plays, by the `source` in the header of its capture.
SCRIPTED_SIDES: dict[str, Side] = {
    "refinspect probe": "client",
    "refinspect probe-client": "server",
}

# With these a frame has only been late.
_SAME_BYTES = (ByHand.RELEASED, ByHand.DELAYED, "delay")

# All that is found at such an ending is about something that did not come.
_EARLY_ENDINGS = (Ending.TIMED_OUT, Ending.EXIT, Ending.CUT, Ending.UNREACHABLE)


class Checker:
    """Judges the traffic with one server. Give it each entry of its transcript, in order.

    `scripted` is the side that a probe plays. That side breaks rules on purpose, so only the other
    side is judged.
    """

    def __init__(self, transcript: Transcript, scripted: Side | None = None) -> None:
        self.transcript = transcript
        self._scripted = scripted
        self._latest_time = 0.0
        self._endpoint = EndpointNotes(has_empty_events=scripted == "client")

    def check(self, entry: Entry) -> list[Finding]:
        frame = entry.frame
        if frame.time > self._latest_time:
            self._latest_time = frame.time
        seen = self._seen(entry)
        seen.notes.last_frame_at = frame.time

        if frame.injected and self._scripted is None:
            _note_intervention(seen)
        if frame.injected and frame.direction == "to-server" and not entry.message.data:
            return []

        if frame.direction == "to-client":
            return self._completed(seen, server.check_frame(seen))

        findings = self._completed(seen, client.check_frame(seen))
        if findings and any(map(_is_faulty_frame, findings)):
            notes_on(seen.exchange).has_client_fault = True
            seen.workload.last_faulty = seen.exchange
        return findings

    def finish(self) -> list[Finding]:
        """What only the end of the traffic shows."""
        findings = []
        servers_done: set[ServerFacts] = set()

        for conversation in self.transcript.conversations():
            seen = self._seen_at_the_end(conversation)
            findings += self._completed(seen, waiting.check_at_end(seen))
            findings += self._completed(seen, lifecycle.check_at_end(seen))

            if conversation.server not in servers_done:
                servers_done.add(conversation.server)
                findings += self._completed(seen, paging.check_at_end(seen))
                findings += self._completed(seen, rounds.check_at_end(seen))

        return findings + self._check_something_worked()

    def _check_something_worked(self) -> list[Finding]:
        if self._endpoint.has_had_result:
            return []

        exchanges = self.transcript.exchanges()
        tried = [each for each in exchanges if each.requests and not notes_on(each).is_spoiled]
        if not tried:
            return []

        first = tried[0]
        detail = f"no request got a result ({len(tried)} sent)"
        finding = Finding("nothing-worked", detail, about=first.requests[0])
        return self._completed(self._seen_at_the_end(first.conversation), [finding])

    def _seen(self, entry: Entry) -> Seen:
        conversation = entry.exchange.conversation
        facts = conversation.server
        if conversation.notes is None:
            conversation.notes = ConversationNotes()
        if facts.notes is None:
            facts.notes = ServerNotes()

        return Seen(
            entry=entry,
            frame=entry.frame,
            message=entry.message,
            exchange=entry.exchange,
            conversation=conversation,
            server=facts,
            transcript=self.transcript,
            notes=conversation.notes,
            server_notes=facts.notes,
            endpoint=self._endpoint,
        )

    def _seen_at_the_end(self, conversation: Conversation) -> Seen:
        """An empty frame stands for the end of the traffic."""
        frame = Frame(time=self._latest_time, exchange=0, direction="to-client", transport="")
        return self._seen(Entry(frame, NO_MESSAGE, Exchange(0, conversation, self._latest_time)))

    def _completed(self, seen: Seen, findings: Iterable[Finding]) -> list[Finding]:
        """Say where and when each finding is, and whether it is about a probe's own frames."""
        completed = list(findings)
        for finding in completed:
            exchange = seen.exchange
            finding.exchange = exchange.number
            if finding.about:
                finding.exchange = finding.about.exchange
                finding.revision = finding.about.revision
                exchange = self.transcript.exchange_numbered(finding.exchange) or exchange

            finding.time = seen.frame.time
            finding.revision = finding.revision or exchange.revision
            finding.case = exchange.case
            finding.is_stimulus = self._is_stimulus(finding) or _is_our_doing(finding, exchange)
            if seen.frame.ending in _EARLY_ENDINGS:
                finding.doubt = finding.doubt or Doubt.ABSENCE
        return completed

    def _is_stimulus(self, finding: Finding) -> bool:
        if self._scripted is None:
            return False
        if self._scripted == "server" and self._endpoint.has_spoiled_handshake:
            return True
        return finding.party in (self._scripted, "nobody")


class Checkers:
    """The checker and the transcript of each server in one capture.

    There is one server, unless a probe plays it. Then each trial of a case has a new one.
    """

    def __init__(self, scripted: Side | None = None, numbers: Iterator[int] | None = None) -> None:
        self._scripted = scripted
        self._numbers = numbers or itertools.count(1)
        self._by_trial: dict[tuple[str | None, int], Checker] = {}

    def for_case(self, case: str | None, trial: int = 0) -> Checker:
        key = (case, trial) if self._scripted == "server" else (None, 0)
        if key not in self._by_trial:
            self._by_trial[key] = Checker(Transcript(self._numbers), self._scripted)
        return self._by_trial[key]

    def finish_trial(self, case: str, trial: int) -> list[Finding]:
        """Empty unless the trial has had a server of its own."""
        checker = self._by_trial.pop((case, trial), None)
        return checker.finish() if checker else []

    def finish(self) -> list[Finding]:
        return [finding for checker in self._by_trial.values() for finding in checker.finish()]


def _note_intervention(seen: Seen) -> None:
    """The tap has held, changed or made up this frame."""
    is_news = bool(seen.message.data) and seen.frame.injected not in _SAME_BYTES
    if seen.frame.direction == "to-client":
        seen.server_notes.was_misquoted |= is_news
        return

    notes_on(seen.exchange).is_tampered = True
    is_an_opening = any(request.method == "initialize" for request in seen.exchange.requests)
    seen.notes.has_edited_handshake |= is_news and is_an_opening


def _is_our_doing(finding: Finding, exchange: Exchange) -> bool:
    """Whether it may be only the result of what the tap has done."""
    conversation = exchange.conversation
    if notes_on(exchange).is_tampered:
        return True
    if conversation.notes and conversation.notes.has_edited_handshake:
        return True

    was_misled = conversation.server.notes and conversation.server.notes.was_misquoted
    return bool(was_misled) and finding.error_class.rests_on_the_server


def _is_faulty_frame(finding: Finding) -> bool:
    """Whether the client's frame gives the server a reason to refuse it."""
    if finding.party != "client" or finding.rule.level == "advice":
        return False
    # A frame that names an ended session is well formed, and the response to it is prescribed.
    return finding.name != "session-not-restarted"
