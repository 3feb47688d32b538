"""Each row of the table of requirements names real classes, cases and clauses."""

import os
import re
import sys
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from inspector.cases import catalogue
from inspector.cases.named_tools import OWN_TOOLS
from inspector.cases.requirements import document
from inspector.cases.requirements.sights import unlocks
from inspector.cases.requirements.table import requirements
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.traffic.classes import ALL_CLASSES
from refserver.protocol import revisions
from tests.inspector.checks.test_every_class import named_by_the_rows
from tests.inspector.probe import test_derived
from tests.inspector.probe.bugs import CLIENT_BUGS, SERVER_BUGS
from tests.inspector.probe.test_clients import faulty, rows_for
from tests.inspector.probe.test_commands import FOR_THE_NAIVE
from tests.inspector.probe.test_scenarios import report_of
from tests.support import ROOT, listening

ROWS = requirements()
SERVER_CASES = {case.name: case for case in catalogue.server_cases()}
CLIENT_CASES = {case.name: case for case in catalogue.client_cases()}

CONTRARY = (sys.executable, "-ES", str(Path(__file__).with_name("contrary_server.py")))
CONTRARY_TOOLS = {kind: OWN_TOOLS[kind] for kind in ("echo", "crash", "unencodable", "ask")}

# For each case of one response that a row names: the faults that fail it, and where.
FAULTY_CLIENTS = {
    "result-type-unknown": ("modern", "stdio", "modern"),
    "revision-unknown": ("none", "stdio", "legacy"),
    "cursor-empty": ("modern,capable", "stdio", "modern"),
    "sse": ("json-only", "http", "legacy"),
    "fallback-32602": ("capable,picky-fallback", "stdio", "legacy"),
    "fallback-32600": ("capable,picky-fallback", "stdio", "legacy"),
    "fallback-32603": ("capable,picky-fallback", "stdio", "legacy"),
    "fallback-32000": ("capable,picky-fallback", "stdio", "legacy"),
}


def cases_of(row):
    known = SERVER_CASES if row.party == "server" else CLIENT_CASES
    return {glob: [name for name in known if fnmatchcase(name, glob)] for glob in row.cases}


def cases_named_for(party):
    of_party = [cases_of(row) for row in ROWS if row.party == party]
    return {name for by_glob in of_party for names in by_glob.values() for name in names}


def frames_for_the_contrary_server():
    names = cases_named_for("server") - {bug.case for bug in SERVER_BUGS}
    return [SERVER_CASES[name] for name in sorted(names) if not SERVER_CASES[name].is_scenario]


# The form of a row.


