"""A link over the deprecated HTTP+SSE transport: one stream from the server, and a POST each."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakSet

import trio

from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.client.delivery import SharedStream
from inspector.client.flood import Flood
from inspector.client.link import Link, ending_of
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.oauth.bearer import Bearer
from inspector.oauth.sign_in import SignInFailed
from inspector.system import raw_http
from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut, HttpResponse
from inspector.system.http_retry import Hop, send_until_served
from inspector.system.url import Url
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.requests import override
from inspector.traffic.sse import SseEvent
from refserver.protocol import headers
from refserver.protocol.headers import Headers
from refserver.protocol.text import quote

# Frames keep their order, unless a server takes longer than this to accept one.
_SECONDS_TO_ACCEPT = 1


class _Unusable(Exception):
    """What the server offers is of no use, so the link hangs up."""


class SseLink(Link):
    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None
    ) -> None:
        super().__init__(target, nursery, recorder)
        assert target.sse_url
        self._stream = SharedStream()
        self._in_use: WeakSet[Sent] = WeakSet()
        self._posting = trio.StrictFIFOLock()

        # Where the server has said to post.
        self._endpoint: Url | None = None
        self._has_endpoint = trio.Event()
        self._ending = Ending.EXIT
        nursery.start_soon(self._hold_stream, target.sse_url)

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing, self._stream.inbox)
        self._in_use.add(sent)

        self._nursery.start_soon(self._post_in_turn, sent)
        await trio.lowlevel.checkpoint()
        return sent

    async def _post_in_turn(self, sent: Sent) -> None:
        is_accepted = trio.Event()
        async with self._posting:
            await self._has_endpoint.wait()
            self._nursery.start_soon(self._post, sent, is_accepted)
            with trio.move_on_after(_SECONDS_TO_ACCEPT):
                await is_accepted.wait()

    async def _post(self, sent: Sent, is_accepted: trio.Event) -> None:
        body = sent.outgoing.body
        more = [("Content-Type", headers.JSON), ("Content-Length", str(len(body)))]

        async def read(response: HttpResponse, watch: HttpWatch) -> None:
            if response.status >= 300:
                sent.status = response.status
                sent.end(Ending.COMPLETE, "the POST was refused")

        try:
            if self._endpoint is None or self.exit:
                sent.end(self._ending, self.exit or "")
                return

            await self._request(self._endpoint, "POST", more, sent, read)
        except SignInFailed as failure:
            sent.end(Ending.REFUSED, str(failure))
        except (Cut, Unreachable) as error:
            sent.end(Ending.CUT, str(error))
        finally:
            is_accepted.set()

    async def _hold_stream(self, url: Url) -> None:
        async def read(response: HttpResponse, watch: HttpWatch) -> None:
            if response.status != 200 or response.media_type != headers.SSE:
                raise _Unusable(f"its GET got HTTP {response.status}, and no event stream")
            await self._read_events(url, response, watch)

        why = "the server has ended its stream"
        try:
            await self._request(url, "GET", [("Accept", headers.SSE)], None, read)
        except SignInFailed as failure:
            self._ending = Ending.REFUSED
            why = str(failure)
        except (Cut, Unreachable, Flood, _Unusable) as error:
            why = str(error)

        self.exit = why
        self._has_endpoint.set()
        for sent in list(self._in_use):
            sent.end(self._ending, why)
        self.is_over.set()

    async def _read_events(self, url: Url, response: HttpResponse, watch: HttpWatch) -> None:
        while chunk := await response.read_some():
            for event, entry in watch.events_in(chunk):
                self._take(url, event, entry)
            self.flood_guard.check_size(watch.parser.buffered)

    def _take(self, url: Url, event: SseEvent, entry: Entry | None) -> None:
        if event.name == "message" and entry:
            self._pass_on(entry, was_awaited=self._stream.deliver(entry))
        elif event.name == "endpoint" and self._endpoint is None:
            named = event.data.decode(errors="replace").strip()
            self._endpoint = url.follow(named)
            if self._endpoint is None:
                raise _Unusable(f"it asks for posts to {quote(named)}, which is on another origin")
            self._has_endpoint.set()
        else:
            self.flood_guard.count_unasked(len(event.raw))

    async def _request(
        self,
        url: Url,
        method: str,
        more: Headers,
        sent: Sent | None,
        read: Callable[[HttpResponse, HttpWatch], Awaitable[None]],
    ) -> None:
        """Send a request, and send it again after a sign-in. `read` gets the final response."""
        outgoing = sent.outgoing if sent else Outgoing(b"")
        body = outgoing.body

        async def send(hop: Hop) -> None:
            watch = HttpWatch(
                self._recorder,
                url.authority,
                method,
                url.target,
                hop.headers,
                body,
                is_own=outgoing.is_own,
            )
            if sent and watch.request:
                self._stream.note_sent(sent, [watch.request])

            ending = Ending.HUNG_UP
            try:
                async with raw_http.request(url, method, url.target, hop.headers, body) as response:
                    watch.head(response.status, response.headers)
                    if await hop.is_final(response):
                        await read(response, watch)
                    ending = Ending.COMPLETE
            except (Cut, Unreachable, Flood) as failure:
                ending = ending_of(failure)
                raise
            finally:
                watch.end(ending)

        head = override([("Host", url.authority), *more], dict(self.target.headers))
        sign_in = self.target.sign_in
        bearer = Bearer(sign_in, self._recorder, self._signing_in) if sign_in else None
        await send_until_served(send, url, head, credentials=bearer)

    @contextmanager
    def _signing_in(self) -> Iterator[None]:
        self.signing_in += 1
        try:
            with ExitStack() as stack:
                for sent in list(self._in_use):
                    stack.enter_context(sent.signing_in())
                yield
        finally:
            self.signing_in -= 1
