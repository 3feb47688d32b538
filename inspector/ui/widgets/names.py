"""Shortens long names so that they can still be told apart."""

from collections import defaultdict

# Characters that are kept on each side of the place where two names differ.
_CONTEXT = 4


def told_apart(names: list[str], width: int) -> dict[str, str]:
    """A form of each name that has at most `width` characters."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_without_middle(name, width)].append(name)

    shortened = {}
    for usual_form, group in alike.items():
        for name in group:
            shortened[name] = usual_form
        if len(group) > 1:
            start = max(0, _shared_length(min(group), max(group)) - _CONTEXT)
            shortened.update({name: _from(name, start, width) for name in group})
    return shortened


def _without_middle(name: str, width: int) -> str:
    """Long names often share their start, and sometimes their end."""
    if len(name) <= width:
        return name
    head = width // 3
    return name[:head] + "…" + name[len(name) - (width - head - 1) :]


def _from(name: str, start: int, width: int) -> str:
    rest = "…" + name[start:]
    return rest if len(rest) <= width else rest[: width - 1] + "…"


def _shared_length(one: str, other: str) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, len(one))
