"""A real browser, for the pages that the inspector makes."""

import os
import shutil
from contextlib import contextmanager

from tests.support import TIMEOUT, need

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# It must not call home.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]


@contextmanager
def chromium():
    """The Chromium that CHROMIUM names, or else one on the path."""
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    need(found, "needs Chromium")

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser, **options):
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(TIMEOUT * 1000)
    return page
