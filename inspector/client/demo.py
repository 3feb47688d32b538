"""A tour of the real server, over whichever transport, in both eras."""

import trio

from inspector.capture.model import CapturedExchange
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.sent import Sent
from inspector.client.target import Target
from inspector.wire.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.messages import Json

_ANSWER = {"action": "accept", "content": {"name": "Ada"}}
_TIMEOUT = 20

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
    "reply": "The client responds to the server's request. ↳ marks a later step of a call.",
    "tools/call sleep": "A slow call with progress, which the client cancels.",
    "notifications/cancelled": "The cancellation. On modern HTTP, the client disconnects instead.",
    "DELETE /mcp": "The client ends its session.",
}


def caption_of(exchange: CapturedExchange) -> str:
    keys = [*(note.name for note in exchange.notes), f"{exchange.method} {exchange.target}".strip()]
    return next((_CAPTIONS[key] for key in keys if key in _CAPTIONS), "")


async def tour(target: Target, pause: float = 0) -> None:
    async with open_link(target) as link:
        for revision in (revisions.LEGACY[0], revisions.MODERN[0]):
            await _Tour(Client(link, revision, {"elicitation": {}}), pause).run()


class _Tour:
    def __init__(self, client: Client, pause: float) -> None:
        self._client, self._pause = client, pause
        self._id = 0 if client.era == "legacy" else 100

    async def run(self) -> None:
        await self._client.handshake()
        await self._send(self._request("tools/list", {}))
        await self._send(self._call("echo", text="hello"))
        await self._elicitation()
        await self._cancellation()
        await self._send(self._call("crash"))
        rule_c = self._call("echo", text="rule C")
        rule_c["params"]["_meta"] = []
        await self._send(rule_c)
        await self._send(self._call("echo", **{"text": "rule A", "\udcff": 1}))
        await self._send(self._call("echo", text="rule B \udcff"))
        await self._client.end_session()

    async def _elicitation(self) -> None:
        sent = await self._send(self._call("ask"))
        if question := sent.first_question():
            await self._client.tell({"jsonrpc": "2.0", "id": question["id"], "result": _ANSWER})
            await sent.wait(lambda: sent.response_to(self._id), _TIMEOUT)
        else:
            state = sent.messages[-1]["result"]["requestState"]
            retry = self._call("ask")
            retry["params"] |= {"inputResponses": {"name": _ANSWER}, "requestState": state}
            await self._send(retry)

    async def _cancellation(self) -> None:
        call = self._call("sleep", seconds=60)
        call["params"].setdefault("_meta", {})["progressToken"] = f"nap-{self._id}"
        sent = await self._send(call)
        await trio.sleep(4 * self._pause)
        await self._client.cancel(sent, "the user lost patience")

    def _request(self, method: str, params: Json) -> Json:
        self._id += 1
        return self._client.build(method, params, self._id)

    def _call(self, tool: str, **arguments: object) -> Json:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    async def _send(self, message: Json) -> Sent:
        """Wait for the first message back, ignoring the progress of an earlier call."""
        await trio.sleep(self._pause)
        sent = await self._client.send(dumps(message))
        is_slow = "progressToken" in (message["params"].get("_meta") or ())
        await sent.wait(
            lambda: any(is_slow or "method" not in each or "id" in each for each in sent.messages),
            _TIMEOUT,
        )
        return sent
