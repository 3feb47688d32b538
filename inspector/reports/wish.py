"""What a call should do, as the user says it, and the step of a scenario that tests that."""

from dataclasses import dataclass
from enum import StrEnum

from refserver.protocol.messages import Json

NAME_PATTERN = r"[\w./-]*"

# Where the first text of a result is, for each method that has one.
_TEXT_PATHS = {
    "tools/call": "result.content[0].text",
    "resources/read": "result.contents[0].text",
    "prompts/get": "result.messages[0].content.text",
}


class Wanted(StrEnum):
    """All but the last are kinds that a step can expect."""

    RESULT = "result"
    TOOL_ERROR = "tool-error"
    ERROR = "error"
    AS_RECORDED = "same"


@dataclass(frozen=True)
class Wish:
    wanted: Wanted
    # The whole of the first text of the result, or of the error's message.
    text: str = ""
    # A text that must be anywhere in the response.
    contains: str = ""
    # Of the case, after `mine/`. If it is empty, one is made up.
    name: str = ""

    def as_step(self, method: str) -> Json:
        """Its texts are not yet escaped. Raises ValueError."""
        step: Json = {"expect": self.wanted.value}
        if self.text:
            step["has"] = {self._text_path(method): self.text}
        if self.contains:
            step["contains"] = self.contains
        return step

    def as_poll(self) -> Json:
        """For the `tasks/get` with which a call has ended. It asks until the task has too."""
        has: Json = {"result.status": "failed" if self.wanted is Wanted.ERROR else "completed"}
        if self.wanted is Wanted.TOOL_ERROR:
            has["result.result.isError"] = True
        if self.text:
            is_error = self.wanted is Wanted.ERROR
            has["result.error.message" if is_error else "result.result.content[0].text"] = self.text

        step: Json = {"expect": "result", "poll": True, "has": has}
        if self.contains:
            step["contains"] = self.contains
        return step

    def _text_path(self, method: str) -> str:
        if self.wanted is Wanted.ERROR:
            return "error.message"
        if method not in _TEXT_PATHS:
            raise ValueError(
                f"a result of {method or 'this frame'} has no text; say what it should contain"
            )
        return _TEXT_PATHS[method]
