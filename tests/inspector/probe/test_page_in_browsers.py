"""The page as a reader uses it, in Chromium and in Firefox."""

import json
import re

import pytest

from inspector.probe import saved
from inspector.probe.page import render
from inspector.probe.result import VERDICTS
from tests.inspector.probe.running import BROKEN, only, run_probe
from tests.support import ROOT, run_cli
from tests.tabs import chromium_tab, firefox_tab

REVISIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}
CLAUSE = "MUST, https://modelcontextprotocol.io/specification/2025-11-25/basic/index#responses"
LONG_NAME = "io.github.a-large-organisation/an-mcp-server-with-a-very-long-name"
HOSTILE = '"\'></dialog></script><img src=x onerror="document.title=1"> #%,\\\u202e\u00e9'

A_CELL_IS_OPEN = "document.querySelector('dialog[open]') !== null"
THE_PLAIN_PAGE = "!document.querySelector('dialog[open]') && location.hash === ''"
FOCUS_IS_IN_THE_CELL = "document.activeElement.closest('dialog[open]') !== null"


@pytest.fixture(scope="module", params=[chromium_tab, firefox_tab], ids=["chromium", "firefox"])
def shared_tab(request):
    with request.param() as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    shared_tab.resize(1100, 700)
    return shared_tab


@pytest.fixture
def publish(tmp_path):
    """Writes the page of some reports, always to the same file, and returns its URL."""

    def write_page(*reports):
        page = render.page_of([saved.read(json.dumps(each)) for each in reports])
        (tmp_path / "page.html").write_text(page, encoding="utf-8")
        return (tmp_path / "page.html").as_uri()

    return write_page


def row(case, verdict="passes", era="legacy", **more):
    where = {"revision": REVISIONS[era], "transport": "stdio"}
    return {"name": f"{case}@{era}", "case": case, "verdict": verdict, **where, **more}


def report(*rows, name="acme", version="1.0", era="legacy", **more):
    peer = {"name": name, "version": version}
    return {
        "target": "serve",
        "peer": peer,
        "eras": {era: REVISIONS[era]},
        "findings": rows,
        **more,
    }


ZERO_FAILS = row("id-zero", "fails", why="the id came back as null", clause=CLAUSE)


# The address of a cell.


def test_a_cells_address_opens_it_and_back_closes_it(tab, publish):
    url = publish(report(row("lists"), ZERO_FAILS))
    tab.open(url)
    tab.click("#matrix a.fails")
    tab.wait_until(A_CELL_IS_OPEN)
    address = tab.evaluate("location.href")
    assert address == f"{url}#acme/stdio/id-zero@legacy,1.0"

    tab.evaluate("history.back()")
    tab.wait_until(THE_PLAIN_PAGE)
    tab.evaluate("history.forward()")
    tab.wait_until(A_CELL_IS_OPEN)

    # Someone else follows the link.
    tab.open(address)
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["✗ fails id-zero@legacy"]
    assert tab.evaluate(FOCUS_IS_IN_THE_CELL)

    tab.evaluate("history.back()")
    tab.wait_until(THE_PLAIN_PAGE)
    assert tab.evaluate("location.href") == url


def test_an_address_outlasts_new_cases_columns_and_versions(tab, publish):
    other = report(row("id-zero"), name="other")
    newer = report(row("lists"), row("id-zero", "warns"), version="2.0")
    fragment = "#acme/stdio/id-zero@legacy,1.0"

    tab.open(publish(other, newer, report(row("lists"), ZERO_FAILS)) + fragment)
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["✗ fails id-zero@legacy"]

    tab.open(publish(other, newer) + fragment)
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["! warns id-zero@legacy"]
    assert tab.texts("#missing") == []

    tab.open(publish(other) + fragment)
    tab.wait_until("!document.getElementById('missing').hidden")
    assert tab.texts("dialog") == []


def test_closing_a_linked_cell_leads_to_its_place_in_a_folded_family(tab, publish):
    url = publish(report(row("lists"), row("id-zero")))
    tab.open(f"{url}#acme/stdio/id-zero@legacy,1.0")
    tab.wait_until(A_CELL_IS_OPEN)

    tab.click("dialog[open] .close")
    tab.wait_until(THE_PLAIN_PAGE)
    assert tab.texts(".case") == ["id-zero@legacy ✓"]


