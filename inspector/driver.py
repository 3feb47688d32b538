"""The driver of the inspector's own client. docs/driver.md describes the commands.

refinspect probe-client --commands -- python -m inspector.driver
"""

import json
import sys
from dataclasses import dataclass, field
from typing import Any

import trio

from inspector.client.api import McpClient
from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.client.target import Target
from inspector.oauth.options import Options
from inspector.system import raw_http
from inspector.system.failures import CallFailed, Unreachable
from inspector.system.url import Url
from inspector.values.lenient import dumps
from refserver.handlers.exceptions import leaves
from refserver.protocol import envelope
from refserver.protocol.messages import Json

# The probe decides how long a call may take.
_TIMEOUT_SECONDS = 60


@dataclass
class _Connection:
    client: McpClient
    # Its commands run in this nursery, so closing it cancels them.
    commands: trio.Nursery
    has_closed: trio.Event = field(default_factory=trio.Event)


def _write(**line: Any) -> None:
    sys.stdout.buffer.write(dumps(line) + b"\n")
    sys.stdout.buffer.flush()


async def _approve(words: str, url: str) -> str:
    """Stands in for the user. The issuer approves at once, and its redirect is pasted back."""
    page = Url.parse(url)
    async with raw_http.request(page, "GET", page.target, [("Host", page.authority)], b"") as reply:
        return {name.lower(): value for name, value in reply.headers}.get("location", "")


def _contact_for(command: Json) -> Contact:
    target = Target(command=tuple(command.get("command", ())))
    if "url" in command:
        target = Target(Url.parse(command["url"]))
    if command.get("sign_in"):
        target = target.signing_in(Options(prompt=_approve, opens_a_browser=False, is_saved=False))

    capabilities = {**command["capabilities"], "extensions": {envelope.TASKS: {}}}
    return Contact(target, None, capabilities)


class _Driver:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        # Both by the id of their command.
        self._connections: dict[int, _Connection] = {}
        self._scopes: dict[int, trio.CancelScope] = {}

    def start(self, command: Json) -> None:
        connection = self._connections.get(command.get("client", 0))
        is_of_the_client = connection is not None and command["do"] != "close"
        nursery = connection.commands if connection and is_of_the_client else self._nursery

        self._scopes[command["id"]] = trio.CancelScope()
        nursery.start_soon(self._run, command, connection)

    async def _run(self, command: Json, connection: _Connection | None) -> None:
        number = command["id"]
        outcome: Json | None = {"error": "it was cancelled"}
        try:
            with self._scopes[number]:
                outcome = await self._outcome_of(command, connection)
        except* (CallFailed, Unreachable) as raised:
            outcome = {"error": str(leaves(raised)[0])}
        finally:
            del self._scopes[number]
            if outcome:
                _write(id=number, **outcome)

    async def _outcome_of(self, command: Json, connection: _Connection | None) -> Json | None:
        """None if the command has written its outcome, and has then gone on."""
        if command["do"] == "connect":
            await self._connect(command)
            return None
        if command["do"] == "cancel":
            self._scopes.get(command["of"], trio.CancelScope()).cancel()
            return {"result": {}}
        if connection is None:
            return {"unsupported": True}

        client = connection.client
        match command:
            case {"do": "list", "what": what}:
                lists = {
                    "tools": client.list_tools,
                    "resources": client.list_resources,
                    "templates": client.list_resource_templates,
                    "prompts": client.list_prompts,
                }
                return {"result": await lists[what]()}

            case {"do": "call", "name": name, "arguments": arguments}:

                def report(params: Json) -> None:
                    _write(of=command["id"], progress=params.get("progress"))

                return {"result": await client.call_tool(name, arguments, on_progress=report)}

            case {"do": "read", "uri": uri}:
                return {"result": await client.read_resource(uri)}

            case {"do": "prompt", "name": name, "arguments": arguments}:
                return {"result": await client.get_prompt(name, arguments)}

            case {"do": "complete", "ref": ref, "argument": argument}:
                return {"result": await client.complete(ref, argument["name"], argument["value"])}

            case {"do": "subscribe", "uri": uri}:
                async with client.subscribe(uri) as updates:
                    _write(id=command["id"], result={})
                    async for updated in updates:
                        _write(of=command["id"], updated=updated)
                return None

            case {"do": "close", "client": number}:
                del self._connections[number]
                connection.commands.cancel_scope.cancel()
                await connection.has_closed.wait()
                return {"result": {}}
        return {"unsupported": True}

    async def _connect(self, command: Json) -> None:
        async def answer(question: Json) -> Json:
            _write(of=command["id"], asked=question.get("params"))
            await trio.sleep(command["answers"].get("seconds", 0))
            return dict(command["answers"][question["method"]])

        async with open_session(_contact_for(command), _TIMEOUT_SECONDS) as session:
            session.answer = answer
            session.restarts = True

            async with trio.open_nursery() as commands:
                connection = _Connection(McpClient(session), commands)
                self._connections[command["id"]] = connection
                commands.start_soon(session.subscriptions.open_stream)
                _write(id=command["id"], result={})
                await trio.sleep_forever()
        connection.has_closed.set()


async def _main() -> None:
    async with trio.open_nursery() as nursery:
        driver = _Driver(nursery)
        read_line = sys.stdin.buffer.readline
        while line := await trio.to_thread.run_sync(read_line):
            driver.start(json.loads(line))
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(_main)
