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
        # The causes are long. The picture shows the summary, and the cases that fail or warn.
        page.add_style_tag(content="#key, #key + h2, section[id^=causes] { display: none }")
        page.check("#only-faults")
        page.screenshot(path=ROOT / "docs/report.png")
