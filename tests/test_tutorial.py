"""The commands of docs/tutorial.md print what it shows. An ellipsis stands for any text."""

import os
import re
import shlex
import subprocess
import sysconfig

from tests.support import ROOT, TIMEOUT

PAGE = (ROOT / "docs/tutorial.md").read_text()


def steps():
    """Each listing of Python, and each command with its output, in their order."""
    for language, text in re.findall(r"```(python|console)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            yield None, text
            continue
        for part in text.split("$ ")[1:]:
            yield part.partition("\n")[::2]


def pattern_of(shown):
    pieces = [re.escape(piece.strip()) for piece in shown.split("…")]
    return re.compile(".*".join(pieces), re.DOTALL)


def run(command, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        shlex.split(command),
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )


def test_the_tutorial_can_be_followed(tmp_path):
    shop = tmp_path / "shop.py"
    statuses = []

    for command, text in steps():
        if command is None:
            # The second listing takes the place of the first one's tool.
            start = shop.read_text().partition("@server.tool")[0] if shop.exists() else ""
            shop.write_text(start + text)
            continue

        done = run(command, tmp_path)
        printed = re.sub(" +\n", "\n", done.stdout + done.stderr)
        assert pattern_of(text).search(printed), printed
        statuses.append(done.returncode)

    assert statuses == [0, 0, 1, 0, 1, 0, 0]


def test_the_line_that_the_tutorial_names_is_the_faulty_one():
    _, listing = next(steps())
    number = int(re.search(r"shop\.py:(\d+)", PAGE)[1])

    assert "PRICES[fruit]" in listing.splitlines()[number - 1]
