"""`refserver explain` for classes, codes, statuses and methods."""

import json
import os
from pathlib import Path

import pytest

from inspector.cases import catalogue
from inspector.traffic.classes import ALL_CLASSES
from refserver.cli import topics
from refserver.cli.explain import describe
from refserver.cli.methods import load_entries
from refserver.features import session_tasks
from refserver.lifecycles import legacy, modern
from refserver.protocol import revisions
from tests.support import ROOT, need


def explained_revisions(method):
    """The revisions that the explanation of a method lists."""
    found = []
    for line in describe(method).splitlines():
        if line.startswith("  revisions "):
            found += line.removeprefix("  revisions ").split(", ")
    return found


def core_entries(revision):
    """The entries of a revision by method, without those of extensions."""
    return {
        entry.name: entry
        for entry in load_entries()
        if revision in entry.in_revisions() and not entry.extension
    }


def schema_definitions(revision):
    directory = os.environ.get("MCP_SCHEMA_DIR")
    need(directory, "set MCP_SCHEMA_DIR to the specification's schema directory")

    schema = json.loads(Path(directory, revision, "schema.json").read_text(encoding="utf-8"))
    return schema.get("$defs") or schema["definitions"]


def schema_kinds(revision):
    """Each method in a revision's schema, with "request" or "notification"."""
    kinds = {}
    for name, definition in schema_definitions(revision).items():
        method = definition.get("properties", {}).get("method", {}).get("const")
        if method:
            kinds[method] = "request" if name.endswith("Request") else "notification"
    return kinds


@pytest.mark.parametrize(
    ("served", "served_in"),
    [
        (legacy.METHODS, revisions.LEGACY),
        (session_tasks.METHODS, ["2025-11-25"]),
        (modern.METHODS, revisions.MODERN),
    ],
    ids=["legacy", "session tasks", "modern"],
)
def test_every_served_method_is_explained_with_its_revisions(served, served_in):
    assert served
    for method in served:
        assert set(served_in) <= set(explained_revisions(method)), method


@pytest.mark.parametrize("revision", revisions.ALL)
def test_a_revision_has_exactly_the_methods_of_its_schema(revision):
    expected = schema_kinds(revision)

    assert {name: entry.kind for name, entry in core_entries(revision).items()} == expected
    for method in expected:
        assert revision in explained_revisions(method)


def test_a_method_is_explained_in_full():
    text = describe("server/discover")

    assert text.startswith("server/discover\n")
    assert "request, sent by the client" in text
    assert "supportedVersions: " in text
    assert "instructions (optional): " in text
    assert "legacy    Use `initialize`." in text
    assert "https://modelcontextprotocol.io/specification/2026-07-28/server/discover" in text
    assert "unsupported-version" in text
    assert explained_revisions("server/discover") == ["2026-07-28"]


def test_a_notification_has_no_result():
    assert "\n  result " not in describe("notifications/progress")


def test_a_method_that_moved_to_an_extension_is_explained_for_each_era():
    in_core, in_extension = describe("tasks/get").split("\n\n")

    assert "revisions 2025-11-25\n" in in_core
    assert "revisions 2026-07-28\n  extension io.modelcontextprotocol/tasks\n" in in_extension


@pytest.mark.parametrize("entry", load_entries(), ids=lambda entry: entry.name)
def test_an_entry_names_real_classes_and_says_what_the_other_era_uses(entry):
    assert set(entry.classes) <= set(ALL_CLASSES)

    eras = {revisions.ERAS[revision] for revision in entry.in_revisions()}
    assert "legacy" in eras or entry.legacy
    assert "modern" in eras or entry.modern


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("key-not-utf8", ["key-not-utf8"]),
        ("-32020", ["header-mismatch"]),
        ("32020", ["header-mismatch"]),
        ("406", ["accept-incomplete", "not-acceptable"]),
    ],
)
def test_classes_are_found_by_name_code_or_status(query, names):
    sections = describe(query).split("\n\n")

    assert [section.splitlines()[0] for section in sections] == names


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("key-not-utf", "did you mean key-not-utf8?"),
        ("server/discovery", "did you mean server/discover?"),
        ("tool/call", "did you mean tools/call?"),
        ("initialized", "did you mean notifications/initialized?"),
        ("999", "`refserver explain` lists the classes"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(query, hint):
    with pytest.raises(LookupError) as raised:
        describe(query)

    assert str(raised.value).endswith(hint)


@pytest.mark.parametrize(
    ("word", "phrase"),
    [
        ("era", "no session and no handshake"),
        ("fallback", "Send `server/discover` first"),
        ("Mcp-Param", "x-mcp-header"),
        ("mcp-param-region", "x-mcp-header"),
        ("requestState", "earlier rounds"),
    ],
)
def test_a_duty_of_a_client_is_explained(word, phrase):
    assert phrase in " ".join(describe(word).split())


@pytest.mark.parametrize("topic", topics.load_topics(), ids=lambda topic: topic.words[0])
def test_each_word_and_pattern_of_a_topic_finds_something(topic):
    names = [case.name for case in catalogue.client_cases()]

    assert {describe(word).splitlines()[0] for word in topic.words} == {topic.title}
    assert [text for text in topic.cases if not any(text in name for name in names)] == []


def test_the_page_of_duties_is_current():
    assert (ROOT / "docs/clients.md").read_text() == topics.as_markdown() + "\n"
