import gc
import signal
import sys
from typing import NoReturn

# The exit status that shells use for Ctrl-C.
_INTERRUPTED = 130


def main() -> NoReturn:
    gc.disable()  # what the imports make is never freed, so spare the GC from scanning it
    # As after Ctrl-C, each child is then stopped, and each unfinished file removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    try:
        from inspector.commands.main import refinspect
        from refserver.cli.plumbing import run_command

        run_command(refinspect)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
