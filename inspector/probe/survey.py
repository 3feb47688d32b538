"""What a probe learns of a server before the cases: its eras, its lists and its tools."""

from collections.abc import Callable
from typing import Any

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases import named_tools
from inspector.checks import tools
from inspector.client import eras
from inspector.client.client import Client, HandshakeFailed
from inspector.client.diagnosis import diagnose, report_slow_start
from inspector.client.links import open_link
from inspector.client.stdio_link import StdioLink
from inspector.probe import listing
from inspector.probe.extensions import read_extensions
from inspector.probe.ledger import Ledger
from inspector.probe.setup import Setup
from inspector.scenario.as_client import Tools
from inspector.scenario.offers import Offers
from inspector.system.failures import Unreachable
from inspector.traffic.extensions import SHOWS_APPS
from inspector.traffic.labels import label_of
from inspector.values.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

# Two processes of one server are ready within this time of each other.
_START_SKEW_SECONDS = 1
_LIST_SECONDS = 10


class Survey:
    def __init__(
        self,
        setup: Setup,
        recorder: TrafficRecorder,
        ledger: Ledger,
        open_links: trio.Semaphore,
        tell: Callable[[str], None],
    ) -> None:
        self._setup = setup
        self._recorder = recorder
        self._ledger = ledger
        self._open_links = open_links
        self._tell = tell

        # The newest revision that the server supports in each of its eras.
        self.eras: dict[Era, str] = {}
        # The tools that may be called in each era, and all that it lists.
        self.tools: dict[Era, Tools] = {}
        self.listed_tools: dict[Era, dict[str, Json]] = {}
        self.uris: list[str] = []
        self.offers: dict[Era, Offers] = {}
        # The names of the extensions that it declares in each era.
        self.extensions: dict[Era, set[str]] = {}
        self.server_info: Any = None
        # The eras in which the list of tools has more than one page.
        self.eras_with_pages: set[Era] = set()
        # Whether cases may use one legacy session on stdio, one after the other.
        self.may_share_sessions = False

    def task_support(self, era: Era, kind: str) -> str:
        """Whether a named tool may run as a task of 2025-11-25: forbidden, optional or required."""
        name, _ = self.tools[era][kind]
        tool = self.listed_tools[era].get(name)
        return str(dig(tool, "execution", "taskSupport") or "forbidden")

    async def find_eras(self, wanted: tuple[Era, ...]) -> None:
        """Raises `Unreachable`, with a diagnosis, if the server supports none of them."""
        setup = self._setup
        complaints: dict[Era, str] = {}
        openings = {era: trio.CancelScope() for era in wanted}

        # Some servers list a tool that asks only to a client that can answer.
        may_ask = "ask" in setup.tools or setup.uses_fixtures
        declared: Json = {"elicitation": {}} if may_ask else {}
        declared["extensions"] = SHOWS_APPS

        async def try_era(era: Era) -> None:
            is_last_resort = era == wanted[-1]
            async with self._open_links, open_link(setup.target, self._recorder) as link:
                client = Client(link, revisions.NEWEST[era], declared)
                link.resumes = True
                link.case = label_of(listing.NAME, era)

                with openings[era]:
                    failure = await self._shake_hands(client, tells=is_last_resort)
                    if failure is None:
                        self.eras[era] = client.revision
                    elif is_last_resort or eras.supported_revisions(failure):
                        complaints[era] = await diagnose(link, failure, setup.start_timeout)

                if openings[era].cancelled_caught:
                    method = "initialize" if era == "legacy" else "server/discover"
                    self._tell(eras.note_on_silence(method, self._patience))
                if era in self.eras:
                    self._limit_other_openings(list(openings.values()))
                    await self._look_around(client)

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)

        if not self.eras:
            raise Unreachable(complaints.get(wanted[0]) or complaints[wanted[-1]])
        self.eras = {era: self.eras[era] for era in wanted if era in self.eras}

        if setup.uses_fixtures and not any(self._fixtures_in(era) for era in self.eras):
            raise Unreachable("--conformance-tools: the server lists none of the suite's tools")

    def _limit_other_openings(self, openings: list[trio.CancelScope]) -> None:
        """The server is up. A legacy one may ignore the other era's first request for ever."""
        if not self._setup.is_serial:
            for scope in openings:
                scope.deadline = trio.current_time() + self._patience + _START_SKEW_SECONDS

    @property
    def _patience(self) -> float:
        return max(self._setup.timeout, eras.DISCOVER_SECONDS)

    async def _shake_hands(self, client: Client, *, tells: bool) -> HandshakeFailed | None:
        def tell(text: str) -> None:
            if tells and not self.eras:
                self._tell(text)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(report_slow_start, client.link, tell)
            failure = await eras.shake_hands(client, self._setup.start_timeout)
            nursery.cancel_scope.cancel()
        return failure

    async def _look_around(self, client: Client) -> None:
        setup = self._setup
        era = client.era
        timeout = max(setup.timeout, _LIST_SECONDS)

        self.server_info = self.server_info or client.conversation.server.info
        lists = await listing.read_lists(client, self._ledger, timeout)
        await read_extensions(client, lists, timeout)
        extensions = client.declared("extensions")
        self.extensions[era] = set(extensions) if isinstance(extensions, dict) else set()

        if "tools/list" in client.paged_lists:
            self.eras_with_pages.add(era)
        self.listed_tools[era] = dict(client.conversation.server.tools)
        self.uris += [str(each.get("uri")) for each in lists.get("resources/list", ())]

        for kind, (name, _) in setup.tools.items():
            # A misspelt name is the user's mistake, and must not be blamed on the server.
            if "tools/list" in lists and name not in self.listed_tools[era]:
                raise Unreachable(f"--{kind}-tool: the server lists no tool {name!r}")

        fixtures = self._fixtures_in(era) if setup.uses_fixtures else {}
        self.tools[era] = named_tools.with_any({**fixtures, **setup.tools}, setup.calls)

        if "tools/list" in lists:
            self._check_calls(era)
        capabilities = client.declared()
        self.offers[era] = Offers(
            era=era,
            capabilities=capabilities if isinstance(capabilities, dict) else {},
            lists=lists,
            calls=named_tools.safe_calls(self.tools[era], setup.calls),
            mirrored=dict(client.conversation.server.mirrored),
        )

        if era == "legacy" and isinstance(client.link, StdioLink):
            self.may_share_sessions = await self._serves_a_repeated_id(client)
        await client.end_session()

    def _check_calls(self, era: Era) -> None:
        """A mistake in `--call` must not be blamed on the server."""
        for name, arguments in self._setup.calls:
            tool = self.listed_tools[era].get(name)
            if tool is None:
                raise Unreachable(f"--call: the server lists no tool {name!r}")

            misfit = tools.misfit(tool.get("inputSchema"), arguments, "arguments")
            if misfit:
                raise Unreachable(f"--call {name}: {misfit}")

    def _fixtures_in(self, era: Era) -> Tools:
        return named_tools.fixtures_among(self.listed_tools[era], era)

    async def _serves_a_repeated_id(self, client: Client) -> bool:
        """Cases use the same ids, so they can share a session only if the server allows that."""
        client.link.case = label_of("id-used-again", "legacy")
        for _ in range(2):
            sent = await client.send(client.build("ping", {}, 1))
            await sent.wait_for_response(1, self._setup.timeout)
            if dig(sent.response_to(1), "result") is None:
                await client.cancel(sent)
                return False
        return True
