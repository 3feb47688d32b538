"""Runs the demo, and saves the screen for the README: `python -m tests.screenshot`."""

import asyncio
import os
import re
import tempfile

from inspector.ui.app import Inspector
from inspector.ui.own_server.child import ChildServer
from tests.inspector.ui.driving import User
from tests.support import ROOT


async def main():
    with ChildServer(None, []) as child:
        async with Inspector(child=child, demo=True).run_test(size=(150, 42)) as pilot:
            await (user := User(pilot)).until(lambda: len(user.overview.view.reports) == 8)
            await asyncio.sleep(1)
            # Without its web fonts, so that the picture loads nothing.
            picture = re.sub(
                r"@font-face \{.*?\}",
                "",
                pilot.app.export_screenshot(simplify=True),
                flags=re.DOTALL,
            )
    (ROOT / "docs/screenshot.svg").write_text(picture)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["REFSERVER_CAPTURE_DIR"]:
        asyncio.run(main())
