"""The skills extension: what a server serves must agree with the entries that it has given."""

from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from inspector.checks import shapes, skill_entries
from inspector.checks.finding import ADVICE, Finding, must
from inspector.checks.skill_entries import manifest_of, root_of
from inspector.checks.state import HeldSkill, Seen, notes_of
from inspector.traffic.extensions import DIRECTORY_READ, SKILLS, SKILLS_SPECIFICATION
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, messages_in
from refserver.extensions.skill_format import DIRECTORY, MAIN_FILE
from refserver.protocol.errors import CLASSES
from refserver.protocol.headers import media_type
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_INVALID_PARAMS = CLASSES["invalid-params"].code_in("modern")
_NOT_FOUND = (_INVALID_PARAMS, CLASSES["unknown-resource"].code_in("legacy"))

# An entry is a snapshot. Once it is older than this, a file may simply have changed.
_FRESH_SECONDS = 10
_DEEPEST_PATH = 50


def is_declared(seen: Seen) -> bool:
    declared = seen.server.capabilities.values()
    return any(dig(each, "extensions", SKILLS) is not None for each in declared)


def check_result(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    """For a server that has declared the extension."""
    method = request.method
    uri = str(request.params.get("uri"))

    fault = shapes.misfit("extensions", method, revision, result, "result")
    if fault:
        rule = must(f"{SKILLS_SPECIFICATION}#listing-skills")
        yield Finding("wrong-for-revision", f"{method}: {fault}", rule)

    if method in ("initialize", "server/discover"):
        yield from _check_capabilities(result.get("capabilities"))
    elif method == "skills/list":
        yield from _take_entries(seen, result.get("skills"), revision)
        yield from _check_names(result.get("skills"))
    elif method == "skills/get":
        yield from _check_skill_is_the_one_asked_for(uri, result.get("skill"))
        yield from _take_entries(seen, result.get("skill"), revision)
    elif method == "resources/read":
        yield from _check_read(seen, uri, result)
    elif method == DIRECTORY_READ:
        yield from _check_children(uri, result.get("resources"))
        yield from _take_served_files(seen, result.get("resources"))
    elif method == "resources/list":
        _note_main_files(seen, result.get("resources"))
        yield from _take_served_files(seen, result.get("resources"))


def _check_capabilities(capabilities: Any) -> Iterator[Finding]:
    has_skills = dig(capabilities, "extensions", SKILLS) is not None
    if has_skills and dig(capabilities, "resources") is None:
        yield Finding("skills-without-resources", "the capabilities have skills, and no resources")


# Entries.


def _check_skill_is_the_one_asked_for(uri: str, entry: Any) -> Iterator[Finding]:
    given = dig(entry, "uri")
    if isinstance(given, str) and unquote(given) != unquote(uri):
        detail = f"skills/get for {quote(uri)} gave the entry of {quote(given)}"
        yield Finding("skill-entry-invalid", detail)


def _take_entries(seen: Seen, entries: Any, revision: str) -> Iterator[Finding]:
    notes = seen.server_notes
    files = []

    for entry in messages_in(entries):
        findings = list(skill_entries.check_entry(entry, revision))
        yield from findings
        if not any(finding.severity == "fails" for finding in findings):
            notes.skills[root_of(entry)] = HeldSkill(entry, manifest_of(entry), seen.frame.time)
            files += messages_in(entry["resources"])
            yield from _check_label(seen, entry)

    # The manifest of a skill has the files of the skills inside it too.
    _note_served(seen, files)
    for uri, seen_at in notes.served_files.items():
        yield from _check_is_in_manifests(seen, uri, seen_at)


def _check_names(entries: Any) -> Iterator[Finding]:
    uris = {
        str(entry.get("uri")): dig(entry, "frontmatter", "name") for entry in messages_in(entries)
    }
    counts = Counter(name for name in uris.values() if isinstance(name, str))

    for name, count in counts.items():
        if count > 1:
            detail = f"{count} skills have the name {quote(name)}"
            yield Finding("skill-name-repeated", detail, subject=name)


def _note_main_files(seen: Seen, resources: Any) -> None:
    for resource in messages_in(resources):
        uri = unquote(str(resource.get("uri")))
        if uri.endswith(f"/{MAIN_FILE}"):
            seen.server_notes.main_files[uri] = resource


def _check_label(seen: Seen, entry: Json) -> Iterator[Finding]:
    """Compare a skill with the listing of its `SKILL.md`, if that has been seen."""
    resource = seen.server_notes.main_files.pop(unquote(entry["uri"]), None)
    if resource is None:
        return

    wrong = [
        key for key in ("name", "description") if _differs(resource, entry["frontmatter"], key)
    ]
    if media_type(str(resource.get("mimeType"))) != "text/markdown":
        wrong.append("mimeType")

    if wrong:
        detail = f"the listed resource {quote(entry['uri'])} has the wrong {' and '.join(wrong)}"
        yield Finding("skill-resource-mislabelled", detail, subject=entry["uri"])


def _differs(resource: Json, front_matter: Json, key: str) -> bool:
    return str(resource.get(key)).split() != str(front_matter.get(key)).split()


def _skills_around(seen: Seen, uri: str) -> Iterator[HeldSkill]:
    """`uri` has no percent-encoding."""
    for _ in range(min(uri.count("/"), _DEEPEST_PATH)):
        uri = uri.rpartition("/")[0]
        if uri in seen.server_notes.skills:
            yield seen.server_notes.skills[uri]


def _by_age(finding: Finding, skill: HeldSkill, seen_at: float) -> Finding:
    seconds = abs(seen_at - skill.given_at)
    if seconds > _FRESH_SECONDS:
        finding.detail += f"; it may have changed in the {seconds:,.0f} s between the two"
        finding.own_rule = ADVICE
    return finding


def note_change(seen: Seen) -> None:
    """The server has said that its resources have changed."""
    seen.server_notes.skills.clear()
    seen.server_notes.served_files.clear()
    seen.server_notes.main_files.clear()


# Files and directories.


def _note_served(seen: Seen, resources: Any) -> list[str]:
    files = [each for each in messages_in(resources) if each.get("mimeType") != DIRECTORY]
    uris = [unquote(str(file.get("uri"))) for file in files]

    # A client may have asked for `a/./b`, or for `a#part`.
    uris = [uri for uri in uris if not set(uri) & set("?#") and "/." not in uri]
    for uri in uris:
        seen.server_notes.served_files[uri] = seen.frame.time
    return uris


def _take_served_files(seen: Seen, resources: Any) -> Iterator[Finding]:
    for uri in _note_served(seen, resources):
        yield from _check_is_in_manifests(seen, uri, seen.frame.time)


def _check_is_in_manifests(seen: Seen, uri: str, seen_at: float) -> Iterator[Finding]:
    for skill in _skills_around(seen, uri):
        if not skill.manifest or uri in skill.manifest or skill.is_known_incomplete:
            continue
        if any(listed.startswith(f"{uri.rstrip('/')}/") for listed in skill.manifest):
            continue  # it is a directory

        skill.is_known_incomplete = True
        detail = f"skill {quote(skill.entry['uri'])}: its manifest lacks {quote(uri)}"
        yield _by_age(Finding("skill-manifest-incomplete", detail), skill, seen_at)


def _check_read(seen: Seen, uri: str, result: Json) -> Iterator[Finding]:
    yield from _take_served_files(seen, result.get("contents"))

    for skill in _skills_around(seen, unquote(uri)):
        finding = skill_entries.check_file(skill.entry, uri, result)
        if finding:
            yield _by_age(finding, skill, seen.frame.time)
            return


def _check_children(uri: str, children: Any) -> Iterator[Finding]:
    parent = unquote(uri).removesuffix("/")

    for child in messages_in(children):
        directory, _, name = unquote(str(child.get("uri"))).rpartition("/")
        if directory != parent or not name:
            detail = f"{quote(child.get('uri'))} is not the URI of a direct child of {quote(uri)}"
            yield Finding("skill-directory-invalid", detail)
            return


# Errors.


def check_error(seen: Seen, request: Request, code: int) -> Iterator[Finding]:
    """Did the server refuse something that an entry has promised?"""
    uri = unquote(str(request.params.get("uri")))
    if code not in _NOT_FOUND or notes_of(request).fault or request.params.get("cursor"):
        return

    for skill in _skills_around(seen, f"{uri}/"):
        is_promised = {
            "resources/read": uri in skill.manifest,
            "skills/get": uri == unquote(skill.entry["uri"]),
            DIRECTORY_READ: any(listed.startswith(f"{uri}/") for listed in skill.manifest),
        }
        if is_promised.get(request.method):
            detail = f"{request.method} got {code} for {quote(uri)}, which a skill's entry has"
            yield _by_age(Finding("skill-part-missing", detail), skill, seen.frame.time)
            return
