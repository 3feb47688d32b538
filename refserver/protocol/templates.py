"""URI templates (RFC 6570) in reverse: from a URI to the values of the variables."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from refserver.protocol.text import is_uri

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_SEGMENT, _SEGMENTS, _ANYTHING = map(re.compile, ("[^/?#]+", "[^?#]+", ".+"))
# For each operator: what stands before its first variable and before each later one, and what a value may hold.
_OPERATORS = {
    "": ("", ",", _SEGMENT),
    "+": ("", ",", _ANYTHING),
    "#": ("#", ",", _ANYTHING),
    ".": (".", ".", _SEGMENT),
    "/": ("/", "/", _SEGMENT),
    ";": (";{}=", ";{}=", re.compile("[^/?#;]+")),
}
# What leaves a folder when joined to it, on POSIX or Windows: a root, a drive or a `..`. NUL cuts a path short.
_ROOTED = re.compile(r"[/\\]|[A-Za-z]:")
_CLIMBS = re.compile(r"(^|[/\\:])\.\. *([/\\]|$)|\x00")

Values = dict[str, str | list[str]]


@dataclass(frozen=True)
class _Piece:
    """Literal text, and then perhaps a variable. The two may be left out together if `is_optional`."""

    text: str
    name: str = ""
    allowed: re.Pattern[str] = _SEGMENT
    is_optional: bool = False


class Template:
    """Raises ValueError for one that cannot be matched. A plain URI is a template with no `names`."""

    def __init__(self, template: str, *, guards_paths: bool = True) -> None:
        outline, self._guards_paths = _EXPRESSION.sub("x", template), guards_paths
        if "{" in outline or "}" in outline:
            raise ValueError("the URI template has a brace with no partner")
        if not is_uri(outline):
            raise ValueError("the URI needs a scheme, as in notes://today, and no spaces")
        self.names: list[str] = []
        self.required: list[str] = []
        self._pieces: list[_Piece] = []
        self._query: list[str] = []
        self._lists: set[str] = set()
        # In `file://{+path}` the value is the whole path, so it starts at the root.
        self._whole_path = (
            found[1] if (found := re.match(r"[^:]*:(?://)?\{\+(\w+)", template)) else None
        )
        literal, *rest = _EXPRESSION.split(template)
        self._pieces.append(_Piece(literal))
        for operator, variables, literal in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            for index, variable in enumerate(variables.split(",")):
                self._add(operator, variable, is_first=index == 0)
            if self._query and (literal or operator not in ("?", "&")):
                raise ValueError("{?…} and {&…} must stand at the end of the URI template")
            self._pieces += [_Piece(literal)] if literal else []
        self._has_fixed_query = "?" in outline

    def _add(self, operator: str, variable: str, *, is_first: bool) -> None:
        name = variable.removesuffix("*")
        if not name.isidentifier() or (name != variable and operator not in ("/", "?", "&")):
            raise ValueError(
                f"{{{operator}{variable}}} cannot be matched: a variable is a name, and * needs / ? or &"
            )
        if name in self.names:
            raise ValueError("the URI template repeats a variable")
        self.names.append(name)
        self._lists |= {name} if name != variable else set()
        if operator in ("?", "&"):
            return self._query.append(name)
        first, later, allowed = _OPERATORS[operator]
        self.required += [name] if operator in ("", "+") else []
        text, allowed = (
            (first if is_first else later).format(name),
            _SEGMENTS if name in self._lists else allowed,
        )
        return self._pieces.append(_Piece(text, name, allowed, name not in self.required))

    def match(self, uri: str) -> Values | None:
        """The values, decoded. None if the URI does not fit, or if a value would leave a folder."""
        fields: list[str] = []
        if self._query:  # its fields may come in any order, and unknown ones are ignored
            uri, _, query = uri.partition("&" if self._has_fixed_query else "?")
            fields = query.split("&")
        if not uri.startswith(self._pieces[0].text) or (raw := self._split(uri)) is None:
            return None
        found = {
            name: text.split("/") if name in self._lists else [text] for name, text in raw.items()
        }
        for name, _, text in (field.partition("=") for field in fields):
            if name in self._query:
                found.setdefault(name, []).append(text)
        found = {
            name: [unquote(text, errors="surrogateescape") for text in texts]
            for name, texts in found.items()
        }
        for name, texts in found.items() if self._guards_paths else ():
            if any(
                _CLIMBS.search(text) or (name != self._whole_path and _ROOTED.match(text))
                for text in texts
            ):
                return None
        return {name: texts if name in self._lists else texts[-1] for name, texts in found.items()}

    def _split(self, uri: str) -> dict[str, str] | None:
        """Each variable takes as little as it can. A regular expression would backtrack for hours on a crafted URI."""
        # fits[i][at] is 1 if the pieces from i on match uri[at:]. It is filled from the last piece to the first.
        fits = [bytearray(len(uri)) + b"\1"]
        for piece in reversed(self._pieces):
            after_text = bytearray(len(uri) + 1) if piece.name else fits[0]
            for run in piece.allowed.finditer(uri) if piece.name else ():
                if (end := fits[0].rfind(1, run.start() + 1, run.end() + 1)) > 0:
                    after_text[run.start() : end] = b"\1" * (end - run.start())
            here = bytearray(fits[0] if piece.is_optional else len(uri) + 1)
            for found in re.finditer(f"(?={re.escape(piece.text)})", uri) if piece.text else ():
                here[found.start()] |= after_text[found.start() + len(piece.text)]
            fits.insert(0, here if piece.text else after_text)
        if not fits[0][0]:
            return None
        values, at = {}, 0
        for piece, rest_fits in zip(self._pieces, fits[1:], strict=True):
            start = at + len(piece.text)
            if not piece.name:
                at = start
            elif uri.startswith(piece.text, at) and (most := piece.allowed.match(uri, start)):
                end = rest_fits.find(1, start + 1, most.end() + 1)
                if end > 0:
                    values[piece.name], at = uri[start:end], end
        return values
