"""Running the Textual app from a command."""

import gc
import sys
from typing import Any

from refserver.cli.plumbing import Mistake


def check_terminal() -> None:
    if not sys.stdin.isatty() or not sys.stdout.isatty():
        raise Mistake(
            "the inspector needs a terminal; `refinspect export` and `refinspect check` do not"
        )


def show(**arguments: Any) -> None:
    from inspector.ui.app import Inspector

    app = Inspector(**arguments)
    gc.freeze()  # a full collection that scanned all of Textual's objects would delay a key
    gc.set_threshold(20_000)
    app.run()
    if app.return_code:
        sys.exit(app.return_code)
