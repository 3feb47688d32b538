"""A link over Streamable HTTP. Each frame has a connection of its own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.client.delivery import deliver_over_http
from inspector.client.flood import Flood
from inspector.client.link import Link, ending_of
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.oauth.bearer import Bearer
from inspector.oauth.sign_in import SignInFailed
from inspector.system import raw_http
from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut, HttpResponse
from inspector.system.http_retry import KEEP_THE_METHOD, Hop, send_until_served
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.requests import override
from refserver.protocol import headers, revisions
from refserver.protocol.messages import is_response

_MOST_REDIRECTS = 5
# A stream should end with its response. One that stays open is waited for this long.
_SECONDS_FOR_LAST_BYTES = 0.1


class _Outcome(NamedTuple):
    """How one HTTP request ended."""

    ending: Ending
    why: str = ""


class HttpLink(Link):
    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None
    ) -> None:
        super().__init__(target, nursery, recorder)
        assert target.url
        self._url = target.url
        # The endpoint's path. A redirect changes it for all later frames.
        self._endpoint = target.url.target
        # Whether the server has ever accepted a connection.
        self.has_connected = False

        # For each frame: the watch of its latest POST.
        self._watches = WeakKeyDictionary[Sent, HttpWatch]()

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing)
        await trio.lowlevel.checkpoint()
        self._nursery.start_soon(self._exchange, sent)
        return sent

    async def read_last_bytes(self) -> None:
        with trio.move_on_after(_SECONDS_FOR_LAST_BYTES):
            for sent in list(self._watches):
                if sent.responses and not sent.inbox.is_paused:
                    await sent.wait()

    def time_out(self, sent: Sent) -> None:
        watch = self._watches.get(sent)
        if watch:
            watch.time_out()

    async def _exchange(self, sent: Sent) -> None:
        outcome = _Outcome(Ending.HUNG_UP)
        try:
            with sent.scope:
                outcome = await self._request_until_served(sent, sent.outgoing)

                while outcome.ending in (Ending.COMPLETE, Ending.CUT) and self._can_resume(sent):
                    outcome = _Outcome(Ending.HUNG_UP)
                    await trio.sleep(sent.retry_seconds)
                    if sent.is_cancelled:
                        break
                    outcome = await self._request_until_served(sent, _resumption_of(sent))
        finally:
            # `why` is already set if the stream ended inside an event.
            if sent.why and outcome.ending == Ending.COMPLETE:
                sent.end(Ending.CUT, sent.why)
            else:
                sent.end(outcome.ending, outcome.why or sent.why)
        self.on_change(sent)

    def _can_resume(self, sent: Sent) -> bool:
        if not self.resumes or not sent.last_event_id or _has_any_response(sent):
            return False
        if sent.is_cancelled:
            return False

        return headers.combine(sent.outgoing.headers).get(headers.VERSION) not in revisions.MODERN

    async def _request_until_served(self, sent: Sent, outgoing: Outgoing) -> _Outcome:
        """Send a request, and repeat it after a redirect or a sign-in."""
        url = replace(self._url, target=outgoing.target or self._endpoint)

        bearer = None
        has_own_token = "authorization" in headers.combine(outgoing.headers)
        if self.target.sign_in and not has_own_token and not outgoing.is_anonymous:
            bearer = Bearer(self.target.sign_in, self._recorder, partial(self._signing_in, sent))
            # Ending a session is not worth a sign-in.
            bearer.may_sign_in = outgoing.method != "DELETE"

        try:
            return await send_until_served(
                partial(self._request, sent, outgoing, bearer),
                url,
                outgoing.headers,
                credentials=bearer,
                redirects=KEEP_THE_METHOD,
                most_redirects=_MOST_REDIRECTS,
            )
        except SignInFailed as failure:
            assert bearer and bearer.challenge
            sent.status = bearer.challenge.response.status
            sent.headers = bearer.challenge.response.headers
            return _Outcome(Ending.REFUSED, str(failure))

    async def _request(
        self, sent: Sent, outgoing: Outgoing, bearer: Bearer | None, hop: Hop
    ) -> _Outcome:
        url = self._url
        method = outgoing.method
        watch = HttpWatch(
            self._recorder,
            url.authority,
            method,
            hop.url.target,
            hop.headers,
            outgoing.body,
            is_tls=url.is_tls,
            is_own=outgoing.is_own,
            case=self.case,
        )
        watch.largest_body = self.target.limits.frame_bytes
        if outgoing is sent.outgoing and watch.request:
            self._watches[sent] = watch
            sent.note_entries([watch.request])

        outcome = _Outcome(Ending.HUNG_UP)
        has_body_to_deliver = False
        try:
            async with raw_http.request(
                url,
                method,
                hop.url.target,
                hop.headers,
                outgoing.body,
                half_close=outgoing.end_input,
                piece_size=outgoing.piece_size,
                pause=outgoing.pause,
            ) as response:
                response.most_inflated = self.target.limits.frame_bytes
                watch.head(response.status, response.headers)

                if await hop.is_final(response):
                    has_body_to_deliver = await self._read_response(response, sent, watch)
                elif hop.needs_sign_in and bearer and bearer.challenge:
                    watch.body(bearer.challenge.body)

                # Closing the connection may be cancelled, but the response has ended by now.
                outcome = _Outcome(Ending.COMPLETE)
        except (Cut, Unreachable, Flood) as failure:
            outcome = _Outcome(ending_of(failure), str(failure))
        finally:
            if outcome.ending in (Ending.COMPLETE, Ending.CUT):
                self.has_connected = True
            body = watch.end(outcome.ending)

        if has_body_to_deliver and body:
            with suppress(Flood):  # nothing more can come, and the link is marked
                self._deliver(sent, body)

        if hop.moved_to and not outgoing.target:
            self._endpoint = hop.moved_to.target
        return outcome

    @contextmanager
    def _signing_in(self, sent: Sent) -> Iterator[None]:
        self.signing_in += 1
        try:
            with sent.signing_in():
                yield
        finally:
            self.signing_in -= 1

    async def _read_response(self, response: HttpResponse, sent: Sent, watch: HttpWatch) -> bool:
        """Returns whether it has a body. That is recorded, and then delivered, with its ending."""
        is_resumption = sent.status is not None
        if not is_resumption:
            sent.status = response.status
            sent.headers = response.headers
            sent.touch()
            self.on_change(sent)
        elif response.status != 200:
            sent.last_event_id = None  # the stream cannot be resumed
            sent.resumption_status = response.status
            return False

        if response.media_type == headers.SSE:
            await self._read_events(response, sent, watch, is_resumption)
            return False

        size = 0
        while chunk := await _next_chunk(response, sent):
            watch.body(chunk)
            size += len(chunk)
            self.flood_guard.check_size(size)
        return size > 0

    async def _read_events(
        self, response: HttpResponse, sent: Sent, watch: HttpWatch, is_resumption: bool
    ) -> None:
        while chunk := await _next_chunk(response, sent):
            for event, entry in watch.events_in(chunk):
                if event.id:
                    sent.last_event_id = event.id
                    sent.inbox.changed.unpark_all()
                if event.retry_ms is not None:
                    sent.retry_seconds = event.retry_ms / 1000

                if entry and event.data.strip():
                    self._deliver(sent, entry)
                else:
                    self.flood_guard.count_unasked(len(event.raw))

            self.flood_guard.check_size(watch.parser.buffered)
            if is_resumption and _has_any_response(sent):
                return  # a resumed stream may stay open after the response

        if watch.parser.unfinished:
            sent.why = "the stream ended inside an event"

    def _deliver(self, sent: Sent, entry: Entry) -> None:
        self._pass_on(entry, was_awaited=deliver_over_http(sent, entry))


async def _next_chunk(response: HttpResponse, sent: Sent) -> bytes:
    await sent.inbox.wait_until_wanted()
    return await response.read_some()


def _has_any_response(sent: Sent) -> bool:
    return any(is_response(message) for message in sent.messages)


def _resumption_of(sent: Sent) -> Outgoing:
    changes = {"Last-Event-ID": sent.last_event_id, "Content-Length": None, "Content-Type": None}

    # The stream of `initialize` is resumed in the session that it has just opened.
    session_id = headers.combine(sent.headers).get(headers.SESSION)
    if session_id:
        changes["Mcp-Session-Id"] = session_id
    return Outgoing(b"", override(sent.outgoing.headers, changes), "GET")
