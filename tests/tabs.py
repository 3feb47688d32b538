"""One small interface to a tab of Chromium or of Firefox, with real clicks and keys.

Playwright drives only its own build of Firefox. A stock one is driven here by WebDriver BiDi.
"""

import itertools
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.sync.client import connect

from tests.browser import chromium, new_page
from tests.support import TIMEOUT, need

_FIREFOX_NAMES = ("firefox-esr", "firefox")
_FIREFOX_START_SECONDS = 120
_FIREFOX_PREFERENCES = {
    # It must not call home.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    # Dark, as Chromium's tab is.
    "layout.css.prefers-color-scheme.content-override": 0,
}
_WEBDRIVER_KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Shift": "\ue008", "Escape": "\ue00c"}

# Scrolls to an element, and gives its middle once a click there would reach it.
_POINT_TO_CLICK = """(() => {
  const element = document.querySelector(%s);
  element.scrollIntoView({block: "center", inline: "center"});
  const box = element.getClientRects()[0];
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
  return element.contains(document.elementFromPoint(x, y)) && [x, y];
})()"""


def _wait_for(get_value, what, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class Tab:
    """A subclass has `go_to`, `evaluate`, `click_at`, `press` and `resize`."""

    def open(self, url):
        """Load the URL afresh, even if only its fragment is new."""
        self.go_to("about:blank")
        self.go_to(url)

    def wait_until(self, expression):
        return _wait_for(lambda: self.evaluate(expression), expression)

    def click(self, selector):
        self.click_at(*self.wait_until(_POINT_TO_CLICK % json.dumps(selector)))

    def texts(self, selector):
        """The text of each visible element that matches, with its white space made single."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        visible = f"{elements}.filter(each => each.checkVisibility({{visibilityProperty: true}}))"
        texts = self.evaluate(f"{visible}.map(each => each.innerText)")
        return [" ".join(text.split()) for text in texts]


class ChromiumTab(Tab):
    def __init__(self, browser):
        self.page = new_page(browser, color_scheme="dark")

    def go_to(self, url):
        self.page.goto(url)

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def click_at(self, x, y):
        self.page.mouse.click(x, y)

    def press(self, *keys):
        self.page.keyboard.press("+".join(keys))

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class FirefoxTab(Tab):
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()

        self.command("session.new", capabilities={})
        self.context = self.command("browsingContext.create", type="tab")["context"]

    def command(self, method, **params):
        command_id = next(self._ids)
        self._socket.send(json.dumps({"id": command_id, "method": method, "params": params}))

        response = json.loads(self._socket.recv(_FIREFOX_START_SECONDS))
        assert (response["id"], response["type"]) == (command_id, "success"), response
        return response["result"]

    def go_to(self, url):
        self.command("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        outcome = self.command(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self.context},
            awaitPromise=False,
        )
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def click_at(self, x, y):
        move = {"type": "pointerMove", "x": x, "y": y}
        down = {"type": "pointerDown", "button": 0}
        up = {"type": "pointerUp", "button": 0}
        self._perform("pointer", [move, down, up])

    def press(self, *keys):
        values = [_WEBDRIVER_KEYS[key] for key in keys]
        downs = [{"type": "keyDown", "value": value} for value in values]
        ups = [{"type": "keyUp", "value": value} for value in reversed(values)]
        self._perform("key", downs + ups)

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self.command("browsingContext.setViewport", context=self.context, viewport=viewport)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.command("input.performActions", context=self.context, actions=[source])


@contextmanager
def chromium_tab():
    with chromium() as browser:
        yield ChromiumTab(browser)


@contextmanager
def firefox_tab():
    """A tab of the Firefox that FIREFOX names, or else of one on the path."""
    on_the_path = next(filter(None, map(shutil.which, _FIREFOX_NAMES)), None)
    found = os.environ.get("FIREFOX") or on_the_path
    need(found, "needs Firefox")

    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        _running_firefox(found, Path(profile)) as url,
        connect(url, proxy=None, max_size=None, open_timeout=_FIREFOX_START_SECONDS) as socket,
    ):
        yield FirefoxTab(socket)


@contextmanager
def _running_firefox(executable, profile):
    """Yields the URL of its WebDriver BiDi server."""
    preferences = [
        f"user_pref({json.dumps(name)}, {json.dumps(value)});"
        for name, value in _FIREFOX_PREFERENCES.items()
    ]
    (profile / "user.js").write_text("\n".join(preferences))

    def read_address():
        assert process.poll() is None, "Firefox has exited"
        with suppress(FileNotFoundError, ValueError):
            return json.loads((profile / "WebDriverBiDiServer.json").read_text())

    options = ["--headless", "--no-remote", "--remote-debugging-port", "0", "--profile", profile]
    environment = {**os.environ, "HOME": str(profile)}
    with subprocess.Popen([executable, *options], env=environment) as process:
        try:
            address = _wait_for(read_address, "Firefox to start", _FIREFOX_START_SECONDS)
            yield f"ws://{address['ws_host']}:{address['ws_port']}/session"
        finally:
            process.terminate()
