"""The menu of what can be done with the selected row."""

from collections import Counter

from inspector.ui.overview.screen import Overview
from inspector.ui.viewer.screen import Viewer
from tests.inspector.ui.driving import SMALL, drive


def test_no_key_of_the_overview_has_two_meanings():
    keys = Counter(key for binding in Overview.BINDINGS for key in binding.key.split(","))
    assert [key for key, count in keys.items() if count > 1] == []


def test_an_entry_is_chosen_by_its_key_or_with_the_cursor():
    async def script(user):
        await user.press("c")
        await user.sees("tools/call")
        await user.press("escape")
        await user.until(lambda: user.overview.selected)

        await user.press("a")
        await user.sees("v  View", "Y  Copy as curl")
        await user.press("enter")
        await user.until(lambda: isinstance(user.app.screen, Viewer))

        await user.press("escape", "a", "C")
        await user.sees("Body")

    drive(script, SMALL)
