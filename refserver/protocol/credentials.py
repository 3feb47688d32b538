"""The one rule for what is a credential: the value of anything with a name like one, wherever it recurs."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

MASK = "[masked]"
# A value this long cannot be guessed, so its mask can have a few digits of its hash, to tell two apart.
_FINGERPRINTED = 20

# A name that holds one of the first, or has one of the second as a word. Words may be joined in camel case.
_PARTS = "authori[sz]ation|authentication|cookie|token|secret|passw|passphrase|credential|signature|(api|access)key"
_WORDS = "auth|oauth|jwt|sig|key|pass|pwd|pat|bearer|assertion|verifier"
_NAME = re.compile(
    rf"(?i:{_PARTS})|((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_WORDS})(?![a-z])(?<![A-Z](?=[A-Z]))"
)

# OAuth's metadata is full of names that only speak of credentials.
_ABOUT_ONE = re.compile(
    r"_(endpoint|supported|servers|type|type_hint|auth_method|expires_at)$|^www-authenticate$",
    re.IGNORECASE,
)

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+\'"""
# `%3D` is the `=` of a URL within a URL. No `++` around the look-ahead: before Python 3.11.5 that skips the match.
_ASSIGNED = re.compile(r"(?:(?<![\w.%-])|(?<=%3D))([\w.%-]+?)\]?(?:=|%3D)", re.IGNORECASE)
_ASSIGNED_VALUE = re.compile(rf"""{_QUOTED}|[^\s&#"'<>\\]*""")
_LABELLED = re.compile(
    r"""(?<![\w-])([\w-]++)(?<!Error)(?<!Exception)\\?["']?[ \t]*+:[ \t]*+(?!(?:true|false|null)[,}])"""
)
_LABELLED_VALUE = re.compile(rf"{_QUOTED}|[^\r\n]*")
_UNNAMED = re.compile(r"(?<=://)[^\s/?#@\"']++(?=@)|(?<=Bearer )[\w.~+/-]{8,}+(?!=[\"\w\\])=*+")
_JSON_MEMBER = re.compile(r'("(\w{1,40})"\s*+:\s*+")([^"\\]++)(?=")')
_NAMED_PART = re.compile(r'(name="(\w{1,40})"\r?\n(?:[^\r\n]++\r?\n){0,3}\r?\n)([^\r\n]++)')
_HEADER_LINE = re.compile(r"(?m)^([ \t]*+[\w-]++)([: \t]++)(.*+(?:\n[ \t].*+)*+)")

# A short value or a plain word, as in AUTH_MODE=required, is masked at its name alone: it would be found everywhere.
_NOT_FOLLOWED = re.compile(r".{0,7}|[A-Z]?[a-z_]{0,15}", re.DOTALL)
_MOST_FOLLOWED = 64


@lru_cache(maxsize=256)
def is_credential(name: str) -> bool:
    return _NAME.search(name := unquote(name)) is not None and not _ABOUT_ONE.search(name)


def is_form(text: str) -> bool:
    return re.match(r"\w+=", text) is not None


def _mask_of(value: str) -> str:
    if len(secret := unquote(value).rpartition(" ")[2]) < _FINGERPRINTED:
        return MASK
    return f"{MASK}~{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:6]}"


class Masker:
    """Masks by name, and remembers the latest values, so as to mask them where they are echoed without one."""

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}

    def remember(self, value: str) -> str:
        """Returns the mask. Of `Bearer x` and `a=x; b=y`, the parts are remembered too."""
        if MASK in value:
            return value if re.fullmatch(rf"{re.escape(MASK)}~\w{{6}}", value) else MASK
        if value not in self.seen:
            parts = (
                [part.partition("=")[2] for part in value.split(";")]
                if "=" in value.rstrip("=")
                else []
            )
            for part in (
                value,
                unquote(value),
                quote(value, "", errors="replace"),
                value.partition(" ")[2],
                *parts,
            ):
                if not _NOT_FOLLOWED.fullmatch(part):
                    self.seen[part] = _mask_of(part)
            self.seen = dict(list(self.seen.items())[-_MOST_FOLLOWED:])
        return self.seen.get(value) or _mask_of(value)

    def echoes(self, text: str) -> str:
        for value, mask in self.seen.items():
            if value in text:
                text = text.replace(value, mask)
        return text

    def fields(self, text: str) -> str:
        """`name=value` as in a URL, a form or a log line, the user and password of a URL, and a bearer token."""
        if "=" in text or "%" in text:
            text = self._after_names(text, _ASSIGNED, _ASSIGNED_VALUE)
        if "@" in text or "Bearer " in text:
            text = _UNNAMED.sub(lambda found: self.remember(found[0]), text)
        return self.echoes(text)

    def prose(self, text: str) -> str:
        """Also `name: value`, as logs and JSON have it. Such a name is only a hint, so its value is not remembered."""
        once = Masker()
        return self.echoes(once.fields(once._after_names(text, _LABELLED, _LABELLED_VALUE)))

    def sign_in_body(self, text: str) -> str:
        """A form, or what a client sends by mistake in its place: JSON, or a form in several parts."""

        def value(found: re.Match[str]) -> str:
            return (
                found[1] + self.remember(found[3])
                if found[2] == "code" or is_credential(found[2])
                else found[0]
            )

        return (
            self.fields(text)
            if is_form(text)
            else self.prose(_NAMED_PART.sub(value, _JSON_MEMBER.sub(value, text)))
        )

    def header(self, name: str, value: str) -> str:
        if name[:4].lower() == "mcp-":  # these repeat the body, whose bytes are kept
            return MASK if is_credential(name) else self.echoes(value)
        return self.remember(value) if is_credential(name) else self.fields(value)

    def raw_http(self, text: str) -> str:
        """A request that could not be parsed. The headers of HTTP/2 are compressed, so all of them go."""

        def line(found: re.Match[str]) -> str:
            return (
                found[1] + found[2] + self.remember(found[3].strip())
                if is_credential(found[1])
                else found[0]
            )

        return (
            text[:24]
            if text.startswith("PRI * HTTP/2")
            else self.prose(_HEADER_LINE.sub(line, text))
        )

    def command(self, words: Iterable[str]) -> list[str]:
        """Also `--name value`, and a word that is all `NAME=value` or `Name: value`."""
        masked, flag = [], ""
        for word in words:
            named = re.fullmatch(r"([\w-]+)(=|: +)(.*)", word, re.DOTALL)
            if (
                flag.startswith("-")
                and "=" not in flag
                and is_credential(flag)
                and not word.startswith("--")
            ):
                masked.append(self.remember(word))
            elif named and is_credential(named[1]):
                masked.append(named[1] + named[2] + self.remember(named[3]))
            else:  # the word may be a whole command line, as after `sh -c`
                inner = self.prose(self.fields(word))
                masked.append(" ".join(self.command(inner.split(" "))) if " " in inner else inner)
            flag = word
        return masked

    def _after_names(self, text: str, names: re.Pattern[str], values: re.Pattern[str]) -> str:
        kept, end = [], 0
        for name in names.finditer(text):
            is_oauth_code = name[1] == "code" and text[name.start() - 1 : name.start()] in (
                "",
                "?",
                "&",
                "#",
                ";",
            )
            if name.start() >= end and (is_oauth_code or is_credential(name[1])):
                value = values.match(text, name.end())
                if value and value[0]:
                    mark = value[0][0] if value[0][0] in "\"'" else ""
                    kept += [
                        text[end : name.end()],
                        mark,
                        self.remember(value[0].strip(mark)),
                        mark,
                    ]
                    end = value.end()
        return "".join([*kept, text[end:]])
