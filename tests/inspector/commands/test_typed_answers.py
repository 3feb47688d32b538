"""`refinspect call` reads the answer to a question from the terminal."""

import os
import pty

from tests.support import forked, run_cli

CTRL_D = b"\x04"


def test_an_answer_that_arrives_in_pieces_is_read_to_the_end_of_its_line():
    keyboard, terminal = pty.openpty()
    try:
        # In the middle of a line, Ctrl+D makes the terminal deliver what has been typed so far.
        os.write(keyboard, b"Ada" + CTRL_D + b" Lovelace\n")
        server = forked("refserver", "stdio")
        done = run_cli("refinspect", "call", "ask", "--", *server, input=None, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)

    assert done.returncode == 0, done.stderr
    assert b"Ada Lovelace" in done.stdout
