"""A probe and `refinspect check` on its capture must report the same findings."""

import json
from collections import defaultdict

from click.testing import CliRunner

from inspector.commands.check import check

# A finding of every session is reported once, under a prefix. This is its case in the capture.
CASE_OF_PREFIX = {"lists": "lists", "sends": "plain"}
LEVELS_WORST_FIRST = ["MUST", "SHOULD", "advice", "MAY", None]


def assert_check_agrees(report, capture):
    """`report` is the JSON report of either probe."""
    done = CliRunner().invoke(check, ["--json", str(capture)], catch_exceptions=False)

    checked = defaultdict(list)
    for finding in json.loads(done.stdout)["findings"]:
        checked[finding["case"]].append(finding)

    rows = report["findings"]
    assert [*missing_from_check(rows, checked), *missing_from_probe(rows, checked)] == []


def label_of(row):
    """The `case` of the row's frames in the capture."""
    if "suspects" in row:
        return row["suspects"][0]

    name, _, era = row["name"].partition("@")
    prefix = name.partition("/")[0]
    return f"{CASE_OF_PREFIX.get(prefix, name)}@{era}"


def missing_from_check(rows, checked):
    for row in rows:
        findings = [each for each in checked[label_of(row)] if each["class"] in row["classes"]]
        classes = {each["class"] for each in findings}
        if classes != set(row["classes"]):
            yield f"{row['name']}: the probe has {row['classes']}, and check has {classes}"

        failures = [each for each in findings if each["fails"]]
        if bool(failures) != (row["verdict"] in ("fails", "known")):
            yield f"{row['name']}: it {row['verdict']}, and check has the failures {failures}"

        levels = [each["level"] for each in failures or findings]
        worst = min(levels, key=LEVELS_WORST_FIRST.index, default=None)
        if worst != row["level"]:
            yield f"{row['name']}: the probe says {row['level']}, and check says {worst}"


def missing_from_probe(rows, checked):
    reported = defaultdict(set)
    for row in rows:
        reported[label_of(row)].update(row["classes"])

    for label, findings in checked.items():
        name, _, era = (label or "").partition("@")
        if name in CASE_OF_PREFIX.values() and label not in reported:
            continue  # `--only` has left out the lists, or the client lacks this era

        classes = set(reported.get(label, ()))
        for common in CASE_OF_PREFIX.values():
            classes.update(reported.get(f"{common}@{era}", ()))

        for finding in findings:
            if finding["class"] not in classes:
                yield f"{label}: only check has {finding['class']}: {finding['detail']}"
