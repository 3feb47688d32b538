"""A tour of the real server, over whichever transport, in both eras."""

import trio

from inspector.capture.model import CapturedExchange
from inspector.client import answering
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.sent import Sent
from inspector.client.target import Target
from inspector.values.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.messages import Json

_ANSWER = {"action": "accept", "content": {"name": "Ada"}}
_TIMEOUT = 20
# The modern era's ids start after this one, so that the two eras share none.
_MODERN_ID_BASE = 100
_PAUSES_BEFORE_CANCELLING = 4

CLOSING = "The demo has ended. ↑ shows each step, b calls tools, c sends any bytes."

# By class, or else by method and target.
_CAPTIONS = {
    "handler-exception": "The tool raised. The client sees only -32603; the traceback is below.",
    "meta-not-object": "Rule C: _meta must be an object. The detail names the fault and clause.",
    "key-not-utf8": "Rule A: a key that is not UTF-8 is a parse error. ▶ marks the byte.",
    "response-unencodable": "Rule B: a response that cannot be encoded fails only its request.",
    "initialize": "The legacy era opens with a handshake, and then keeps a session.",
    "notifications/initialized": "A notification has no response. This one ends the handshake.",
    "server/discover": "The modern era has no handshake: each request's _meta has the version.",
    "tools/list": "The server's tools. Press enter to read any frame whole.",
    "tools/call echo": "A plain call. The detail says why its era was chosen.",
    "tools/call ask": "The tool asks the user. Press d, then e, to compare the two eras.",
    "response": "The client responds to the server's request. ↳ marks a later step of a call.",
    "tools/call sleep": "A slow call with progress, which the client cancels.",
    "notifications/cancelled": "The cancellation. On modern HTTP, the client disconnects instead.",
    "DELETE /mcp": "The client ends its session.",
}


def caption_of(exchange: CapturedExchange) -> str:
    keys = [note.name for note in exchange.notes]
    keys.append(f"{exchange.method} {exchange.target}".strip())

    for key in keys:
        if key in _CAPTIONS:
            return _CAPTIONS[key]
    return ""


async def tour(target: Target, pause: float = 0) -> None:
    """`pause` is the seconds between steps, for someone who watches."""
    async with open_link(target) as link:
        for revision in (revisions.LEGACY[0], revisions.MODERN[0]):
            client = Client(link, revision, {"elicitation": {}})
            await _Tour(client, pause).run()


class _Tour:
    """The steps of the tour, in one era."""

    def __init__(self, client: Client, pause: float) -> None:
        self._client = client
        self._pause = pause
        self._last_id = 0 if client.era == "legacy" else _MODERN_ID_BASE

    async def run(self) -> None:
        await self._client.handshake()
        await self._send(self._request("tools/list", {}))
        await self._send(self._call("echo", text="hello"))

        await self._show_elicitation()
        await self._show_cancellation()
        await self._show_errors()
        await self._client.end_session()

    async def _show_elicitation(self) -> None:
        sent = await self._send(self._call("ask"))

        question = sent.first_question()
        if question:
            # A legacy server sends a request of its own, and the call stays open.
            await self._client.tell(answering.result_response(question, _ANSWER))
            await sent.wait(lambda: sent.response_to(self._last_id), _TIMEOUT)
        else:
            # A modern server ends the call, and the client repeats it with the answer.
            result = sent.messages[-1]["result"]
            answers = answering.answers_to(result, lambda question: _ANSWER)
            retry = self._call("ask")
            retry["params"] = answering.next_round(retry["params"], result, answers)
            await self._send(retry)

    async def _show_cancellation(self) -> None:
        call = self._call("sleep", seconds=60)
        meta = call["params"].setdefault("_meta", {})
        meta["progressToken"] = f"nap-{self._last_id}"
        sent = await self._send(call)

        await trio.sleep(_PAUSES_BEFORE_CANCELLING * self._pause)
        await self._client.cancel(sent, "the user lost patience")

    async def _show_errors(self) -> None:
        await self._send(self._call("crash"))

        meta_not_object = self._call("echo", text="rule C")
        meta_not_object["params"]["_meta"] = []
        await self._send(meta_not_object)

        # The surrogate is sent as the byte 0xFF, which is not UTF-8.
        key_not_utf8 = self._call("echo", **{"text": "rule A", "\udcff": 1})
        await self._send(key_not_utf8)

        response_unencodable = self._call("echo", text="rule B \udcff")
        await self._send(response_unencodable)

    def _request(self, method: str, params: Json) -> Json:
        self._last_id += 1
        return self._client.build(method, params, self._last_id)

    def _call(self, tool: str, **arguments: object) -> Json:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    async def _send(self, request: Json) -> Sent:
        """Wait for the first message back, ignoring the progress of an earlier call."""
        await trio.sleep(self._pause)
        sent = await self._client.send(dumps(request))

        meta = request["params"].get("_meta") or {}
        expects_progress = "progressToken" in meta

        def is_awaited(message: Json) -> bool:
            is_notification = "method" in message and "id" not in message
            return expects_progress or not is_notification

        await sent.wait(lambda: any(is_awaited(message) for message in sent.messages), _TIMEOUT)
        return sent
