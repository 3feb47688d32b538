"""Where two JSON values differ."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from inspector.wire.lenient import dumps
from refserver.protocol.text import shorten, visible

_ABSENT = object()


def differences(
    one: Any, other: Any, ignored: Collection[str] = (), path: str = ""
) -> Iterator[tuple[str, str, str]]:
    """Each path at which they differ, with both values in short. What is `ignored` is not compared.

    It holds keys, which match at any depth, and paths such as `result.content[*].text`, where *
    stands for any key or index.
    """
    if any(_is_at(path.removeprefix("."), each) for each in ignored):
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for key in {**one, **other}:
            if key not in ignored:
                yield from differences(
                    one.get(key, _ABSENT), other.get(key, _ABSENT), ignored, f"{path}.{key}"
                )
    elif isinstance(one, list) and isinstance(other, list):
        for index in range(max(len(one), len(other))):
            pair = [items[index] if index < len(items) else _ABSENT for items in (one, other)]
            yield from differences(pair[0], pair[1], ignored, f"{path}[{index}]")
    elif one != other or isinstance(one, bool) != isinstance(other, bool):
        yield visible(shorten(path.removeprefix("."), 120)), brief(one), brief(other)


def _is_at(path: str, pattern: str) -> bool:
    return re.fullmatch(re.escape(pattern).replace(r"\*", r"[^.\[\]]*"), path) is not None


def brief(value: Any) -> str:
    return (
        "(absent)"
        if value is _ABSENT
        else visible(shorten(dumps(value).decode(errors="surrogateescape"), 160))
    )
