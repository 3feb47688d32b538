"""Matching a URI against a URI template (RFC 6570), to get the values of its variables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from refserver import system
from refserver.protocol.text import is_uri

Values = dict[str, str | list[str]]

# An expression such as `{?a,b}`. The groups are its operator and its variables.
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
# A template such as `file://{+path}`, whose variable starts at the root. The group is its name.
_ABSOLUTE_FILE = re.compile(r"file:(?://)?\{\+(\w+)", re.IGNORECASE)

# The characters that a variable can match.
_SEGMENT = re.compile("[^/?#]+")
_SEGMENTS = re.compile("[^?#]+")
_PARAMETER = re.compile("[^/?#;]+")
_ANYTHING = re.compile(".+")

# A value that starts at a root or at a Windows drive.
_ABSOLUTE_PATH = re.compile(r"[/\\]|[A-Za-z]:")
# A `..` segment, also with the trailing spaces that Windows ignores. Or NUL, which ends a path.
_PATH_TRAVERSAL = re.compile(r"(^|[/\\:])\.\. *([/\\]|$)|\x00")


class _Operator(NamedTuple):
    # The text before the first variable, and before each later one. `{}` is the variable's name.
    first_prefix: str
    later_prefix: str
    allowed: re.Pattern[str]
    is_optional: bool


_OPERATORS = {
    "": _Operator("", ",", _SEGMENT, is_optional=False),
    "+": _Operator("", ",", _ANYTHING, is_optional=False),
    "#": _Operator("#", ",", _ANYTHING, is_optional=True),
    ".": _Operator(".", ".", _SEGMENT, is_optional=True),
    "/": _Operator("/", "/", _SEGMENT, is_optional=True),
    ";": _Operator(";{}=", ";{}=", _PARAMETER, is_optional=True),
}
_QUERY_OPERATORS = ("?", "&")
_LIST_OPERATORS = ("/", "?", "&")


@dataclass(frozen=True)
class _Piece:
    """Literal text, followed by a variable if `name` is set.

    Attributes:
        allowed: The characters that the variable can match.
        is_optional: Whether the URI may omit the whole piece.
    """

    text: str
    name: str = ""
    allowed: re.Pattern[str] = _SEGMENT
    is_optional: bool = False


class Template:
    """A parsed URI template. A plain URI is a template with no variables.

    Raises ValueError if the template is malformed, or has a form that cannot be matched.

    Args:
        guards_paths: Reject values that would escape from a directory when joined to it.

    Attributes:
        names: All the variables, in order.
        required: The variables that every matching URI has.
    """

    def __init__(self, template: str, *, guards_paths: bool = True) -> None:
        sample_uri = _EXPRESSION.sub("x", template)
        if "{" in sample_uri or "}" in sample_uri:
            raise ValueError("the URI template has a brace with no partner")
        if not is_uri(sample_uri):
            raise ValueError("the URI needs a scheme, as in notes://today, and no spaces")

        absolute = _ABSOLUTE_FILE.match(template)
        if absolute and guards_paths:
            name = absolute[1]
            raise ValueError(
                f"{name} would be an absolute path, which leaves any folder that it is joined to: "
                f"write file:///{{+{name}}}, or check the path yourself and pass guard_paths=False"
            )

        self.names: list[str] = []
        self.required: list[str] = []
        self._pieces: list[_Piece] = []
        self._query_names: list[str] = []
        self._list_names: set[str] = set()
        self._guards_paths = guards_paths

        # If the template has a literal query, the query variables follow it after an `&`.
        self._query_separator = "&" if "?" in sample_uri else "?"

        self._parse(template)

    def _parse(self, template: str) -> None:
        # After the first literal, each expression gives three items: its operator, its variables,
        # and the literal that follows it.
        first_literal, *rest = _EXPRESSION.split(template)
        self._pieces.append(_Piece(first_literal))

        for start in range(0, len(rest), 3):
            operator, variables, literal = rest[start : start + 3]
            for index, variable in enumerate(variables.split(",")):
                self._add_variable(operator, variable, is_first=index == 0)

            if self._query_names and (literal or operator not in _QUERY_OPERATORS):
                raise ValueError("{?…} and {&…} must stand at the end of the URI template")
            if literal:
                self._pieces.append(_Piece(literal))

    def _add_variable(self, operator: str, variable: str, *, is_first: bool) -> None:
        name = variable.removesuffix("*")
        is_list = variable.endswith("*")

        if not name.isidentifier() or (is_list and operator not in _LIST_OPERATORS):
            raise ValueError(
                f"{{{operator}{variable}}} cannot be matched: "
                "a variable is a name, and * needs / ? or &"
            )
        if name in self.names:
            raise ValueError("the URI template repeats a variable")

        self.names.append(name)
        if is_list:
            self._list_names.add(name)

        if operator in _QUERY_OPERATORS:
            self._query_names.append(name)
            return

        rule = _OPERATORS[operator]
        if not rule.is_optional:
            self.required.append(name)

        prefix = rule.first_prefix if is_first else rule.later_prefix
        allowed = _SEGMENTS if is_list else rule.allowed
        self._pieces.append(_Piece(prefix.format(name), name, allowed, rule.is_optional))

    def match(self, uri: str) -> Values | None:
        """The decoded values. None if the URI does not match, or if a value is an unsafe path."""
        query = None
        if self._query_names:
            uri, _, query = uri.partition(self._query_separator)

        if not uri.startswith(self._pieces[0].text):
            return None
        matched = _match_pieces(self._pieces, uri)
        if matched is None:
            return None

        encoded: dict[str, list[str]] = {}
        for name, text in matched.items():
            encoded[name] = text.split("/") if name in self._list_names else [text]

        if query is not None:
            # The fields may be in any order. Unknown fields are ignored.
            for field in query.split("&"):
                name, _, text = field.partition("=")
                if name in self._query_names:
                    encoded.setdefault(name, []).append(text)

        values: Values = {}
        for name, texts in encoded.items():
            decoded = [unquote(text, errors="surrogateescape") for text in texts]
            # A handler may join the items of a list, and `//etc` gives an empty first item.
            if not self.allows([*decoded, "/".join(decoded)]):
                return None
            values[name] = decoded if name in self._list_names else decoded[-1]
        return values

    def allows(self, values: Iterable[str]) -> bool:
        """Whether the guard lets these values reach a handler."""
        return not (self._guards_paths and any(map(_is_unsafe_path, values)))


def _is_unsafe_path(value: str) -> bool:
    """Whether the value would escape from a directory, on POSIX or on Windows."""
    if _PATH_TRAVERSAL.search(value) or _ABSOLUTE_PATH.match(value):
        return True
    return system.names_a_device(value)


# One regular expression for a whole template could backtrack for hours on a crafted URI. The
# functions below take linear time for each piece. They work on sets of positions in the URI. Such
# a set is a bytearray of length `len(uri) + 1`, with 1 at each position in the set.


def _match_pieces(pieces: list[_Piece], uri: str) -> dict[str, str] | None:
    """The text of each variable. Each takes as little as it can while the rest still matches."""
    # Going backwards, find `starts[i]`: the positions from which `pieces[i:]` match to the end.
    end_of_uri = bytearray(len(uri) + 1)
    end_of_uri[len(uri)] = 1
    starts = [end_of_uri]
    for piece in reversed(pieces):
        starts.insert(0, _piece_starts(piece, uri, ends=starts[0]))

    if not starts[0][0]:
        return None

    # Going forwards, end each variable at the first position from which the rest matches.
    values = {}
    position = 0
    for piece, ends in zip(pieces, starts[1:], strict=True):
        after_text = position + len(piece.text)
        if not piece.name:
            position = after_text
            continue

        # Only an optional piece can fail the checks below. It is then skipped.
        if not uri.startswith(piece.text, position):
            continue
        longest = piece.allowed.match(uri, after_text)
        if not longest:
            continue
        end = ends.find(1, after_text + 1, longest.end() + 1)
        if end == -1:
            continue

        values[piece.name] = uri[after_text:end]
        position = end
    return values


def _piece_starts(piece: _Piece, uri: str, ends: bytearray) -> bytearray:
    """The positions at which the piece can start, if it must stop at one of `ends`."""
    text_ends = _variable_starts(piece.allowed, uri, ends) if piece.name else ends
    if not piece.text:
        return text_ends

    # A piece that is omitted starts where it ends.
    starts = ends.copy() if piece.is_optional else bytearray(len(ends))

    position = uri.find(piece.text)
    while position != -1:
        if text_ends[position + len(piece.text)]:
            starts[position] = 1
        position = uri.find(piece.text, position + 1)
    return starts


def _variable_starts(allowed: re.Pattern[str], uri: str, ends: bytearray) -> bytearray:
    """The positions at which a non-empty value can start, if it must stop at one of `ends`."""
    starts = bytearray(len(ends))

    # In a run of allowed characters, a value can start anywhere before the last possible end.
    for run in allowed.finditer(uri):
        last_end = ends.rfind(1, run.start() + 1, run.end() + 1)
        if last_end != -1:
            starts[run.start() : last_end] = b"\1" * (last_end - run.start())
    return starts
