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
    seconds: float | None = None


def _xml_safe(text: str) -> str:
    return visible(text, multiline=True).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")


def document(name: str, tests: list[Test], properties: dict[str, str] | None = None) -> str:
    results = [test.result for test in tests]
    suite = ElementTree.Element(
        "testsuite",
        tests=str(len(tests)),
        errors="0",
        failures=str(results.count("failure")),
        skipped=str(results.count("skipped")),
        name=_xml_safe(name),
    )

    for test in tests:
        case = ElementTree.SubElement(suite, "testcase", name=_xml_safe(test.name))
        case.set("classname", "refinspect")
        if test.seconds is not None:
            case.set("time", f"{test.seconds:.3f}")

        outcome = ElementTree.SubElement(case, test.result or "system-out")
        outcome.text = _xml_safe(test.text)
        if test.result:
            outcome.set("message", _xml_safe(test.message))

    # As attributes, so that every child of the suite is still a test case.
    for key, value in (properties or {}).items():
        suite.set(key, _xml_safe(value))

    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode")
