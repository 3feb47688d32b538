"""Whatever is made for other people holds no secret, wherever in the traffic that has travelled."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest
import trio
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inspector.capture.reader import CaptureReader
from inspector.capture.recorder import TrafficRecorder
from inspector.client.config.file import Config
from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.session import open_session
from inspector.masking.masker import Masker
from inspector.reports.export import FORMATS
from inspector.system.failures import CallFailed
from refserver.events.capture import Capture
from tests.inspector import outside
from tests.inspector.ui.driving import drive
from tests.support import events_in, forked, http_process, need, run_cli

APP = ("--app", "tests.inspector.masking.leaky_server:server")
LEAKY = forked("refserver", "stdio", "--no-capture", *APP)

# Each secret has this twice, so that a leak shows however the rest is escaped or cut.
TELLTALE = "zqxj"
PLACES = ("argument", "answer", "token", "variable", "url")
ODD_TEXT = st.text("\"'\\ä😀@/:%&= a1", max_size=4)


def refinspect(*arguments, **options):
    done = run_cli("refinspect", *arguments, **options)
    assert done.returncode in (0, 1), done.stderr
    return (done.stdout + done.stderr).decode()


def secrets_with(middle):
    secrets = {place: f"{TELLTALE}{place[0]}{middle}{TELLTALE}" for place in PLACES}
    return secrets | {"url": secrets["url"].replace(" ", "")}


def config_in(folder, secrets):
    variables = {
        "PGPASSWORD": secrets["variable"],
        "DATABASE_URL": f"postgresql://ann:{secrets['url']}@db/shop",
        "TO_ISSUE": secrets["token"],
    }
    entry = {"command": LEAKY[0], "args": LEAKY[1:], "env": variables}
    (folder / "claude_desktop_config.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    return folder / "claude_desktop_config.json"


def record(capture, config, secrets, era):
    async def answer(question):
        return {"action": "accept", "content": {"password": secrets["answer"]}}

    async def use():
        recorder = TrafficRecorder(Capture("refinspect call", capture))
        contact = Contact(Config(config).target("a"), recorder, CAPABILITIES, era)
        async with open_session(contact, 20) as session:
            session.answer = answer
            await session.listed("tools/list")
            await session.ask_for_logs("info")

            arguments = {"sign_in": {"user": "ann", "password": secrets["argument"]}}
            for tool in ("sign_in", "ask_twice", "new_token", "connect", "refuse"):
                with suppress(CallFailed):
                    params = {"name": tool, "arguments": arguments.get(tool, {})}
                    await session.request("tools/call", params)
        recorder.capture.close()

    trio.run(use)
    return capture


def leaks_in(text):
    decoded = [text]
    for word in re.findall(r"[\w+/-]{12,}", text, re.ASCII):
        for start in range(4):
            whole = word[start:][: (len(word) - start) // 4 * 4]
            decoded.append(base64.urlsafe_b64decode(whole).decode("latin-1"))
    return [found for each in decoded for found in re.findall(f".{{0,60}}{TELLTALE}.{{0,9}}", each)]


def copied_from(capture):
    """What `y` and `Y` copy from each row."""
    copied = []

    async def script(user):
        await user.sees("tools/call")
        for exchange in list(user.overview.traffic.exchanges):
            user.overview.selected = exchange
            for kind in ("markdown", "curl"):
                await user.overview.action_copy(kind).wait()
                copied.append(user.app.clipboard)

    drive(script, file=CaptureReader(capture))
    return "\n".join(copied)


def shared_from(folder, secrets, era):
    config = config_in(folder, secrets)
    target = ("--config", config)
    first = record(folder / "first", config, secrets, era)
    second = record(folder / "second", config, {**secrets, "answer": f"{TELLTALE}2"}, era)

    steps = [
        {"request": "tools/call", "as": "it", "params": {"name": name, "arguments": arguments}}
        for name, arguments in [
            ("sign_in", {"user": "ann", "password": secrets["argument"]}),
            *((name, {}) for name in ("new_token", "connect", "refuse")),
        ]
    ]
    never = {"expect": "response", "for": "it", "has": {"result.never": 1}, "within": 1}
    cases = [{"name": f"mine/{n}", "steps": [step, never]} for n, step in enumerate(steps)]
    (folder / "cases.json").write_text(json.dumps({"version": 2, "case": cases}))
    mine = ("--cases", folder / "cases.json", "--only", "mine/", "--era", era)

    yield "copied", copied_from(first)
    for kind in FORMATS:
        yield kind, refinspect("export", first, "--format", kind)
    yield "part", refinspect("export", first, "--filter", "is:problem")
    yield "check", refinspect("check", first, "--json")
    yield "diff", refinspect("diff", first, second, "-v", "--notifications")
    yield "replay", refinspect("replay", first, "--format", "junit", *target)
    yield "probe", refinspect("probe", *mine, "--json", "-o", folder / "result.json", *target)
    yield "report", (folder / "result.json").read_text()
    yield "page", refinspect("report", folder / "result.json")


@settings(max_examples=2)
@given(ODD_TEXT, st.sampled_from(["legacy", "modern"]))
@example('"\\ä@', "modern")
@example("", "legacy")
def test_no_export_report_or_copy_holds_a_planted_secret(middle, era):
    with tempfile.TemporaryDirectory() as folder:
        secrets = secrets_with(middle)
        shared = dict(shared_from(Path(folder), secrets, era))
        assert {name: leaks_in(text) for name, text in shared.items() if leaks_in(text)} == {}

        for name in ("copied", "markdown", "har", "diff", "replay", "report"):
            assert "[masked]" in shared[name], name

        # The capture itself is exact.
        sent = [frame["text"] for frame in events_in(Path(folder, "first"), "frame")]
        assert any(json.dumps(secrets["argument"], ensure_ascii=False) in text for text in sent)


@settings(max_examples=100)
@given(ODD_TEXT, st.sampled_from([json.dumps, repr, str, quote]), st.booleans())
def test_an_echo_is_masked_however_it_is_spelled_and_json_stays_json(middle, spell, is_ascii):
    secret = secrets_with(middle)["argument"]
    call = json.dumps({"params": {"arguments": {"password": secret}}})
    result = json.dumps({"result": {"text": f"got {spell(secret)}."}}, ensure_ascii=is_ascii)

    masked = Masker().learn_text(call).message(result)
    assert leaks_in(masked) == [] and json.loads(masked)["result"]["text"].endswith(".")


def test_exact_lifts_the_masking_of_messages(tmp_path):
    secrets = secrets_with("")
    config = config_in(tmp_path, secrets)
    first, second = (record(tmp_path / name, config, secrets, "modern") for name in "ab")

    exported = refinspect("export", first, "--exact")
    assert all(secret in exported for secret in secrets.values())
    assert secrets["token"] in refinspect("diff", first, second, "--exact")
    assert secrets["token"] in refinspect("replay", first, "--exact", "--config", config)
    assert secrets["argument"] not in refinspect("export", first, "--exact", "--redact", "password")


@pytest.mark.parametrize("kind", ["text", "json", "junit", "markdown", "html"])
def test_a_probes_report_has_no_secret_of_its_command(kind):
    url = f"postgresql://ann:my@{TELLTALE}@host"
    with outside.serving() as server:
        keyed_url = f"{server.origin}/s/{TELLTALE}/mcp"
        options = ("probe", "--format", kind, "-v", "--only", "tool-unknown", "--era", "legacy")
        reports = [
            refinspect(*options, "--url", keyed_url),
            refinspect(*options, "--", "env", f"DB={url}", *LEAKY),
        ]
    assert [leaks_in(report) for report in reports] == [[], []]
    assert "/s/[masked]/mcp" in reports[0]


def test_a_command_with_a_mask_is_not_run():
    done = run_cli("refinspect", "probe", "--", "env", "TOKEN=[masked]", *LEAKY)
    assert done.returncode == 2 and b"put the secret back" in done.stderr


@pytest.mark.parametrize("password", ["short", "long enough", "string"])
@pytest.mark.parametrize("options", [[], ["--redact", "password"]])
def test_a_masked_export_checks_as_its_source_does(password, options, tmp_path):
    """The schema needs nine characters, and a mask has eight."""
    source, export = tmp_path / "source", tmp_path / "export"
    arguments = ("sign_in", "user=ann", f"password={password}")
    refinspect("call", *arguments, "--capture", source, "--", *LEAKY)
    refinspect("export", source, "--format", "capture", "-o", export, *options)

    def findings(path):
        return [
            (row["class"], row["level"]) for row in outside.report_of("check", path)[1]["findings"]
        ]

    def listing(path):
        return [
            frame["text"] for frame in events_in(path, "frame") if "inputSchema" in frame["text"]
        ]

    assert findings(export) == findings(source)
    assert bool(findings(source)) == (len(password) < 9)
    assert listing(export) == listing(source)
    assert f'\\"password\\":\\"{password}' not in export.read_text()


def test_a_script_and_a_case_take_each_secret_from_a_variable(tmp_path):
    password = 'pa"ss\\wörd %s'
    variables = {"MCP_SECRET_PASSWORD": password, "MCP_SECRET_PIN_SECRET": "4321"}
    expected = f"{sum(password.encode())} 8642"

    with http_process("--no-capture", *APP) as server:
        arguments = ("unlock", f"password={password}", "pin_secret=4321")
        refinspect("call", *arguments, "--capture", tmp_path / "c", "--url", server.url)
        for kind in ("curl", "cases"):
            refinspect("export", tmp_path / "c", "--format", kind, "-o", tmp_path / kind)
            assert "4321" not in (tmp_path / kind).read_text()

        script = ["sh", tmp_path / "curl"]
        probe = ["probe", "--cases", tmp_path / "cases", "--only", "mine/", "--url", server.url]
        refused_script = subprocess.run(script, capture_output=True)
        refused_probe = run_cli("refinspect", *probe)

        need(shutil.which("curl"), "curl is not installed")
        ran = subprocess.run(script, capture_output=True, env=os.environ | variables)
        _, report = outside.report_of(
            *probe, "--capture", tmp_path / "p", env=os.environ | variables
        )

    assert refused_script.stdout == b"" and b"MCP_SECRET_PASSWORD" in refused_script.stderr
    assert refused_probe.returncode == 2 and b"MCP_SECRET_PASSWORD" in refused_probe.stderr
    assert expected.encode() in ran.stdout
    assert {row["verdict"] for row in report["findings"]} == {"passes"}
    assert sum(expected in frame["text"] for frame in events_in(tmp_path / "p", "frame")) == 2
