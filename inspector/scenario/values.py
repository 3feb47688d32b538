"""The values that a script's placeholders stand for."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from inspector.scenario.steps import Send, Spoil, Step
from inspector.values import placeholders
from inspector.values.json_source import text_of
from inspector.values.lenient import dumps, loads

S = TypeVar("S", bound=Step)

# `${half.NAME}` is the first half of the string that was saved as NAME.
HALF = "half"

_ONE_PLACEHOLDER = re.compile(r"\$\{([\w.]+)\}")


class Values:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        # What `save` has taken from messages. These are JSON values.
        self.saved: dict[str, Any] = {}

    def save(self, name: str, value: Any) -> None:
        text = str(value)
        self.saved[name] = value
        self.saved[f"{HALF}.{name}"] = text[: len(text) // 2]

    def as_text(self) -> dict[str, str]:
        """For a header, in which a saved string stands with no quotes."""
        strings = {name: item for name, item in self.saved.items() if isinstance(item, str)}
        return {**self.as_json(), **strings}

    def as_json(self) -> dict[str, str]:
        """For exact bytes, in which a saved value is written as JSON."""
        encoded = {name: _as_json(value) for name, value in self.saved.items()}
        return {**self._texts, **encoded}

    def fill(self, step: S) -> S:
        """The step with its placeholders filled. Those in exact bytes are left to the endpoint."""
        if isinstance(step, Send | Spoil):
            return step

        fields = msgspec.structs.asdict(step)
        return type(step)(**{name: self._filled(value) for name, value in fields.items()})

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, str) or "${" not in value:
            return value

        # A string that is one saved value becomes that value, whatever its type.
        alone = _ONE_PLACEHOLDER.fullmatch(value)
        if alone and alone[1] in self.saved:
            return self.saved[alone[1]]
        if alone and alone[1].startswith("number."):
            return loads(self._texts[alone[1]])

        # A text is kept as it stands inside a JSON string.
        strings = {name: text_of(f'"{text}"') for name, text in self._texts.items() if "." in name}
        strings |= {name: item for name, item in self.saved.items() if isinstance(item, str)}
        return placeholders.fill_text(value, {**self.as_json(), **strings})

    def save_absent(self, names: list[str]) -> None:
        """The message did not come, and the script goes on. Each name keeps any value it had."""
        for name in names:
            if name not in self._texts:
                self.saved.setdefault(name, None)
                self.saved.setdefault(f"{HALF}.{name}", None)


def _as_json(value: Any) -> str:
    return dumps(value).decode(errors="replace")