def test_a_cell_opens_where_a_viewer_forbids_scripts(tab, publish, tmp_path):
    url = publish(report(ZERO_FAILS))
    page = tmp_path / "page.html"
    page.write_bytes(re.sub(rb"script-src '.*?';", b"", page.read_bytes()))

    tab.open(url)
    assert tab.evaluate("document.documentElement.className") == ""
    tab.click("#matrix a.fails")
    tab.wait_until("location.hash")
    assert tab.texts("dialog h3") == ["✗ fails id-zero@legacy"]

    tab.click("dialog .close")
    tab.wait_until("location.hash === '#cases'")
    assert tab.texts("dialog") == []


# Frames.


def test_a_scenario_that_passes_shows_its_frames_beside_one_that_fails(tab, publish):
    case = "cancellation/running-call"
    good = report(row(case, proof=["→ call", "→ cancel"]), name="good")
    bad = report(row(case, "fails", proof=["→ call", "→ cancel", "← late result"]), name="bad")
    tab.open(publish(good, bad))

    tab.click("#matrix a.fails")
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog pre") == ["→ call → cancel ← late result", "→ call → cancel"]

    tab.click("dialog[open] .elsewhere a")
    tab.wait_until("location.hash.startsWith('#good/')")
    assert tab.texts("dialog pre") == ["→ call → cancel"]

    tab.evaluate("history.back()")
    tab.wait_until(THE_PLAIN_PAGE)


# Why a run was not green.


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"status": 1, "reasons": ["3 cases got 429."]}, ["status 1.", "3 cases got 429."]),
        ({"stale": ["id-zero@legacy"]}, ["baseline is stale", "id-zero@legacy", "exits 1"]),
        ({"interrupted": True}, ["was interrupted"]),
    ],
)
def test_a_run_that_was_not_green_says_why(outcome, expected, tab, publish):
    tab.open(publish(report(row("id-zero"), **outcome), report(row("id-zero"), status=0)))

    red, green = tab.texts(".cards section")
    assert [words for words in expected if words not in red] == []
    assert "No failure" not in red
    assert "No failure and no warning, in 1 case." in green


def test_a_run_that_tested_nothing_says_why(tab, publish):
    tab.open(publish(report(row("id-zero", "skipped", skipped="no session could be opened"))))
    assert tab.texts(".cards section") == [
        "acme 1.0 stdio No case was tested. 1 skipped 1: no session could be opened"
    ]


# Comparing.


def test_two_eras_share_their_lines_and_the_filter_leaves_those_that_differ(tab, publish):
    legacy = report(row("lists"), row("legacy/only"), row("id-zero"))
    modern_rows = [row("lists", era="modern"), row("id-zero", "differs", era="modern")]
    tab.open(publish(legacy, report(*modern_rows, era="modern")))

    assert tab.texts("#matrix th[scope=col]") == [
        "acme 1.0 stdio, legacy",
        "acme 1.0 stdio, modern",
    ]
    tab.click("#only-varying")
    assert tab.texts(".case") == ["id-zero ✓ ≠"]
    assert len(tab.texts(".family")) == 1


def test_two_versions_with_a_long_name_are_told_apart_on_a_phone(tab, publish):
    both = [row("both/fail", "fails"), row("both/pass")]
    mended = row("lists/stray-output", "warns")
    old = report(*both, ZERO_FAILS, mended, name=LONG_NAME, version="1.10.0-rc.1")
    new = report(*both, row("id-zero"), name=LONG_NAME, version="1.10.0-rc.2")
    tab.resize(360, 700)
    tab.open(publish(old, new))

    assert tab.texts("#matrix th[scope=col]") == [
        "io.github.a-large-organi…er-with-a-very-long-name 1.10.0-rc.1 stdio",
        "io.github.a-large-organi…er-with-a-very-long-name 1.10.0-rc.2 stdio",
    ]
    assert LONG_NAME in tab.texts("main")[0]
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360

    tab.click("#only-varying")
    assert tab.texts(".case") == ["id-zero@legacy ✗ ✓", "lists/stray-output@legacy !"]
    tab.click("#only-varying")
    tab.click("#only-faults")
    assert tab.texts(".case th") == ["both/fail@legacy", "id-zero@legacy", mended["name"]]


