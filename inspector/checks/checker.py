"""Runs the checks on frames, so that live traffic and a saved capture get the same findings."""

from collections.abc import Iterable, Iterator
from typing import Literal
from weakref import WeakKeyDictionary

from inspector.checks import client, lifecycle, paging, rounds, server, waiting
from inspector.checks.finding import Finding
from inspector.checks.state import ConversationNotes, EndpointNotes, Seen, ServerNotes
from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.events import OTHER_HTTP, Frame
from inspector.traffic.transcript import Exchange, Transcript

Side = Literal["client", "server"]

# The side that each probe plays, by the `source` in the header of its capture.
SCRIPTED_SIDES: dict[str, Side] = {
    "refinspect probe": "client",
    "refinspect probe-client": "server",
}


class Checker:
    """Feed it the frames of one capture, in order.

    `scripted` is the side that a probe plays. That side breaks rules on purpose, so only the other
    side is judged.
    """

    def __init__(self, scripted: Side | None = None) -> None:
        self._scripted = scripted
        # A scripted server is a new one in each case. Otherwise there is one, under the key None.
        self._servers: dict[str | None, _OneServer] = {}

    def feed(self, frame: Frame) -> list[Finding]:
        if frame.transport == OTHER_HTTP:
            return []

        key = frame.case if self._scripted == "server" else None
        if key not in self._servers:
            self._servers[key] = _OneServer(self._scripted)
        return self._servers[key].feed(frame)

    def excuse(self, exchange_number: int) -> None:
        """The server has recorded that this exchange gets no response."""
        for exchange in self._exchanges_numbered(exchange_number):
            for request in exchange.requests:
                request.is_excused = True

    def is_response_owed(self, exchange_number: int) -> bool:
        """Whether silence in this exchange would be the server's fault."""
        for exchange in self._exchanges_numbered(exchange_number):
            return any(request.is_owed_a_response for request in exchange.requests)
        return False

    def finish(self) -> list[Finding]:
        """What only the end of the traffic shows."""
        findings = []
        for one_server in self._servers.values():
            findings += one_server.finish()
        return findings

    def _exchanges_numbered(self, number: int) -> Iterator[Exchange]:
        for one_server in self._servers.values():
            exchange = one_server.transcript.exchange_numbered(number)
            if exchange:
                yield exchange


class _OneServer:
    """The transcript of the traffic with one server, and the notes on it."""

    def __init__(self, scripted: Side | None) -> None:
        self.transcript = Transcript()
        self._scripted = scripted
        self._latest_time = 0.0

        # The notes on a conversation or a server go when the transcript forgets it.
        self._endpoint = EndpointNotes()
        self._conversation_notes = WeakKeyDictionary[Conversation, ConversationNotes]()
        self._server_notes = WeakKeyDictionary[ServerFacts, ServerNotes]()

    def feed(self, frame: Frame) -> list[Finding]:
        self._latest_time = max(self._latest_time, frame.time)
        seen = self._seen(frame, self.transcript.exchange_of(frame))
        seen.notes.last_frame_at = frame.time

        if frame.direction == "to-client":
            return self._completed(seen, server.check_frame(seen))

        findings = self._completed(seen, client.check_frame(seen))
        if any(_is_faulty_frame(finding) for finding in findings):
            seen.exchange.has_client_fault = True
            seen.workload.last_faulty = seen.exchange
        return findings

    def finish(self) -> list[Finding]:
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
        exchanges = self.transcript.exchanges()
        tried = [exchange for exchange in exchanges if exchange.requests]
        tried = [exchange for exchange in tried if not exchange.is_spoiled]
        if not tried or self._endpoint.has_had_result:
            return []

        first = tried[0]
        detail = f"no request got a result ({len(tried)} sent)"
        finding = Finding("nothing-worked", detail, about=first.requests[0])
        return self._completed(self._seen_at_the_end(first.conversation), [finding])

    def _seen(self, frame: Frame, exchange: Exchange) -> Seen:
        conversation = exchange.conversation
        notes = self._conversation_notes.get(conversation)
        if notes is None:
            notes = self._conversation_notes[conversation] = ConversationNotes()

        server_notes = self._server_notes.get(conversation.server)
        if server_notes is None:
            server_notes = self._server_notes[conversation.server] = ServerNotes()

        return Seen(
            frame=frame,
            transcript=self.transcript,
            exchange=exchange,
            conversation=conversation,
            server=conversation.server,
            notes=notes,
            server_notes=server_notes,
            endpoint=self._endpoint,
        )

    def _seen_at_the_end(self, conversation: Conversation) -> Seen:
        """An empty frame stands for the end of the traffic."""
        frame = Frame(time=self._latest_time, exchange=0, direction="to-client", transport="")
        return self._seen(frame, Exchange(0, conversation, self._latest_time))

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
            finding.is_stimulus = self._is_stimulus(finding)
        return completed

    def _is_stimulus(self, finding: Finding) -> bool:
        if self._scripted is None:
            return False
        if self._scripted == "server" and self._endpoint.has_spoiled_handshake:
            return True
        return finding.party in (self._scripted, "nobody")


def _is_faulty_frame(finding: Finding) -> bool:
    """Whether the client's frame gives the server a reason to refuse it."""
    if finding.party != "client" or finding.rule.level == "advice":
        return False
    # A frame that names an ended session is well formed, and the response to it is prescribed.
    return finding.name != "session-not-restarted"