def test_names_are_unique_and_each_text_is_one_sentence():
    assert len({row.name for row in ROWS}) == len(ROWS)
    assert [row.name for row in ROWS if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", row.name)] == []
    assert [row.name for row in ROWS if not row.text.endswith(".") or ". " in row.text] == []


def test_each_row_is_covered_or_says_why_not():
    for row in ROWS:
        ways = [row.classes or row.cases, row.unseen]
        assert sum(map(bool, ways)) == 1, row.name

        # Coverage differs by party, and a run must be able to tell what it has tested.
        assert row.party != "both" or row.unseen, row.name
        assert row.party != "server" or row.unseen or row.seen_in or row.cases, row.name
        assert not row.seen_in or row.classes, row.name


def test_each_row_binds_in_the_revision_that_it_cites():
    for row in ROWS:
        assert {row.since, row.until} <= {None, *revisions.ALL}, row.name
        cited = row.clause.partition("/")[0]
        assert cited not in revisions.ALL or row.binds_in(cited), row.name


def test_each_sight_is_known_and_needed():
    named = {sight for row in ROWS for sight in (*row.seen_in, row.only_with) if sight}
    assert named == unlocks().keys()


def test_the_doc_is_current():
    assert document.markdown() in (ROOT / "docs/checks.md").read_text("utf-8")


# Clauses.


def anchors_in(page):
    """As GitHub and the specification's site make them from headings."""
    text = page.read_text("utf-8")
    headings = re.findall(r"(?m)^#+ (.+)", text)
    anchors = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
    return anchors | {anchor.strip("_") for anchor in anchors}


def test_each_clause_is_in_the_specification():
    folder = Path(os.environ.get("MCP_SCHEMA_DIR", "schema")).parent / "docs/specification"
    if not folder.is_dir():
        pytest.skip("set MCP_SCHEMA_DIR to the schema directory of a whole checkout")

    missing = []
    for clause in sorted({row.clause for row in ROWS}):
        page_name, _, anchor = clause.partition("#")
        if page_name.partition("/")[0] not in revisions.ALL:
            continue  # an extension, an RFC or JSON-RPC

        page = Path(folder, f"{page_name}.mdx")
        if not page.exists() or (anchor and anchor not in anchors_in(page)):
            missing.append(clause)
    assert missing == []


# Classes.


def test_each_class_exists_and_some_test_has_seen_it():
    seen = named_by_the_rows() | {bug.class_name for bug in (*SERVER_BUGS, *CLIENT_BUGS)}

    # tests/refserver sees each of these recorded, by the decoder that the checks use too.
    seen.update(name for case in catalogue.server_frames() for name in case.written.classes)

    # The classes of a sign-in are found outside the checks, and have tests of their own.
    for folder in ("client", "issuer"):
        for path in (ROOT / "tests/inspector" / folder).glob("test_*.py"):
            seen.update(re.findall(r'"([a-z0-9-]+)"', path.read_text("utf-8")))

    seen.update(
        re.findall(r'"([a-z-]+)"', Path(__file__).with_name("test_commands.py").read_text())
    )

    named = {name for row in ROWS for name in row.classes}
    assert named - ALL_CLASSES.keys() == set()
    assert named - seen == set()


def test_a_class_blames_the_party_of_its_row():
    for row in ROWS:
        assert {ALL_CLASSES[name].party for name in row.classes} <= {row.party, "nobody"}, row.name


# Cases.


def test_each_case_exists():
    unknown = [glob for row in ROWS for glob, names in cases_of(row).items() if not names]
    assert unknown == []


def test_each_case_has_a_peer_that_fails_it():
    with_a_fault = [glob for _, globs, _ in test_derived.FAULTS for glob in globs]
    of_servers = {bug.case for bug in SERVER_BUGS}
    of_servers.update(test_derived.matching(with_a_fault + test_derived.ONLY_ON_STDIO))
    of_servers.update(case.name for case in frames_for_the_contrary_server())
    assert cases_named_for("server") - of_servers == set()

    of_clients = {bug.case for bug in CLIENT_BUGS} | FAULTY_CLIENTS.keys()
    of_clients.update(case.name for case in FOR_THE_NAIVE)
    assert cases_named_for("client") - of_clients == set()


def mood_against(case):
    expected = case.responses
    if "response" in expected.also and not case.written.end_input:
        return "is-mute"
    if "result" in expected.also:
        return "refuses"
    return "serves" if expected.expect.startswith(("error", "tool-error")) else "refuses"


def transport_for(case):
    return "http" if "http" in case.transports else "stdio"


WAYS = sorted(
    {(mood_against(case), transport_for(case)) for case in frames_for_the_contrary_server()}
)


@pytest.mark.parametrize(("mood", "transport"), WAYS)
async def test_each_frame_fails_on_the_contrary_server(mood, transport, capture):
    frames = frames_for_the_contrary_server()
    cases = [
        case for case in frames if (mood_against(case), transport_for(case)) == (mood, transport)
    ]

    with ExitStack() as servers:
        target = Target(command=(*CONTRARY, mood))
        if transport == "http":
            server = servers.enter_context(listening(*CONTRARY, mood, "http"))
            target = Target(Url.parse(server.url))
        report = await report_of(target, cases, ("modern", "legacy"), 1, capture, CONTRARY_TOOLS)

    failed = {row["case"] for row in report["findings"] if row["verdict"] in ("fails", "warns")}
    assert failed == {case.name for case in cases}


@pytest.mark.parametrize("name", FAULTY_CLIENTS)
async def test_each_response_fails_a_faulty_client(name, capture):
    faults, transport, era = FAULTY_CLIENTS[name]
    *_, row = await rows_for(faulty(faults, transport), era, [CLIENT_CASES[name]], capture)

    assert row["verdict"] in ("fails", "warns")
    assert row["level"] == CLIENT_CASES[name].level
