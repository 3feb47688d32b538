"""Checks on one skill's entry, and on a file against its entry. The client uses these too."""

import base64
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import yaml

from inspector.checks import shapes
from inspector.checks.finding import Finding
from inspector.values.lenient import dig, messages_in
from refserver.extensions import skill_format
from refserver.extensions.skill_format import MAIN_FILE, MOST_BYTES, MOST_FILES
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent, quote, visible

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?")
_LONGEST_PLAIN_VALUE = 100


def root_of(entry: Json) -> str:
    """The URI of the skill's directory, without percent-encoding."""
    return unquote(str(entry.get("uri"))).removesuffix(f"/{MAIN_FILE}")


def manifest_of(entry: Json) -> dict[str, Json]:
    """Its files by their URIs, without percent-encoding. A dynamic skill has none."""
    return {unquote(str(file.get("uri"))): file for file in messages_in(entry.get("resources"))}


def check_entry(entry: Json, revision: str) -> Iterator[Finding]:
    for finding in _check_entry(entry, revision):
        finding.subject = str(entry.get("uri"))
        yield finding


def _check_entry(entry: Json, revision: str) -> Iterator[Finding]:
    uri = entry.get("uri")
    named = f"skill {quote(uri)}"

    fault = shapes.misfit("extensions", "skill", revision, entry, "entry") or _fault_in(entry)
    if fault:
        yield Finding("skill-entry-invalid", f"{named}: {fault}")
        return
    if entry["resources"] == "dynamic":
        return

    if unquote(entry["uri"]) not in manifest_of(entry):
        yield Finding("skill-manifest-incomplete", f"{named}: its manifest lacks {MAIN_FILE}")

    count = len(entry["resources"])
    size = sum(file["size"] for file in entry["resources"])
    if count > MOST_FILES or size > MOST_BYTES:
        yield Finding("skill-too-large", f"{named} has {count:,} files and {size:,} bytes")


def _fault_in(entry: Json) -> str | None:
    """The entry has the right shape."""
    if not entry["uri"].endswith(f"/{MAIN_FILE}"):
        return f"its URI does not end in /{MAIN_FILE}"

    root = root_of(entry)
    try:
        skill_format.check_fields(entry["frontmatter"], root.rpartition("/")[2])
    except ValueError as error:
        return visible(str(error))

    files = messages_in(entry["resources"])
    if len(manifest_of(entry)) < len(files):
        return "its manifest has a file twice"

    for file in files:
        uri = unquote(file["uri"])
        if not uri.startswith(f"{root}/") or ".." in uri.split("/"):
            return f"{quote(file['uri'])} is outside its directory"
        if not _DIGEST.fullmatch(file["digest"]):
            return f"the digest {quote(file['digest'])} is not sha256: and 64 lowercase hex digits"
    return None


def check_file(entry: Json, uri: str, result: Json) -> Finding | None:
    """`result` is that of `resources/read`."""
    content = _content_in(result, uri)
    if content is None or MASK.encode() in content:
        return None

    listed = manifest_of(entry).get(unquote(uri))
    if listed and listed.get("size") != len(content):
        detail = (
            f"{quote(uri)} has {len(content)} bytes; its entry says {quote(listed.get('size'))}"
        )
        return Finding("skill-content-differs", detail, subject=uri)
    if listed and listed.get("digest") != skill_format.digest_of(content):
        detail = f"{quote(uri)} has another digest than its entry"
        return Finding("skill-content-differs", detail, subject=uri)

    if unquote(uri) == unquote(str(entry.get("uri"))):
        difference = _difference_in_front_matter(entry.get("frontmatter"), content)
        if difference:
            return Finding("skill-front-matter-differs", f"{quote(uri)}: {difference}", subject=uri)
    return None


def _content_in(result: Json, uri: str) -> bytes | None:
    for item in messages_in(result.get("contents")):
        if unquote(str(item.get("uri"))) != unquote(uri):
            continue
        try:
            if isinstance(item.get("text"), str):
                return as_sent(item["text"])
            return base64.b64decode(item["blob"], validate=True)
        except (KeyError, TypeError, ValueError):
            return None  # the check of the result's shape finds this
    return None


def _difference_in_front_matter(listed: Any, content: bytes) -> str | None:
    try:
        written = skill_format.front_matter_of(content)
    except skill_format.Unsupported:
        return None  # another parser may read it
    except ValueError as error:
        return str(error)

    if not isinstance(listed, dict):
        return None
    for key in {**written, **listed}:
        if key not in listed:
            return f"the file has the field {quote(key)}, and the entry does not"
        if key not in written:
            return f"the entry has the field {quote(key)}, and the file does not"
        if not _may_be_equal(written[key], listed[key]):
            values = f"{quote(written[key])} in the file, and {quote(listed[key])} in the entry"
            return f"the field {quote(key)} is {values}"
    return None


def _may_be_equal(written: Any, listed: Any) -> bool:
    """No clause names a version of YAML, and parsers give unquoted values different types."""
    if isinstance(written, dict) and isinstance(listed, dict):
        has_same_keys = written.keys() == listed.keys()
        return has_same_keys and all(
            _may_be_equal(written[key], dig(listed, key)) for key in written
        )
    if isinstance(written, list) and isinstance(listed, list):
        return len(written) == len(listed) and all(map(_may_be_equal, written, listed))

    if isinstance(written, str) and isinstance(listed, str):
        is_a_date = _DATE.match(written) and listed.startswith(written[:10])
        return written.rstrip("\n") == listed.rstrip("\n") or bool(
            is_a_date and listed.endswith("Z")
        )
    return bool(_as_in_yaml_1_1(written) == _as_in_yaml_1_1(listed))


def _as_in_yaml_1_1(value: Any) -> Any:
    if not isinstance(value, str) or len(value) > _LONGEST_PLAIN_VALUE:
        return value
    try:
        return yaml.safe_load(value) if re.fullmatch(r"[\w.:+~-]*", value) else value
    except (yaml.YAMLError, ValueError):
        return value
