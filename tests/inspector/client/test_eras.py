"""Which era the client takes, from what `server/discover` gets."""

import threading

import pytest

from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.client.target import Target
from inspector.system.failures import Unreachable
from inspector.system.url import Url
from tests.inspector.outside import Handler, error, report_of, result, serving
from tests.support import LEGACY, MODERN, TIMEOUT

DISCOVERED = {
    "resultType": "complete",
    "supportedVersions": [MODERN],
    "capabilities": {},
    "ttlMs": 0,
    "cacheScope": "public",
}


def discovering(seconds):
    class Slow(Handler):
        def take(self, message):
            if message["method"] != "server/discover":
                super().take(message)
                return

            threading.Event().wait(seconds)
            self.respond(200, result(message["id"], **DISCOVERED))

    return Slow


def refusing(code, supported):
    class Refuses(Handler):
        def take(self, message):
            if message["method"] != "server/discover":
                super().take(message)
                return

            refusal = error(message["id"], code, "no")
            refusal["error"]["data"] = {"supported": supported, "requested": MODERN}
            self.respond(400, refusal)

    return Refuses


async def revision_of(server, told=None):
    contact = Contact(
        Target(Url.parse(server.url)), tell=[].append if told is None else told.append
    )
    async with open_session(contact, TIMEOUT) as session:
        return session.client.revision


async def test_a_slow_discovery_gives_the_modern_era():
    with serving(discovering(3)) as server:
        assert await revision_of(server) == MODERN


def test_the_probe_keeps_an_era_that_is_slower_than_its_timeout():
    with serving(discovering(3)) as server:
        _, report = report_of("probe", "--url", server.url, "--timeout", 1, "--only", "lists")

    assert set(report["eras"]) == {"modern", "legacy"}


async def test_a_fallback_after_silence_is_told(monkeypatch):
    monkeypatch.setattr("inspector.client.eras.DISCOVER_SECONDS", 0.05)
    has_ended = threading.Event()
    told = []

    class Ignores(Handler):
        def take(self, message):
            if message["method"] != "server/discover":
                super().take(message)
                return

            has_ended.wait(TIMEOUT)

    with serving(Ignores) as server:
        assert await revision_of(server, told) == LEGACY
        has_ended.set()
    assert "only the legacy era is used" in told[-1]


@pytest.mark.parametrize(
    ("code", "named"),
    [(-32020, "2099-01-01"), (-32021, "2099-01-01"), (-32022, "2099-01-01"), (-32020, LEGACY)],
)
async def test_initialize_does_not_follow_a_modern_error(code, named):
    stops = pytest.RaisesGroup(Unreachable, flatten_subgroups=True, allow_unwrapped=True)
    with serving(refusing(code, [named])) as server, stops:
        await revision_of(server)

    assert [message["method"] for _, message in server.received] == ["server/discover"]


@pytest.mark.parametrize(("code", "supported"), [(-32022, [LEGACY]), (-32602, [])])
async def test_initialize_follows_any_other_error_and_one_that_names_it(code, supported):
    with serving(refusing(code, supported)) as server:
        assert await revision_of(server) == LEGACY
