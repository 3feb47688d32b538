"""JUnit XML, for CI."""

from typing import NamedTuple
from xml.etree import ElementTree

from refserver.protocol.text import visible


class Test(NamedTuple):
    name: str
    # "failure", "skipped", or None for a pass.
    result: str | None
    message: str
    text: str


def _xml_safe(text: str) -> str:
    return visible(text, multiline=True).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")


def document(name: str, tests: list[Test]) -> str:
    totals = {"tests": len(tests), "errors": 0}
    totals["failures"], totals["skipped"] = (
        sum(test.result == each for test in tests) for each in ("failure", "skipped")
    )
    suite = ElementTree.Element(
        "testsuite", {key: str(count) for key, count in totals.items()}, name=_xml_safe(name)
    )
    for test in tests:
        case = ElementTree.SubElement(
            suite, "testcase", name=_xml_safe(test.name), classname="refinspect"
        )
        attributes = {"message": _xml_safe(test.message)} if test.result else {}
        ElementTree.SubElement(case, test.result or "system-out", attributes).text = _xml_safe(
            test.text
        )
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode")
