import shutil
import subprocess
import sys

import pytest

from refserver.protocol import envelope
from refserver.protocol.routing import UNREAD, Evidence, Route, choose
from tests.support import LEGACY, MODERN, ROOT, modern

ENVELOPED = {"id": 1, "method": "a", "params": {"_meta": {envelope.VERSION: MODERN}}}
PLAIN = {"id": 1, "method": "a"}


def http(**sent):
    return Evidence(
        is_http=True,
        headers={f"mcp-{name.replace('_', '-')}": value for name, value in sent.items()},
    )


@pytest.mark.parametrize(
    ("value", "known", "era", "revision"),
    [
        (ENVELOPED, Evidence(session_revision=LEGACY), "modern", MODERN),
        (ENVELOPED, Evidence("legacy"), "legacy", None),
        ([PLAIN, ENVELOPED], Evidence(session_revision=LEGACY), "modern", MODERN),
        (
            {**PLAIN, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}},
            Evidence(),
            "legacy",
            "2025-03-26",
        ),
        (
            PLAIN,
            Evidence(session_revision="2025-06-18", latest_revision=MODERN),
            "legacy",
            "2025-06-18",
        ),
        (PLAIN, Evidence(latest_revision=MODERN), "legacy", None),
        ({"method": "a"}, Evidence(latest_revision=MODERN), "modern", MODERN),
        (
            {"method": "a"},
            Evidence(session_revision=LEGACY, cancels=Route("modern", MODERN, "")),
            "modern",
            MODERN,
        ),
        (PLAIN, http(protocol_version="2099-01-01"), "modern", MODERN),
        (PLAIN, http(protocol_version="2099-01-01", session_id="s"), "legacy", None),
        (UNREAD, http(protocol_version=LEGACY), "legacy", LEGACY),
        (UNREAD, Evidence(session_revision=LEGACY, latest_revision=MODERN), "modern", MODERN),
    ],
)
def test_the_route(value, known, era, revision):
    route = choose(value, known)
    assert (route.era, route.revision) == (era, revision)


def test_a_second_modern_revision_is_a_row_in_the_table(tmp_path):
    shutil.copytree(
        ROOT / "refserver", tmp_path / "refserver", ignore=shutil.ignore_patterns("__pycache__")
    )
    table = tmp_path / "refserver/protocol/revisions.py"
    text = table.read_text().replace(
        '    "2026-07-28": "modern",', '    "2099-01-01": "modern", "2026-07-28": "modern",'
    )
    table.write_text(text.replace('"extensions": "2026-07-28"', '"extensions": "2099-01-01"'))
    old = modern("server/discover")
    frames = old + b"\n" + old.replace(MODERN.encode(), b"2099-01-01").replace(b'"id":1', b'"id":2')
    done = subprocess.run(
        [sys.executable, "-m", "refserver", "stdio"],
        input=frames,
        capture_output=True,
        cwd=tmp_path,
    )
    answers = sorted(done.stdout.splitlines())
    assert [(b'"result"' in each, b'"extensions"' in each) for each in answers] == [
        (True, False),
        (True, True),
    ]
