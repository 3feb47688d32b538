"""Finding a server's eras, and giving each case a clean session."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import trio

from inspector.capture.observer import Observer
from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import Link, StdioLink, Target, hold_link, open_link
from inspector.client.raw_http import Unreachable
from inspector.probe.catalogue import Case, Tools
from inspector.probe.observe import observe, prepare
from inspector.probe.verdict import Finding, judge
from inspector.wire.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

NO_SESSION = "no session could be opened"

_START_SECONDS = 20
# A case runs alone unless it takes longer than this; then the next starts beside it.
_STAGGER = 0.1
_START_SKEW = 1
_MOST_AT_ONCE = {"stdio": 24, "http": 48}


@dataclass
class Probe:
    target: Target
    tools: Tools
    timeout: float = 2.0
    observer: Observer | None = None
    is_serial: bool = False
    # The newest revision that the server speaks in each of its eras.
    eras: dict[Era, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._starting = trio.CapacityLimiter(os.cpu_count() or 1)
        self._idle: list[Link] = []
        # Why no further case can run, once that is so.
        self._stopped = ""
        self._links = trio.Semaphore(1 if self.is_serial else 1000)

    async def find_eras(self, wanted: tuple[Era, ...] = ("modern", "legacy")) -> None:
        """Raises `Unreachable` if the server speaks none of them."""
        complaints: dict[Era, str] = {}

        async def try_era(era: Era) -> None:
            async with self._links, open_link(self.target, self.observer) as link:
                client = Client(link, (revisions.MODERN if era == "modern" else revisions.LEGACY)[0])
                try:
                    await client.handshake(_START_SECONDS)
                    await self._check_tools(client)
                    await client.end_session()
                except HandshakeFailed as error:
                    said = link.stderr_tail.strip().split(b"\n")[-1] if isinstance(link, StdioLink) else b""
                    complaints[era] = f"{error}" + (f"; stderr: {said.decode(errors='replace')}" if said else "")
                else:
                    self.eras[era] = client.revision
                    # A legacy server may meet the other era's opening with silence.
                    if not self.is_serial:
                        nursery.cancel_scope.deadline = trio.current_time() + self.timeout + _START_SKEW

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)
        if not self.eras:
            raise Unreachable(f"{self.target} does not speak MCP: {complaints[wanted[-1]]}")
        self.eras = {era: self.eras[era] for era in wanted if era in self.eras}

    async def _check_tools(self, client: Client) -> None:
        """A misspelt tool must not count against the server."""
        result: Any = dig((await client.call("tools/list", timeout=self.timeout))[0], "result") if self.tools else None
        if isinstance(tools := dig(result, "tools"), list) and "nextCursor" not in result:
            for kind, (name, _) in self.tools.items():
                if name not in [dig(tool, "name") for tool in tools]:
                    raise Unreachable(f"--{kind}-tool: the server lists no tool {name!r}")

    def plan(self, cases: list[Case]) -> list[tuple[Case, str]]:
        planned = []
        for case in cases:
            if self.target.transport in case.transports:
                applying = [found for era, newest in self.eras.items() if (found := case.revision_for(era, newest))]
                # A legacy session on stdio costs a process, so a case that names no era runs in one.
                is_once = self.target.transport == "stdio" and not case.eras and not case.revisions
                planned += [(case, revision) for revision in (applying[:1] if is_once else applying)]
        return planned

    async def run(self, planned: list[tuple[Case, str]], on_finding: Callable[[Finding], None]) -> list[Finding]:
        findings: dict[int, Finding] = {}
        room = trio.Semaphore(_MOST_AT_ONCE[self.target.transport])

        async def run_one(index: int, done: trio.Event) -> None:
            findings[index] = await self._run_case(*planned[index], processes)
            on_finding(findings[index])
            room.release()
            done.set()

        async with trio.open_nursery() as processes:
            async with trio.open_nursery() as nursery:
                for index in sorted(range(len(planned)), key=lambda index: -planned[index][0].patience):
                    await room.acquire()
                    nursery.start_soon(run_one, index, done := trio.Event())
                    with trio.move_on_after(_STAGGER):
                        await done.wait()
            for link in self._idle:
                link.released.set()
        return [findings[index] for index in range(len(planned))]

    async def _run_case(self, case: Case, revision: str, processes: trio.Nursery) -> Finding:
        def skipped(why: str) -> Finding:
            return Finding(case, revision, self.target.transport, "skipped", why)

        if missing := [kind for kind in case.needs if kind not in self.tools]:
            return skipped(f"needs --{missing[0]}-tool")
        if self._stopped:
            return skipped(self._stopped)
        try:
            client = await self._clean_client(case, revision, processes)
        except (HandshakeFailed, Unreachable) as error:
            return skipped(f"{NO_SESSION}: {error}")
        if client.revision != revision:
            client.link.released.set()
            return skipped(f"the server does not speak {revision}")
        seen = await observe(case, client, self.tools, self.timeout)
        with suppress(Unreachable):
            await client.end_session()
        finding = judge(case, revision, self.target.transport, seen)
        if seen.symptom == "flood" or (seen.symptom == "exit" and self.target.url):
            self._stopped = "the server floods" if seen.symptom == "flood" else "the server is gone"
        # A modern server keeps no state, so its process can serve another case unless an answer may still come.
        is_settled = finding.verdict == "passes" or (bool(seen.responses) and not seen.symptom)
        if not self.is_serial and client.era == "modern" and is_settled and seen.is_unchanged and not case.first:
            self._idle.append(client.link)
        else:
            client.link.released.set()
        return finding

    async def _clean_client(self, case: Case, revision: str, processes: trio.Nursery) -> Client:
        if revision in revisions.MODERN and self._idle:
            return Client(self._idle.pop(), revision, case.capabilities)
        async with self._starting:
            link = await hold_link(processes, self.target, self.observer, self._links)
            client = Client(link, revision, case.capabilities)
            try:
                if isinstance(link, StdioLink) and client.era == "modern":
                    await client.handshake(_START_SECONDS)  # so that its start is not taken for silence
                await prepare(case, client, _START_SECONDS if isinstance(link, StdioLink) else self.timeout)
            except HandshakeFailed:
                link.released.set()
                raise
        return client
