import base64
import json
import os
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from inspector.capture.follow import read_whole
from inspector.capture.reader import Place
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.target import Target
from inspector.masking.masker import Masker
from inspector.reports.export import FORMATS, export
from inspector.system.url import Url
from inspector.traffic.events import Frame
from tests.inspector.capture.test_captures import HOSTILE, SAMPLE
from tests.inspector.commands.running import refinspect
from tests.support import (
    LEGACY,
    MODERN,
    answer_of,
    call,
    client_on,
    events_in,
    forked,
    http_process,
    need,
    start_call,
)


@pytest.fixture
async def hostile(tmp_path):
    """A server, and its capture of requests that try to be more than text."""
    with http_process("--capture", tmp_path / "c") as server:
        async with open_link(Target(Url.parse(server.url))) as link:
            await (client := Client(link, LEGACY)).handshake()
            headers = {
                "X-Odd": "'$(touch hacked)' `x` \xff \x1b[2J",
                "X-Empty": "",
                "Authorization": "Bearer sesame",
            }
            for request in [
                client.build("tools/call", {"name": HOSTILE}, 1),
                client.build(HOSTILE, {}, 2),
                client.build(
                    "tools/call", {"name": "echo", "arguments": {"text": HOSTILE + "\udcff"}}, 3
                ),
                b"-@\x00\xff%s\n" + HOSTILE.encode(),
            ]:
                await (await client.send(request, headers)).wait()
        yield server


def exported(capture, kind, *options):
    done = refinspect("export", capture, "--format", kind, *options)
    assert done.returncode == 0 and b"sesame" not in done.stdout and b"\x1b" not in done.stdout
    return done.stdout.decode()


@pytest.fixture
def curl():
    need(shutil.which("curl"), "needs curl")


async def test_the_curl_script_sends_the_same_bytes_and_runs_nothing(curl, hostile, tmp_path):
    (tmp_path / "run.sh").write_text(exported(tmp_path / "c", "curl"))
    before = len(events_in(tmp_path / "c", "frame"))
    subprocess.run(
        ["sh", "run.sh"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
        env={**os.environ, "no_proxy": "*"},
    )
    frames = [
        (
            each.get("text"),
            each.get("base64"),
            each.get("status"),
            [pair for pair in each.get("headers", []) if pair[0].startswith("X-")],
        )
        for each in events_in(tmp_path / "c", "frame")
    ]
    assert frames[:before] == frames[before:] and not (tmp_path / "hacked").exists()


async def test_in_markdown_outside_text_is_only_ever_code(hostile, tmp_path):
    blocks = MarkdownIt().parse(text := exported(tmp_path / "c", "markdown"))
    tokens = [token for block in blocks for token in block.children or [block]]
    assert {
        token.type for token in tokens if "hacked" in token.content or "<b>" in token.content
    } == {
        "fence",
        "code_inline",
    }
    assert all(part in text for part in ("response-unencodable", "rfc8259", "Traceback", r"\xff"))


async def test_har_keeps_the_bytes(hostile, tmp_path):
    log = json.loads(exported(tmp_path / "c", "har"))["log"]
    last = log["entries"][-1]
    assert (log["version"], last["request"]["url"], last["response"]["status"]) == (
        "1.2",
        hostile.url,
        400,
    )
    assert (
        base64.b64decode(last["request"]["postData"]["text"])
        == b"-@\x00\xff%s\n" + HOSTILE.encode()
    )


@pytest.mark.parametrize("kind", ["markdown", "curl", "har", "capture"])
async def test_redaction_follows_a_value_wherever_it_recurs(kind, tmp_path):
    async with client_on("modern-http", MODERN, capture=tmp_path / "c") as client:
        await call(client, "echo", text='hunter"2é')
        await answer_of(
            await start_call(
                client, "meta", meta={"Text": {"deep": ["swordfish"]}, "kept": "visible"}
            )
        )
    text = exported(tmp_path / "c", kind, "--redact", "text")
    assert "hunter" not in text and "swordfish" not in text and "visible" in text


def test_an_export_never_overwrites_its_input(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "c")
    os.link(tmp_path / "c", tmp_path / "same")
    done = refinspect("export", tmp_path / "c", "-o", tmp_path / "same")
    assert (done.returncode, (tmp_path / "c").read_bytes()) == (2, SAMPLE.read_bytes())


@pytest.mark.parametrize(
    "echoed", [r"pa\/ss w\u00F6rd\u003c", r"pa/ss w\\u00f6rd<", "pa%2Fss%20w%C3%B6rd%3C"]
)
def test_redaction_knows_each_way_to_escape_a_value(echoed):
    texts = [
        '{"password":"pa/ss wörd<"}',
        f'"{echoed}"',
        r'{"text":"{\"password\":\"inner\"}"}',
        "a=1&password=form",
    ]
    group = [
        Frame(time=0, exchange=1, direction="to-server", transport="stdio", text=text)
        for text in texts
    ]
    masker = Masker().learn_events(group)
    for frame in group:
        masker.event(frame)
    assert [frame.text for frame in group][1:] == [
        '"[masked]"',
        r'{"text":"{\"password\":\"[masked]\"}"}',
        "a=1&password=[masked]",
    ]


def test_redaction_follows_each_of_many_values(tmp_path):
    """With a pattern for each value, this many would take minutes."""
    lines = [{"kind": "header", "version": 1}]
    for number in range(5_000):
        common = {"kind": "frame", "time": 1, "exchange": number, "transport": "stdio"}
        lines.append({**common, "direction": "to-server", "text": f'{{"token":"hunter{number}x"}}'})
        lines.append(
            {**common, "direction": "to-client", "text": f'"kept,hunter{number // 2}x,hunterx"'}
        )
    (tmp_path / "c").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (tmp_path / "out").write_text(exported(tmp_path / "c", "capture", "--redact", "token"))
    texts = {event["text"] for event in events_in(tmp_path / "out", "frame")}
    assert texts == {'{"token":"[masked]"}', '"kept,[masked],hunterx"'}


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_holds_one_exchange_at_a_time(kind, monkeypatch):
    exchanges = read_whole(SAMPLE)[0].exchanges
    real_load = Place.load
    loaded = []
    held_counts = []

    def load(place):
        # The list, the loop and the call each have a reference. Any other is the export's.
        held_counts.append(sum(sys.getrefcount(event) > 3 for event in loaded))
        loaded.append(real_load(place))
        return loaded[-1]

    monkeypatch.setattr(Place, "load", load)
    for _ in export(exchanges, kind):
        pass
    assert 0 < max(held_counts) < 30 < len(loaded)


def test_a_report_of_stderr_alone_names_its_server_and_has_no_empty_part(tmp_path):
    # It fails as it exits, when no call is running.
    script = "import subprocess, sys; subprocess.run(sys.argv[1:]); raise RuntimeError('late')"
    server = [sys.executable, "-c", script, *forked("refserver", "stdio", "--no-capture")]
    refinspect("list", "--capture", tmp_path / "c", "--", *server)
    done = refinspect("export", tmp_path / "c", "--format", "markdown", "--filter", "is:reported")

    report = done.stdout.decode()
    assert "- Server: `mcp-refserver" in report and "RuntimeError" in report
    assert "The frames" not in report and "```text\n\n" not in report
