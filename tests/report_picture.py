"""Makes the README's picture of a report: `python -m tests.report_picture RESULT.json…`."""

import subprocess
import sys

from tests.browser import chromium, new_page
from tests.support import REFINSPECT, ROOT

if __name__ == "__main__":
    html = subprocess.check_output([*REFINSPECT, "report", *sys.argv[1:]], text=True)
    with chromium() as browser:
        page = new_page(browser, viewport={"width": 1200, "height": 760})
        page.set_content(html)
        page.screenshot(path=ROOT / "docs/report.png")
