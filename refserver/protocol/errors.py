"""The table of error classes (its rows are in errors.toml), and `Problem`, one occurrence of a class."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from refserver.protocol.revisions import Era

Party = Literal["client", "server", "issuer", "nobody"]
Effect = Literal["refused", "failed", "dropped", "tolerated", "observed"]
ByEra = int | dict[Era, int] | None


@dataclass(frozen=True)
class ErrorClass:
    name: str
    summary: str
    party: Party
    effect: Effect
    remedy: str
    code: ByEra = None
    status: ByEra = None
    message: str | None = None
    reported: bool = False
    level: Literal["MUST", "SHOULD", "MAY", "advice"] | None = None
    clause: str | None = None
    modern_clause: str | None = None
    before: list[str] | None = None
    binds: Party | None = None
    fails: bool = False

    def code_in(self, era: Era) -> int | None:
        return self.code[era] if isinstance(self.code, dict) else self.code

    def status_in(self, era: Era) -> int | None:
        return self.status[era] if isinstance(self.status, dict) else self.status


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MESSAGES = {int(code): str(message) for code, message in _TABLE["messages"].items()}
RESERVED_CODES = range(_TABLE["reserved"]["from"], _TABLE["reserved"]["to"] + 1)
RETIRED_CODES = tuple(_TABLE["retired"])
PROSE = _TABLE["prose"]
CLASSES = {name: ErrorClass(name, **row) for name, row in _TABLE["classes"].items()}


class Problem(Exception):
    """What went wrong with one message.

    `detail` is specific, and quotes outside text with `quote`. `message` and `data` go to the client
    as they are, or `exact` as the whole error. `offset` is the offending byte of the frame. `rule` is a level
    and a clause, where those of the class do not fit this occurrence.
    """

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
        self.error_class = CLASSES[class_name]
        self.detail = detail
        self.message = message
        self.data = data or {}
        self.exact = exact
        self.offset = offset
        self.rule = rule
        self.__cause__ = cause

    def error(self, era: Era) -> dict[str, Any] | None:
        """The JSON-RPC error object, or None for a class that sends none."""
        row = self.error_class
        code = row.code_in(era)
        if code is None or self.exact:
            return self.exact
        error = {"code": code, "message": self.message or row.message or MESSAGES[code]}
        # A reported failure may show the server's insides, so the client gets no `data`.
        if not row.reported:
            error["data"] = {
                **self.data,
                "class": row.name,
                "detail": self.detail,
                "remedy": row.remedy,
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
