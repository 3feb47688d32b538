"""Reading a folder of skills into memory.

It is read once. So the digests always match the bytes that are served, and no path from a client
ever reaches the file system.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refserver.extensions import skill_format
from refserver.extensions.skill_format import MAIN_FILE, MOST_BYTES, MOST_FILES

# The names of the folders on the way to a file, and its own name.
Place = tuple[str, ...]


@dataclass
class Skill:
    place: Place
    front_matter: dict[str, Any]
    # With those of any skills inside it.
    files: dict[Place, bytes] = field(default_factory=dict)
    size: int = 0


@dataclass
class SkillFolder:
    skills: list[Skill] = field(default_factory=list)
    files: dict[Place, bytes] = field(default_factory=dict)
    directories: list[Place] = field(default_factory=list)


def read(folder: Path) -> SkillFolder:
    """Raises ValueError, which names the file and the cause."""
    root = folder.resolve()
    found = SkillFolder()

    # The folder may itself be one skill.
    place = (root.name,) if (root / MAIN_FILE).exists() else ()
    try:
        _Walk(root, found).read_directory(root, place, enclosing=[], ancestors=[])
    except OSError as error:
        raise ValueError(f"{error.filename}: {error.strerror}") from None

    if not found.skills:
        raise ValueError(f"{folder}: it has no {MAIN_FILE}")
    return found


class _Walk:
    def __init__(self, root: Path, found: SkillFolder) -> None:
        self._root = root
        self._found = found

    def read_directory(
        self, path: Path, place: Place, enclosing: list[Skill], ancestors: list[Path]
    ) -> None:
        if path.resolve() in ancestors:
            raise ValueError(f"{path}: it is a link to a folder that contains it")
        ancestors = [*ancestors, path.resolve()]

        children = list(self._children_of(path))
        if path / MAIN_FILE in children:
            enclosing = [*enclosing, self._read_skill(path / MAIN_FILE, place)]
        elif not enclosing:
            _refuse_a_misspelt_main_file(children)

        skills_before = len(self._found.skills)
        for child in children:
            if child.is_dir():
                self.read_directory(child, (*place, child.name), enclosing, ancestors)
            elif enclosing:
                self._read_file(child, (*place, child.name), enclosing)

        leads_to_a_skill = len(self._found.skills) > skills_before
        if place and (enclosing or leads_to_a_skill):
            self._found.directories.append(place)

    def _children_of(self, path: Path) -> Iterator[Path]:
        for child in sorted(path.iterdir()):
            # Such as .git and .env, which nobody means to publish.
            if child.name.startswith(".") or child.name == "__pycache__":
                continue

            child.stat()  # raises for a link that leads nowhere
            if not child.resolve().is_relative_to(self._root):
                raise ValueError(f"{child}: it is a link that leads out of {self._root}")
            if not child.name.isprintable():
                raise ValueError(f"{str(child)!r}: its name is not printable UTF-8")
            yield child

    def _read_skill(self, path: Path, place: Place) -> Skill:
        content = _content_of(path)
        try:
            fields = skill_format.front_matter_of(content)
            skill_format.check_fields(fields, place[-1])
            json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

        skill = Skill(place, fields)
        self._found.skills.append(skill)
        return skill

    def _read_file(self, path: Path, place: Place, enclosing: list[Skill]) -> None:
        content = _content_of(path)
        self._found.files[place] = content

        for skill in enclosing:
            skill.files[place] = content
            skill.size += len(content)
            if len(skill.files) > MOST_FILES:
                raise ValueError(f"{path}: its skill is over the limit of {MOST_FILES} files")
            if skill.size > MOST_BYTES:
                raise ValueError(f"{path}: its skill is over the limit of {MOST_BYTES:,} bytes")


def _content_of(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"{path}: it is not a regular file")
    with path.open("rb") as file:
        return file.read(MOST_BYTES + 1)


def _refuse_a_misspelt_main_file(paths: list[Path]) -> None:
    for path in paths:
        if path.name.lower() in ("skill.md", "skill.md.txt"):
            raise ValueError(f"{path}: its name must be exactly {MAIN_FILE}")
