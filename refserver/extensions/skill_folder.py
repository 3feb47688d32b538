"""Reading a folder of skills into memory.

It is read once. So the digests always match the bytes that are served, and no path from a client
ever reaches the file system.
"""

import json
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refserver.extensions import skill_format
from refserver.extensions.skill_format import MAIN_FILE, MOST_BYTES, MOST_FILES

# The names of the folders on the way to a file, and its own name.
Place = tuple[str, ...]

# Python's cache, and the file in which macOS keeps a folder's icon.
_LEFT_OUT = ("__pycache__", "Icon\r")
# Unicode's categories for a control character, and for a byte that was not UTF-8.
_NOT_IN_A_NAME = ("Cc", "Cs")


@dataclass
class Skill:
    place: Place
    front_matter: dict[str, Any] = field(default_factory=dict)
    # With those of any skills inside it.
    files: dict[Place, bytes] = field(default_factory=dict)
    directories: list[Place] = field(default_factory=list)
    size: int = 0
    is_sound: bool = True


@dataclass
class SkillFolder:
    # Only the sound ones, with their files and the directories that lead to them.
    skills: list[Skill] = field(default_factory=list)
    files: dict[Place, bytes] = field(default_factory=dict)
    directories: list[Place] = field(default_factory=list)
    # Why the others are left out. Each names a file and the cause.
    faults: list[str] = field(default_factory=list)


def read(folder: Path) -> SkillFolder:
    root = folder.resolve()
    walk = _Walk(root)

    # The folder may itself be one skill.
    place = (root.name,) if (root / MAIN_FILE).exists() else ()
    with walk.noting_a_fault_of([]):
        walk.read_directory(root, place, enclosing=[], ancestors=[])

    sound_skills = [skill for skill in walk.skills if skill.is_sound]
    found = SkillFolder(skills=sound_skills, faults=walk.faults)

    directories = set()
    for skill in sound_skills:
        found.files.update(skill.files)
        directories.update(skill.directories)
        directories.update(skill.place[:length] for length in range(1, len(skill.place)))
    found.directories = sorted(directories)
    return found


class _Walk:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.skills: list[Skill] = []
        self.faults: list[str] = []

    @contextmanager
    def noting_a_fault_of(self, skills: list[Skill]) -> Iterator[None]:
        """A fault in the block spoils these skills. Only a skill's first fault is noted."""
        try:
            yield
        except (OSError, ValueError) as error:
            is_news = not skills or any(skill.is_sound for skill in skills)
            if is_news:
                self.faults.append(_describe(error))
            for skill in skills:
                skill.is_sound = False

    def read_directory(
        self, path: Path, place: Place, enclosing: list[Skill], ancestors: list[Path]
    ) -> None:
        if path.resolve() in ancestors:
            raise ValueError(f"{path}: it is a link to a folder that contains it")
        ancestors = [*ancestors, path.resolve()]

        children = _children_of(path)
        if path / MAIN_FILE in children:
            enclosing = [*enclosing, self._read_skill(path / MAIN_FILE, place)]
        elif not enclosing:
            with self.noting_a_fault_of([]):
                _refuse_a_misspelt_main_file(children)

        for skill in enclosing:
            skill.directories.append(place)

        for child in children:
            with self.noting_a_fault_of(enclosing):
                self._check(child)
                if child.is_dir():
                    self.read_directory(child, (*place, child.name), enclosing, ancestors)
                else:
                    self._read_file(child, (*place, child.name), enclosing)

    def _check(self, path: Path) -> None:
        if any(unicodedata.category(character) in _NOT_IN_A_NAME for character in path.name):
            raise ValueError(f"{str(path)!r}: its name has a control character, or is not UTF-8")

        path.stat()  # raises for a link that leads nowhere
        if not path.resolve().is_relative_to(self._root):
            raise ValueError(f"{path}: it is a link that leads out of {self._root}")

    def _read_skill(self, path: Path, place: Place) -> Skill:
        """A fault here does not spoil a skill around it, to which this is an ordinary file."""
        skill = Skill(place)
        self.skills.append(skill)

        with self.noting_a_fault_of([skill]):
            self._check(path)
            skill.front_matter = _checked_front_matter(path, place[-1])
        return skill

    def _read_file(self, path: Path, place: Place, enclosing: list[Skill]) -> None:
        sound_skills = [skill for skill in enclosing if skill.is_sound]
        if not sound_skills:
            return

        content = _content_of(path)
        for skill in sound_skills:
            skill.files[place] = content
            skill.size += len(content)
            with self.noting_a_fault_of([skill]):
                _check_limits(skill, path)


def _describe(error: OSError | ValueError) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)


def _children_of(path: Path) -> list[Path]:
    """Without such as .git and .env, which nobody means to publish."""
    return [
        child
        for child in sorted(path.iterdir())
        if not child.name.startswith(".") and child.name not in _LEFT_OUT
    ]


def _checked_front_matter(path: Path, folder_name: str) -> dict[str, Any]:
    content = _content_of(path)
    try:
        fields = skill_format.front_matter_of(content)
        skill_format.check_fields(fields, folder_name)
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return fields


def _check_limits(skill: Skill, last_file: Path) -> None:
    over = f"{last_file}: the skill {skill.place[-1]!r} is over the limit of"
    if len(skill.files) > MOST_FILES:
        raise ValueError(f"{over} {MOST_FILES} files")
    if skill.size > MOST_BYTES:
        raise ValueError(f"{over} {MOST_BYTES:,} bytes")


def _content_of(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"{path}: it is not a regular file")
    with path.open("rb") as file:
        return file.read(MOST_BYTES + 1)


def _refuse_a_misspelt_main_file(paths: list[Path]) -> None:
    for path in paths:
        if path.name.lower() in ("skill.md", "skill.md.txt"):
            raise ValueError(f"{path}: its name must be exactly {MAIN_FILE}")
