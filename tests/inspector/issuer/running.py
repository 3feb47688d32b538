"""An issuer, and a server that takes its tokens, in the test's own event loop."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.commands.targets import listen
from inspector.issuer.app import Issuer
from inspector.issuer.clients import Client
from inspector.issuer.grants import parse_faults
from refserver.events.capture import Capture
from tests.support import http_target


@asynccontextmanager
async def protected(directory, *faults, approves=True, **options):
    async with trio.open_nursery() as nursery:
        server, recorder = await listen(0), TrafficRecorder(Capture("test", directory / "issuer"))
        issuer = Issuer(
            server.address,
            recorder,
            [Client("app"), Client("robot", "s3 cret")],
            (),
            parse_faults(faults),
            approves,
            **options,
        )
        nursery.start_soon(server.run, issuer)
        async with http_target(
            issuer=server.address, scope=("mcp",), capture=directory / "server"
        ) as target:
            yield SimpleNamespace(issuer=server.address, target=target, resource=target.url.text)
        nursery.cancel_scope.cancel()
    recorder.capture.close()
