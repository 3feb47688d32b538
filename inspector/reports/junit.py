"""A report as JUnit XML, for CI. Each entry is a test case."""

from xml.etree import ElementTree

from inspector.reports import text
from inspector.reports.model import Entry, Layout, Report, Status
from refserver.protocol.text import visible

_ELEMENTS = {Status.PASSED: "system-out", Status.FAILED: "failure", Status.SKIPPED: "skipped"}


def write(report: Report) -> str:
    statuses = [entry.status for entry in report.entries]
    suite = ElementTree.Element(
        "testsuite",
        tests=str(len(statuses)),
        errors="0",
        failures=str(statuses.count(Status.FAILED)),
        skipped=str(statuses.count(Status.SKIPPED)),
        name=_xml_safe(report.title),
    )
    suite.extend([_test_case(entry, report.layout) for entry in report.entries])

    # As attributes, so that every child of the suite is still a test case.
    if report.run:
        suite.set("run", _xml_safe(report.run.provenance))
        suite.set("command", _xml_safe(report.run.command))

    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode")


def _test_case(entry: Entry, layout: Layout) -> ElementTree.Element:
    name = f"{entry.title} {entry.place}" if entry.place else entry.title
    case = ElementTree.Element("testcase", name=_xml_safe(name), classname="refinspect")
    if entry.seconds is not None:
        case.set("time", f"{entry.seconds:.3f}")

    outcome = ElementTree.SubElement(case, _ELEMENTS[entry.status])
    outcome.text = _xml_safe(text.plain_body(entry, layout))
    if entry.status is not Status.PASSED:
        first_heading = entry.evidence[0].heading if entry.evidence else ""
        outcome.set("message", _xml_safe(entry.reason or first_heading))
    return case


def _xml_safe(value: str) -> str:
    return visible(value, multiline=True).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
