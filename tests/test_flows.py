"""docs/flows.md shows what the server sends today."""

from tests import flows
from tests.support import ROOT


def test_the_page_is_current():
    committed = (ROOT / "docs/flows.md").read_text()
    assert committed == flows.page(), "run: python -m tests.flows > docs/flows.md"
