"""The entry point of the `refserver` command."""

import gc
from typing import NoReturn


def main() -> NoReturn:
    # Imports create many objects and little garbage, so collecting would only slow the start.
    # `run_command` turns the collector on again.
    gc.disable()

    from refserver.cli.command import refserver
    from refserver.cli.plumbing import run_command

    run_command(refserver)


if __name__ == "__main__":
    main()
