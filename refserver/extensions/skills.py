"""The skills extension: `serve_skills(server, "my-skills")`.

Each file of a skill is an ordinary resource. Three methods describe them. The specification is
`specification/stable/skills.mdx` in github.com/modelcontextprotocol/ext-skills.
"""

import logging
import mimetypes
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from refserver import InvalidParams, Server
from refserver.extensions import skill_folder
from refserver.extensions.skill_folder import Place, Skill, SkillFolder
from refserver.extensions.skill_format import DIRECTORY, MAIN_FILE, digest_of

__all__ = ["serve_skills"]

_NAME = "io.modelcontextprotocol/skills"
_LONGEST_QUOTED_URI = 200

Json = dict[str, Any]


def serve_skills(server: Server, folder: str | PathLike[str], *, strict: bool = False) -> None:
    """Serve every skill in a folder, at any depth. The files are read now, and never again.

    A faulty skill is left out, and a warning names its file and the cause. If no skill is sound,
    or with `strict`, it raises ValueError instead, and nothing is served.
    """
    found = skill_folder.read(Path(folder).expanduser())
    if found.faults and (strict or not found.skills):
        raise ValueError("; ".join(found.faults))
    if not found.skills:
        raise ValueError(f"{folder}: it has no {MAIN_FILE}")
    for fault in found.faults:
        logging.getLogger(__name__).warning("refserver: a skill is not served: %s", fault)

    entries = {_uri_of((*skill.place, MAIN_FILE)): _entry_of(skill) for skill in found.skills}
    listings = _listings_of(found)
    children = _children_by_directory(found, listings)

    server.extension(_NAME, {"directoryRead": True})
    for place, content in found.files.items():
        _serve_file(server, listings[place], content)

    @server.method("skills/list", paged="skills", cache_scope="public")
    async def list_skills() -> Json:
        return {"skills": list(entries.values())}

    @server.method("skills/get", cache_scope="public")
    async def get_skill(uri: str) -> Json:
        if uri not in entries:
            hint = f"a skill's URI ends in /{MAIN_FILE}, and skills/list has them all"
            raise InvalidParams(f"no skill has the URI {_quoted(uri)}; {hint}")
        return {"skill": entries[uri]}

    @server.method("resources/directory/read", paged="resources")
    async def read_directory(uri: str) -> Json:
        if uri not in children:
            hint = "a directory's URI is that of a file in it, without its last slash and name"
            raise InvalidParams(f"no directory has the URI {_quoted(uri)}; {hint}")
        return {"resources": children[uri]}


def _uri_of(place: Place) -> str:
    return "skill://" + "/".join(quote(name, safe="") for name in place)


def _quoted(uri: str) -> str:
    return ascii(uri[:_LONGEST_QUOTED_URI])


def _entry_of(skill: Skill) -> Json:
    manifest = [
        {"uri": _uri_of(place), "digest": digest_of(content), "size": len(content)}
        for place, content in skill.files.items()
    ]
    uri = _uri_of((*skill.place, MAIN_FILE))
    return {"uri": uri, "frontmatter": skill.front_matter, "resources": manifest}


def _listings_of(found: SkillFolder) -> dict[Place, Json]:
    """Each file and directory, as a resource."""
    listings = {}
    for place in found.directories:
        listings[place] = {"uri": _uri_of(place), "name": place[-1], "mimeType": DIRECTORY}
    for place, content in found.files.items():
        mime_type = _mime_type_of(place[-1], content)
        listings[place] = {"uri": _uri_of(place), "name": place[-1], "mimeType": mime_type}

    for skill in found.skills:
        listing = listings[*skill.place, MAIN_FILE]
        listing["name"] = skill.front_matter["name"]
        listing["description"] = skill.front_matter["description"]
    return listings


def _children_by_directory(
    found: SkillFolder, listings: dict[Place, Json]
) -> dict[str, list[Json]]:
    children: dict[str, list[Json]] = {_uri_of(place): [] for place in found.directories}
    for place in sorted(listings):
        if len(place) > 1:
            children[_uri_of(place[:-1])].append(listings[place])
    return children


def _serve_file(server: Server, listing: Json, content: bytes) -> None:
    # Text keeps its BOM and its line ends, since the digest is that of the raw bytes.
    served = _text_or_bytes(content)

    @server.resource(
        listing["uri"],
        name=listing["name"],
        description=listing.get("description"),
        mime_type=listing["mimeType"],
    )
    async def read_file() -> str | bytes:
        return served


def _text_or_bytes(content: bytes) -> str | bytes:
    try:
        return content if b"\0" in content else content.decode()
    except UnicodeError:
        return content


def _mime_type_of(name: str, content: bytes) -> str:
    if name.endswith(".md"):  # not every system's table has it
        return "text/markdown"

    mime_type, compression = mimetypes.guess_type(name)
    if mime_type and not compression:
        return mime_type
    return "text/plain" if isinstance(_text_or_bytes(content), str) else "application/octet-stream"