@pytest.mark.parametrize(
    ("first", "second", "details"),
    [
        ({"eras": {"legacy": "2025-06-18"}}, {}, ["2025-06-18", "2025-11-25"]),
        ({"target": "serve -a"}, {"target": "serve -b"}, ["serve -a", "serve -b"]),
        ({"date": "2026-08-01"}, {"date": "2026-08-02"}, ["2026-08-01", "2026-08-02"]),
        ({}, {}, ["report 1", "report 2"]),
    ],
)
def test_two_runs_of_one_version_are_told_apart(first, second, details, tab, publish):
    tab.open(publish(report(row("id-zero"), **first), report(ZERO_FAILS, **second)))
    assert tab.texts("#matrix th[scope=col]") == [f"acme 1.0 stdio, {each}" for each in details]

    tab.click("#matrix a.fails")
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["✗ fails id-zero@legacy"]


# Causes and the key.


def test_every_cause_is_shown_with_its_cases_and_each_sign_has_a_key(tab, publish):
    rows = [row("slow/once", "unconfirmed", why="it did not recur", cause=12)]
    for cause in range(1, 12):
        verdict = "fails" if cause <= 9 else "warns"
        for case in (f"first/{cause}", f"second/{cause}"):
            rows.append(row(case, verdict, why=f"bug {cause}", cause=cause))
    tab.open(publish(report(*rows)))

    causes = tab.texts(".cause")
    assert len(causes) == 12
    assert causes[8] == "✗ fails, 2 cases: bug 9 first/9@legacy second/9@legacy"
    assert causes[11] == "? unconfirmed: it did not recur slow/once@legacy"

    key = dict(badge.split() for badge in tab.texts("#key .badge"))
    assert " ".join(key.values()) == "fails known warns differs unconfirmed passes skipped"
    assert set(key.values()) >= set(VERDICTS)

    tab.click(".cause a[href*='second/9']")
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["✗ fails second/9@legacy"]


# The keyboard.


def test_focus_stays_in_an_open_cell_and_returns_when_it_closes(tab, publish):
    tab.open(publish(report(ZERO_FAILS), report(row("id-zero"), name="other")))
    tab.evaluate("document.querySelector('#matrix a.fails').focus()")
    tab.press("Enter")
    tab.wait_until(A_CELL_IS_OPEN)

    visited = []
    for keys in [["Tab"]] * 3 + [["Shift", "Tab"]] * 3:
        tab.press(*keys)
        assert tab.evaluate(FOCUS_IS_IN_THE_CELL)
        visited.append(tab.evaluate("document.activeElement.innerText")[:5])
    assert visited == ["https", "other", "Close", "other", "https", "Close"]

    tab.press("Escape")
    tab.wait_until(THE_PLAIN_PAGE)
    assert tab.evaluate("document.activeElement.matches('#matrix a.fails')")


# Outside text, and real reports.


def test_outside_text_stays_text_in_an_address_a_heading_and_a_reason(tab, publish):
    failing = row(HOSTILE, "fails", why=HOSTILE, proof=[HOSTILE], transport=HOSTILE)
    rows = [failing, row("id-zero", "skipped", skipped=HOSTILE)]
    texts = {"name": HOSTILE, "version": HOSTILE, "reasons": [HOSTILE], "stale": [HOSTILE]}
    tab.open(publish(report(*rows, **texts)))

    tab.click(".cause a")
    tab.wait_until(A_CELL_IS_OPEN)
    tab.open(tab.evaluate("location.href"))
    tab.wait_until(A_CELL_IS_OPEN)

    assert tab.texts("dialog pre") == [HOSTILE.replace("\u202e", "\\u202e")]
    assert tab.evaluate("[document.images.length, document.scripts.length]") == [0, 1]
    assert tab.evaluate("document.title").startswith("MCP probe")


def test_a_report_of_an_older_release_opens(tab, tmp_path):
    page = tmp_path / "page.html"
    run_cli("refinspect", "report", ROOT / "tests/samples/report-1.1.json", "-o", page)
    tab.open(page.as_uri())

    tab.click(".cause.fails a")
    tab.wait_until(A_CELL_IS_OPEN)
    assert tab.texts("dialog h3") == ["✗ fails json-whitespace@legacy"]


def test_a_probe_with_a_stale_baseline_writes_a_page_that_says_so(tab, tmp_path):
    page = tmp_path / "page.html"
    baseline = tmp_path / "baseline.txt"
    baseline.write_text("id-zero@legacy\n")

    options = ["--baseline", baseline, "--fail-on", "stale", "--era", "legacy", "-o", page]
    assert run_probe(*only("id-zero"), *options, "--", *BROKEN, "none").returncode == 1

    tab.open(page.as_uri())
    [causes] = tab.texts(".cards section")
    assert "The baseline is stale" in causes
    assert "id-zero@legacy" in causes
    assert "No failure" not in causes
