"""The server's error classes, and `Problem`, which is one occurrence of a class.

The classes are rows in errors.toml. A check that fails raises `Problem("invalid-id", detail)`,
and the row says which JSON-RPC code and HTTP status the client gets.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from refserver.protocol.revisions import Era

Party = Literal["client", "server", "issuer", "nobody"]
Effect = Literal[
    "refused",  # no handler ran, and the client gets an error
    "failed",  # the request was accepted, but did not succeed
    "dropped",  # nothing is sent back
    "tolerated",  # the request is served, unless the server is strict
    "observed",  # the inspector saw it in someone else's traffic
]
Level = Literal["MUST", "SHOULD", "MAY", "advice"]

# A code or a status: one for both eras, one for each, or none at all.
ByEra = int | dict[Era, int] | None


@dataclass(frozen=True)
class ErrorClass:
    """One row of the table. The top of errors.toml describes each field."""

    name: str
    summary: str
    party: Party
    effect: Effect
    remedy: str
    code: ByEra = None
    status: ByEra = None
    message: str | None = None
    reported: bool = False
    level: Level | None = None
    clause: str | None = None

    def code_in(self, era: Era) -> int | None:
        if isinstance(self.code, dict):
            return self.code[era]
        return self.code

    def status_in(self, era: Era) -> int | None:
        if isinstance(self.status, dict):
            return self.status[era]
        return self.status


def load_table(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


_TABLE = load_table(Path(__file__).with_name("errors.toml"))

CLASSES = {name: ErrorClass(name, **row) for name, row in _TABLE["classes"].items()}
# The usual `message` of an error, by its code.
MESSAGES = {int(code): str(message) for code, message in _TABLE["messages"].items()}
# Codes that MCP keeps for itself, and codes that 2026-07-28 forbids.
RESERVED_CODES = range(_TABLE["reserved"]["from"], _TABLE["reserved"]["to"] + 1)
RETIRED_CODES = tuple(_TABLE["retired"])


class Problem(Exception):
    """What went wrong with one message.

    Args:
        detail: What happened this time. Outside text in it has been through `quote`.
        message: The error's `message`, in place of the usual one for its code.
        data: More keys for the error's `data`.
        exact: The whole error object, where a handler has chosen it.
        offset: The byte of the frame at which the fault is.
        rule: A level and a clause, where those of the class do not fit this occurrence.
        cause: The exception to give to the exception reporter.
    """

    known_classes: ClassVar[Mapping[str, ErrorClass]] = CLASSES

    def __init__(
        self,
        class_name: str,
        detail: str,
        *,
        message: str | None = None,
        data: dict[str, Any] | None = None,
        exact: dict[str, Any] | None = None,
        offset: int | None = None,
        rule: tuple[str, str | None] | None = None,
        cause: BaseException | None = None,
    ) -> None:
        super().__init__(detail)
        self.error_class = self.known_classes[class_name]
        self.detail = detail
        self.message = message
        self.data = data or {}
        self.exact = exact
        self.offset = offset
        self.rule = rule
        self.__cause__ = cause

    def error(self, era: Era) -> dict[str, Any] | None:
        """The JSON-RPC error object, or None if the class sends no response."""
        if self.exact:
            return self.exact

        error_class = self.error_class
        code = error_class.code_in(era)
        if code is None:
            return None

        message = self.message or error_class.message or MESSAGES[code]
        error: dict[str, Any] = {"code": code, "message": message}

        # The detail of a reported failure may show the server's internals, so it is not sent.
        if not error_class.reported:
            error["data"] = {
                **self.data,
                "class": error_class.name,
                "detail": self.detail,
                "remedy": error_class.remedy,
            }
        return error


def over_capacity(what: str, limit: int, flag: str) -> Problem:
    return Problem("over-capacity", f"the limit of {limit} {what} is reached ({flag})")


def clause_url(clause: str) -> str:
    """The address of a clause such as `rfc8259#section-8.1` or `2026-07-28/basic/index#meta`."""
    if clause.startswith("rfc"):
        return f"https://www.rfc-editor.org/rfc/{clause}"
    if clause.startswith("jsonrpc"):
        return clause.replace("jsonrpc", "https://www.jsonrpc.org/specification", 1)
    if clause.startswith("ext-"):
        return f"https://github.com/modelcontextprotocol/{clause}"
    return f"https://modelcontextprotocol.io/specification/{clause}"
