"""What `probe --explore` finds is not lost if its case file cannot be written."""

import signal
import subprocess

from tests.inspector.probe.bugs import BUGGY_SERVER
from tests.support import TIMEOUT, forked


def test_sequences_that_cannot_be_saved_are_printed(tmp_path):
    folder = tmp_path / "removed"
    folder.mkdir()
    # Permissions would not stop root, so the server removes the probe's working directory.
    remover = ["sh", "-c", 'cd /; rmdir "$0" 2>/dev/null; exec "$@"', folder]
    server = [*remover, *BUGGY_SERVER, "dies-of-cancel"]
    options = ["--explore", 100, "--seed", 3, "--slow-tool", "sleep", "--era", "legacy"]
    command = forked("inspector", "probe", *options, "--", *server)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}

    said = ""
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        for line in process.stderr:
            if "shrinking it" in line:
                break
            said += line
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT)

    _, _, printed = said.partition("the sequences cannot be saved")
    assert 'name = "explored/request-unanswered-legacy"' in printed
    assert "cancel = " in printed
