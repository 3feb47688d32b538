"""`--format html` and `refinspect report`."""

import codecs
import json

import pytest

from tests.browser import chromium, new_page
from tests.inspector.probe.running import BROKEN, only, probe, run_probe
from tests.support import ROOT, forked, run_cli

RELEASED_REPORT = ROOT / "tests/samples/report-1.1.json"
OUR_SCRIPT = ROOT / "inspector/probe/page/page.js"
HOSTILE = '</pre></title><img src=//evil.example onerror="document.title=1"><script>\u202e\x1b'
CASES = only("json-whitespace", "id-zero", "concurrency/ping-during-call")


def hostile_copy(report):
    """Every text that a server could choose, and those that only a forged report could."""
    copy = json.loads(json.dumps(report))
    copy.update(target=HOSTILE, command=HOSTILE, peer={"name": HOSTILE, "version": "1"})

    for row in copy["findings"]:
        for key in ("why", "came", "frames", "stderr", "again", "remedy", "about", "revision"):
            row[key] = HOSTILE
        row.update(proof=[HOSTILE], clause="MUST, javascript:alert(1)")
    copy["findings"][0].update(name=HOSTILE, case=f"{HOSTILE}/x", verdict="fails")
    return copy


def test_the_page_in_a_browser(tmp_path):
    _, good = probe(*CASES, "--era", "legacy", "--", *forked("refserver", "stdio"))
    _, bad = probe(*CASES, "--era", "legacy", "--", *BROKEN, "dies-of-space")

    files = []
    for number, report in enumerate([good, bad, hostile_copy(bad)]):
        files.append(tmp_path / f"{number}.json")
        files[-1].write_text(json.dumps(report))
    run_cli("refinspect", "report", *files, RELEASED_REPORT, "-o", tmp_path / "page.html")

    with chromium() as browser:
        page = new_page(browser, viewport={"width": 360, "height": 700}, color_scheme="dark")
        loaded = []
        page.on("request", lambda request: loaded.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())

        assert loaded == [page.url]
        assert page.locator("img, a[href^=javascript]").count() == 0
        assert page.locator("script").all_text_contents() == [OUR_SCRIPT.read_text()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 23, 27)"

        columns = page.locator("#matrix thead th").all_text_contents()
        assert columns[1].startswith("mcp-refserver")
        assert columns[3].startswith("</pre></title><img")

        # A family with no failure is folded until it is asked for.
        passing = page.locator("tr.case", has_text="concurrency/ping-during-call@legacy")
        assert not passing.is_visible()
        page.locator("tr.family", has_text="concurrency").locator("input").check()
        assert passing.is_visible()

        page.locator("tr.case", has_text="json-whitespace@legacy").locator("a.fails").first.click()
        opened = page.locator("dialog[open]")
        assert '"jsonrpc"' in opened.inner_text()
        assert "refinspect probe --only json-whitespace --era legacy" in opened.inner_text()
        assert opened.locator("a[rel]").get_attribute("href").startswith("https://")

        page.keyboard.press("Escape")
        assert opened.count() == 0


def test_a_probe_writes_the_page_itself():
    done = run_probe(*CASES, "--format", "html", "--era", "legacy", "--", *BROKEN, "dies-of-space")
    assert done.returncode == 1
    assert done.stdout.startswith(b"<!DOCTYPE html>")
    assert b'class="cause fails"' in done.stdout


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("page.html", [], "<!DOCTYPE html>"),
        ("PAGE.HTML", [], "<!DOCTYPE html>"),
        ("result.json", [], "{"),
        ("result.xml", [], "<testsuite"),
        ("result.md", [], "#"),
        # A text report starts with the command of the server.
        ("result.txt", [], BROKEN[0]),
        ("page.html", ["--format", "text"], BROKEN[0]),
        ("page.html", ["--json"], "{"),
    ],
)
def test_the_format_follows_the_suffix_unless_one_is_named(name, options, start, tmp_path):
    output = tmp_path / name
    run_probe(*only("id-zero"), *options, "-o", output, "--era", "legacy", "--", *BROKEN, "none")
    assert output.read_text().startswith(start)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_of_the_release_opens_as_a_shell_may_have_saved_it(encoding, tmp_path):
    (tmp_path / "saved").write_bytes(codecs.encode(RELEASED_REPORT.read_text(), encoding))

    page = run_cli("refinspect", "report", tmp_path / "saved").stdout.decode()
    rows = json.loads(RELEASED_REPORT.read_text())["findings"]
    assert page.count("<dialog id=") == len(rows)
    assert 'class="cause fails"' in page


@pytest.mark.parametrize(
    ("content", "message"),
    [("", b"not JSON"), ('{"exchanges": 1, "findings": []}', b"not the JSON report of a probe")],
)
def test_another_file_is_refused_by_name(content, message, tmp_path):
    (tmp_path / "other.json").write_text(content)
    done = run_cli("refinspect", "report", tmp_path / "other.json")
    assert done.returncode == 2
    assert b"other.json" in done.stderr and message in done.stderr
