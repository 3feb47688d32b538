"""What can be tested of Windows on any system."""

import os

from inspector.system import platform
from tests.support import run_cli


def test_a_windows_command_keeps_its_backslashes():
    words = platform.split_windows(r'''"C:\Program Files\node.exe" C:\it's\a.js #1 ""''')
    assert words == [r"C:\Program Files\node.exe", "C:\\it's\\a.js", "#1", ""]


def test_each_argument_of_a_batch_file_is_quoted():
    assert (
        platform.batch_line("npx.cmd", ["a&b", 'say "hi"', "C:\\"])
        == r'cmd.exe /d /s /c ""npx.cmd" "a&b" "say ""hi""" "C:\\""'
    )


def test_output_is_utf8_whatever_the_code_page():
    done = run_cli(
        "refinspect",
        "call",
        "日本",
        "--",
        "no-such-日本",
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
    )
    assert "no-such-日本" in done.stderr.decode()
