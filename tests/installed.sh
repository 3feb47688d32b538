#!/usr/bin/env bash
# Installs a wheel or a git URL away from the checkout, and runs each job from there.
set -euo pipefail
tests=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install -q "$1"
cd "$work"
export PATH="$work/venv/bin:$PATH" REFSERVER_CAPTURE_DIR="$work/captures" XDG_STATE_HOME="$work/state"
export BROWSER="python $tests/peers/visit.py %s"

refserver --version
refinspect list -- refserver stdio | grep 'echo(text)'
refinspect call add a=1 b=2 -- refserver stdio | grep 3
refinspect probe-client --transport stdio --only cut-short -- python "$tests/inspector/probe/faulty_client.py" none
refinspect probe-client --commands --quick --timeout 20 -- python -m inspector.driver
refinspect probe --timeout 20 --no-capture -- refserver stdio --no-capture
echo '{"jsonrpc":"2.0","id":1,"method":"ping"}' | refinspect tap --capture tapped.jsonl -- refserver stdio | grep '"result"'
refinspect check tapped.jsonl

refinspect probe --json -o result.json --only cancellation/running-call --only skills/ --slow-tool sleep --timeout 20 \
    -- refserver stdio --app refserver.showcase.whole_suite:server
refinspect report result.json | grep -c cancellation/running-call
refinspect call show_bytes text=é --capture called.jsonl -- refserver stdio
refinspect call show_bytes text=é -- refinspect serve called.jsonl | grep 'c3 a9'

python - <<'PYTHON'
import trio
from inspector.testing import connect


async def main():
    async with connect("refserver stdio") as client:
        result = await client.call_tool("echo", {"text": "hello"})
    assert result["content"][0]["text"] == "hello"


trio.run(main)
PYTHON

python - <<'PYTHON'
import os, pty, signal, subprocess, termios

signal.alarm(120)


def drive(arguments, *steps):
    """Each step is what to wait for on the screen, and the keys to press or a function to call."""
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(1, (24, 80))
        os.execvp("refinspect", ["refinspect", *arguments])
    for text, keys in steps:
        screen = b""
        while text not in screen:
            screen += os.read(terminal, 65536)
        keys() if callable(keys) else os.write(terminal, keys)
    try:
        while os.read(terminal, 65536):
            pass
    except OSError:
        pass
    assert os.waitpid(pid, 0)[1] == 0
    print(arguments[0], "ran", flush=True)


drive(["--demo", "--port", "0"], (b"The demo has ended", b"q"))
drive(["--oauth", "--port", "0", "--issuer-options", "--approve"], (b"OAuth is on", b"b"), (b"echo(text)", b"\x11"))

calls = []


def call_through_a_tap():
    command = "refinspect call echo text=held --no-capture -- refinspect tap -- refserver stdio"
    calls.append(subprocess.Popen(command.split(), stdout=subprocess.PIPE))


drive(
    ["--no-server"],
    (b"Traffic", b"h"),
    (b"Hold the request", b"tool:echo\r"),
    (b"Rule: hold", call_through_a_tap),
    (b"HELD", b"H"),
    (b"Release", b"r"),
    (b"Rule: hold", b"\x11"),
)
assert calls[0].communicate()[0].strip() == b"held"
PYTHON
