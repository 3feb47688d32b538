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
refinspect probe --timeout 20 --no-capture -- refserver stdio --no-capture
echo '{"jsonrpc":"2.0","id":1,"method":"ping"}' | refinspect tap --capture tapped.jsonl -- refserver stdio | grep '"result"'
refinspect check tapped.jsonl

refinspect probe --json -o result.json --only cancellation/running-call --only skills/ --slow-tool sleep --timeout 20 \
    -- refserver stdio --app refserver.showcase.whole_suite:server
refinspect report result.json | grep -c cancellation/running-call
refinspect call show_bytes text=é --capture called.jsonl -- refserver stdio
refinspect call show_bytes text=é -- refinspect serve called.jsonl | grep 'c3 a9'

python - <<'PYTHON'
import os, pty, signal, termios

signal.alarm(120)


def drive(arguments, *steps):
    """Each step is what to wait for on the screen, and the keys to press then."""
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(1, (24, 80))
        os.execvp("refinspect", ["refinspect", "--port", "0", *arguments])
    for text, keys in steps:
        screen = b""
        while text not in screen:
            screen += os.read(terminal, 65536)
        os.write(terminal, keys)
    try:
        while os.read(terminal, 65536):
            pass
    except OSError:
        pass
    assert os.waitpid(pid, 0)[1] == 0
    print(arguments[0], "ran", flush=True)


drive(["--demo"], (b"The demo has ended", b"q"))
drive(["--oauth", "--issuer-options", "--approve"], (b"OAuth is on", b"b"), (b"echo(text)", b"\x11"))
PYTHON
