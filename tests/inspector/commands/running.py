"""Runs `refinspect` in the test's own process, which saves starting Python for each command."""

import os
from subprocess import CompletedProcess
from unittest import mock

from click.testing import CliRunner

from inspector.commands.main import refinspect as command
from refserver.cli import plumbing


def refinspect(*arguments):
    """For a sync test. It does not see what is written straight to a file descriptor."""
    argv = ["refinspect", *map(str, arguments)]
    with (
        CliRunner().isolation() as (stdout, stderr, _),
        mock.patch("sys.argv", argv),
        mock.patch.dict(os.environ),
        mock.patch.object(plumbing, "gc"),  # its settings would outlast the test
    ):
        try:
            plumbing.run_command(command)
        except SystemExit as ending:
            return CompletedProcess(argv, ending.code, stdout.getvalue(), stderr.getvalue())
