"""The stdio tap loses nothing, delays nothing, and exits as the server would."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import trio
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inspector.capture.stdio_watch import StdioWatch
from inspector.tap import recorder_process
from refserver.events.capture import Capture
from refserver.events.directory import is_live
from tests.support import (
    REFINSPECT,
    ROOT,
    TIMEOUT,
    classes_in,
    events_in,
    eventually,
    forked,
    is_running,
    modern,
    run_cli,
)


@contextmanager
def tapping(code, *options, program=REFINSPECT, **streams):
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        **streams,
    }
    command = [*program, "tap", *map(str, options), "--", sys.executable, "-S", "-c", code]
    with subprocess.Popen(command, cwd=ROOT, bufsize=0, **pipes) as tap:
        try:
            yield tap
        finally:
            tap.kill()


# Writes a response with each of these numbers of content items, pausing after each, and exits.
RESPONSES = """
import os, sys, time
for count, pause in {script}:
    items = b",".join([b'{{"type":"text","text":"item"}}'] * count)
    result = b'{{"resultType":"complete","content":[%s]}}' % items
    sys.stdout.buffer.write(b'{{"jsonrpc":"2.0","id":%d,"result":%s}}\\n' % (count, result))
    sys.stdout.flush()
    time.sleep(pause)
os.write(1, {tail})
os._exit(0)
"""
pauses = st.sampled_from([0, 0, 0.001, 0.05])


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 2100, 2300, 9000]), pauses), max_size=4),
    st.binary(max_size=9),
    st.sampled_from([4096, 30_000, 65_536]),
    st.lists(pauses | st.just(0.6), max_size=4),
)
@example([(94_000, 0), (2100, 0)], b"", 4096, [0.05] * 25)
def test_output_equals_input_for_any_sizes_pacing_and_moment_of_exit(
    script, tail, read_size, last_pauses
):
    code = RESPONSES.format(script=script, tail=tail)
    due, got = subprocess.check_output([sys.executable, "-S", "-c", code]), bytearray()
    with tapping(code, program=forked("inspector")) as tap:
        tap.stdin.write(
            b"".join(modern("tools/call", count, name="t") + b"\n" for count, _ in script)
        )
        while chunk := tap.stdout.read(read_size):
            got += chunk
            if (reads_left := (len(due) - len(got)) // read_size) < len(last_pauses):
                time.sleep(last_pauses[reads_left])
        assert (got == due, tap.wait(TIMEOUT)) == (True, 0)


def test_traffic_passes_while_the_checks_stand_still_and_the_capture_is_whole_in_the_end(tmp_path):
    with tapping(
        "import sys\nfor line in sys.stdin: print(line, end='', flush=True)",
        "--capture",
        tmp_path / "c",
    ) as tap:
        tap.stdin.write(b"0\n")
        assert tap.stdout.readline() == b"0\n"
        children = subprocess.check_output(
            ["ps", "-o", "pid=,args=", "--ppid", str(tap.pid)], text=True
        ).splitlines()
        [checker] = [int(line.split()[0]) for line in children if "inspector" in line]
        os.kill(checker, signal.SIGSTOP)
        try:
            for _ in range(100):
                tap.stdin.write(line := b"x" * 4000 + b"\n")
                assert tap.stdout.read(len(line)) == line
        finally:
            os.kill(checker, signal.SIGCONT)
        tap.stdin.close()
        assert tap.wait(TIMEOUT) == 0
    assert len(events_in(tmp_path / "c", "frame")) == 202


def test_checks_that_fall_behind_are_put_off_and_that_is_said(tmp_path, capfd):
    backlog, long_ago = recorder_process._Backlog(), time.time() - 60
    for step in [
        (long_ago, 1, StdioWatch, ("test",)),
        (long_ago, 1, "server_wrote", (b"a banner\n",)),
        None,
    ]:
        backlog.put(step)
    recorder_process._record(backlog, Capture("test", tmp_path / "c"))
    assert (
        classes_in(tmp_path / "c") == ["checks-put-off"]
        and "refinspect check" in capfd.readouterr().err
    )
    assert b"stray-output" in run_cli("refinspect", "check", tmp_path / "c").stdout


@pytest.mark.parametrize(
    ("number", "stream"), [(signal.SIGTERM, 1), (signal.SIGINT, 2), (signal.SIGHUP, 1)]
)
def test_a_signal_ends_the_tap_though_output_is_unread(number, stream):
    code = f"import os, signal; signal.signal({number:d}, signal.SIG_DFL)"
    code += f"; os.write({stream}, b'x' * 2**20); signal.pause()"
    with tapping(code, program=forked("inspector")) as tap:
        assert (tap.stdout, tap.stderr)[stream - 1].read(1) == b"x"
        tap.send_signal(number)
        assert tap.wait(TIMEOUT) == -number


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a process id")
def test_a_signal_is_passed_on_whichever_thread_takes_it():
    with tapping("import signal; print(input(), flush=True); signal.pause()") as tap:
        tap.stdin.write(b"ready\n")
        tap.stdout.readline()

        threads = set(map(int, os.listdir(f"/proc/{tap.pid}/task")))
        os.kill(max(threads - {tap.pid}), signal.SIGTERM)
        assert tap.wait(TIMEOUT) == -signal.SIGTERM


def test_what_a_server_writes_on_a_signal_still_arrives():
    # A handler would not run if the signal came just before the server blocked.
    code = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {15}); "
        "print(flush=True); signal.sigwait({15}); print('x' * 2**20)"
    )
    with tapping(code, program=forked("inspector")) as tap:
        tap.stdout.readline()
        tap.terminate()
        assert (len(tap.stdout.read()), tap.wait(TIMEOUT)) == (2**20 + 1, 0)


# Says who sent each signal. The terminal is 0.
SENDERS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {2, 15})
print(flush=True)
while (got := signal.sigwaitinfo({2, 15})).si_signo == 2:
    print(got.si_pid, flush=True)
"""


@pytest.mark.skipif(
    not hasattr(signal, "sigwaitinfo"), reason="this system cannot say who sent a signal"
)
def test_ctrl_c_in_a_terminal_reaches_the_server_once():
    leader, follower = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    with tapping(SENDERS, stdin=follower, start_new_session=True, preexec_fn=take_terminal) as tap:
        tap.stdout.readline()
        os.write(leader, b"\x03")
        first = tap.stdout.readline()
        tap.terminate()
        assert (first + tap.stdout.read()).split() == [b"%d" % tap.pid]
    os.close(leader)
    os.close(follower)


def test_when_the_tap_is_killed_the_server_and_its_children_end_and_the_capture_closes(tmp_path):
    code = "import json, os, subprocess; child = subprocess.Popen(['sleep', '60']); "
    code += "input(); print(json.dumps([os.getpid(), child.pid]), flush=True); child.wait()"
    with tapping(code, "--capture", tmp_path / "c") as tap:
        tap.stdin.write(b"\n")
        started = json.loads(tap.stdout.readline())
    trio.run(eventually, lambda: not any(map(is_running, started)) and not is_live(tmp_path / "c"))
