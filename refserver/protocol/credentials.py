"""Finding credentials in text, and masking them.

A credential is recognised by its name, such as `Authorization` or `api_key`. Its value is then
remembered, so that it is also masked where it appears again without the name.

The patterns run on untrusted text. They use possessive quantifiers (`*+`, `++`), which never
backtrack, to keep the time linear.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

MASK = "[masked]"

# A value this long cannot be guessed from its hash. Its mask gets a few digits of the hash, so
# that a reader can tell two values apart.
_FINGERPRINT_MIN_LENGTH = 20
_FINGERPRINT_DIGITS = 6
_MAX_REMEMBERED = 64

_HTTP2_PREFACE_LENGTH = 24

# Names

# These mark a credential anywhere in a name.
_FRAGMENTS = (
    "authori[sz]ation|authentication|cookie|token|secret|passw|passphrase|credential|signature"
    "|(api|access)key"
)
# These mark a credential only as a whole word: `ssh_key` and `sshKey`, but not `keyboard`.
_WORDS = "auth|oauth|jwt|sig|key|pass|pwd|pat|bearer|assertion|verifier"
# A word starts after a non-letter, or at a capital letter in camel case.
_WORD_START = r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
# A word does not end before a small letter, or between two capital letters.
_WORD_END = r"(?![a-z])(?<![A-Z](?=[A-Z]))"
_CREDENTIAL_NAME = re.compile(f"(?i:{_FRAGMENTS})|{_WORD_START}(?i:{_WORDS}){_WORD_END}")

# Names that describe a credential but do not hold one, such as `token_endpoint`.
_METADATA_NAME = re.compile(
    r"_(endpoint|supported|servers|type|type_hint|auth_method|expires_at)$|^www-authenticate$"
    r"|^(progress_?token|tokenizer|(primary|foreign|sort|partition|cache|public)[_-]?key)$",
    re.IGNORECASE,
)

# `key` by itself is an everyday word. It names a credential after one of these, or in a URL.
_BEFORE_A_SECRET_KEY = re.compile(
    r"(?:(?:api|access|secret|private|signing|auth|licen[cs]e|encryption) |[?&])$", re.IGNORECASE
)
# A parser's word, as in `Unexpected token: }`.
_BEFORE_A_SYNTAX_TOKEN = re.compile(r"(?:unexpected|expected) $", re.IGNORECASE)
_LONGEST_LEAD = 12

# In Set-Cookie, these follow the secret (RFC 6265, 4.1.1).
_COOKIE_ATTRIBUTES = ("domain", "expires", "max-age", "path")

# Places where a value can be

_DOUBLE_QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
_SINGLE_QUOTED = r"'[^'\n]*+'"
_QUOTED = f"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"

# `name=` or `name]=`. In a URL inside another URL, the `=` is written `%3D`.
# The name cannot be possessive around a look-ahead: before Python 3.11.5 that misses the match.
_ASSIGNED_NAME = re.compile(r"(?:(?<![\w.%-])|(?<=%3D))([\w.%-]+?)\]?(?:=|%3D)", re.IGNORECASE)
# The value after it: a quoted string, or everything up to a delimiter.
_ASSIGNED_VALUE = re.compile(rf"""{_QUOTED}|[^\s&#"'<>\\]*""")

# `name:`, as in a log line or in JSON.
_LABEL = re.compile(
    r"(?<![\w-])([\w-]++)"  # the whole name
    r"(?<!Error)(?<!Exception)"  # but not the type of an exception, such as `TokenError:`
    r"""\\?["']?"""  # its closing quote, which may be escaped
    r"[ \t]*+:[ \t]*+"  # the colon
    r"(?!(?:true|false|null)[,}])"  # a JSON constant is not a secret
)
# The value after it: a quoted string, or the rest of the line.
_LABELLED_VALUE = re.compile(rf"{_QUOTED}|[^\r\n]*")

# After a name in quotes, as in JSON: a string, or a number. An object's members are found in turn.
_MEMBER_VALUE = re.compile(
    rf"""{_QUOTED}|\\"[^"\\\n]*+\\"|(?:\[[ \t]*+)(?:{_QUOTED}|[ ,])*+\]|[^\s,{{}}\[\]]*"""
)

# Credentials that have no name.
_UNNAMED_VALUE = re.compile(
    r"(?<=://)[^\s/?#@\"']++(?=@)"  # `user:password` in a URL
    r"|(?<=Bearer )[\w.~+/-]{8,}+(?!=[\"\w\\])=*+"  # a token, but not a parameter of a challenge
)

# A JSON member with a string value, and a field of a multipart form. In both, the groups are all
# the text before the value, the name, and the value.
_JSON_MEMBER = re.compile(r'("(\w{1,40})"\s*+:\s*+")([^"\\]++)(?=")')
_MULTIPART_FIELD = re.compile(r'(name="(\w{1,40})"\r?\n(?:[^\r\n]++\r?\n){0,3}\r?\n)([^\r\n]++)')

# An HTTP header: the name, the separator, and the value with its continuation lines.
_HEADER_LINE = re.compile(r"^([ \t]*+[\w-]++)([: \t]++)(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)

# An argument that is `NAME=value` or `Name: value`: the name, the separator, and the value.
_NAMED_ARGUMENT = re.compile(r"([\w-]+)(=|: +)(.*)", re.DOTALL)

# The flags whose value is a header, which may have no space after its colon.
_HEADER_FLAGS = ("-H", "--header")
_ATTACHED_HEADER = re.compile(r"(-H|--header=)(.+)", re.DOTALL)

# The start of a URL-encoded form.
_FORM_START = re.compile(r"\w+=")

# Values

# A short value or an ordinary word, as in AUTH_MODE=required. It is not remembered, because it
# would also match unrelated text.
_COMMON_VALUE = re.compile(r".{0,7}|[A-Z]?[a-z_]{0,15}", re.DOTALL)

# A count, as in `input tokens: 512`.
_COUNT = re.compile(r"\d{1,9}(?![\w/+-])")
# A word that is too random for anything but a secret.
_RANDOM_WORD = re.compile(r"""["']?(?=[\w.+/=-]*\d)(?=[\w.+/=-]*[A-Za-z])[\w.+/=-]{16,}|["']?sk-""")
# So many characters at the start of a credential are masked too, where a text is cut after them.
_SHORTEST_CUT_ECHO = 4

# A word such as `invalid_redirect_uri`. Many issuers have that under `code` in an error.
_ERROR_CODE = re.compile(r"[a-z]{2,15}([_-][a-z]{2,15})*|[A-Z]{2,15}(_[A-Z]{2,15})*")

# A value that has already been replaced by a mask with a fingerprint.
_FINGERPRINTED_MASK = re.compile(rf"{re.escape(MASK)}~\w{{{_FINGERPRINT_DIGITS}}}")


@lru_cache(maxsize=256)
def is_credential(name: str) -> bool:
    """Whether a header, parameter or variable with this name holds a credential."""
    name = unquote(name)
    if _CREDENTIAL_NAME.search(name) is None:
        return False
    return _METADATA_NAME.search(name) is None


def is_form(text: str) -> bool:
    return _FORM_START.match(text) is not None


class Masker:
    """Masks credentials. There is a method for each kind of text.

    Attributes:
        seen: The most recent credential values, each with its mask.
    """

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}

    def remember(self, value: str) -> str:
        """Remember a credential, and return its mask."""
        if MASK in value:
            return value if _FINGERPRINTED_MASK.fullmatch(value) else MASK

        if value not in self.seen:
            for variant in _variants_of(value):
                if not _COMMON_VALUE.fullmatch(variant):
                    self.seen[variant] = _mask_of(variant)

            most_recent = list(self.seen.items())[-_MAX_REMEMBERED:]
            self.seen = dict(most_recent)

        return self.seen.get(value) or _mask_of(value)

    def echoes(self, text: str) -> str:
        """Mask only the values that are already remembered."""
        for value, mask in self.seen.items():
            if value in text:
                text = text.replace(value, mask)

        if self.seen and "…" in text:
            *cut_pieces, last_piece = text.split("…")
            text = "…".join([*map(self._without_cut_echo, cut_pieces), last_piece])
        return text

    def _without_cut_echo(self, text: str) -> str:
        """A quotation may have been shortened in the middle of a credential."""
        for value in self.seen:
            start = text.rfind(value[:_SHORTEST_CUT_ECHO], max(0, len(text) - len(value)))
            if start >= 0 and value.startswith(text[start:]) and " " not in value:
                return text[:start] + MASK
        return text

    def fields(self, text: str) -> str:
        """Mask `name=value`, the user and password of a URL, bearer tokens, and known values."""
        if "=" in text or "%" in text:
            text = self._mask_named_values(text, _ASSIGNED_NAME, _ASSIGNED_VALUE)
        if "@" in text or "Bearer " in text:
            text = _UNNAMED_VALUE.sub(lambda match: self.remember(match[0]), text)
        return self.echoes(text)

    def prose(self, text: str) -> str:
        """Mask what `fields` does, and also `name: value`.

        In free text a name is only a hint, so the values found here are not remembered.
        """
        temporary = Masker()
        text = temporary._mask_named_values(text, _LABEL, _LABELLED_VALUE)
        text = temporary.fields(text)
        return self.echoes(text)

    def sign_in_body(self, text: str) -> str:
        """Mask the body of an OAuth message: a form, JSON, or a multipart form."""
        if is_form(text):
            return self.fields(text)

        text = _JSON_MEMBER.sub(self._mask_body_field, text)
        text = _MULTIPART_FIELD.sub(self._mask_body_field, text)
        return self.prose(text)

    def header(self, name: str, value: str) -> str:
        """Mask the value of an HTTP header."""
        if name[:4].lower() == "mcp-":
            # These headers repeat parts of the body. Remembering one would alter the body too.
            return MASK if is_credential(name) else self.echoes(value)

        if is_credential(name):
            return self.remember(value)
        return self.fields(value)

    def raw_http(self, text: str) -> str:
        """Mask an HTTP request that could not be parsed."""
        if text.startswith("PRI * HTTP/2"):
            # HTTP/2 headers are compressed and cannot be searched, so keep only the preface.
            return text[:_HTTP2_PREFACE_LENGTH]

        text = _HEADER_LINE.sub(self._mask_header_line, text)
        return self.prose(text)

    def command(self, words: Iterable[str]) -> list[str]:
        """Mask the arguments of a command, including the value in `--name value`."""
        masked = []
        previous = ""
        for word in words:
            if _is_credential_flag(previous) and not word.startswith("--"):
                masked.append(self.remember(word))
            elif previous in _HEADER_FLAGS:
                masked.append(self._mask_header_argument(word))
            elif attached := _ATTACHED_HEADER.fullmatch(word):
                masked.append(attached[1] + self._mask_header_argument(attached[2]))
            else:
                masked.append(self._mask_argument(word))
            previous = word
        return masked

    def _mask_header_argument(self, word: str) -> str:
        name, colon, value = word.partition(":")
        if not colon or not is_credential(name):
            return self._mask_argument(word)
        return word[: len(word) - len(value.lstrip())] + self.remember(value.strip())

    def _mask_argument(self, word: str) -> str:
        named = _NAMED_ARGUMENT.fullmatch(word)
        if named:
            name, separator, value = named.groups()
            if is_credential(name) and not _is_harmless(name, "", value):
                return name + separator + self.remember(value)

        word = self.prose(self.fields(word))
        if " " in word:
            # It may be a whole command line, as after `sh -c`.
            return " ".join(self.command(word.split(" ")))
        return word

    def _mask_body_field(self, match: re.Match[str]) -> str:
        before_value, name, value = match.groups()
        is_oauth_code = name == "code" and not _ERROR_CODE.fullmatch(value)
        if is_oauth_code or is_credential(name):
            return before_value + self.remember(value)
        return match[0]

    def _mask_header_line(self, match: re.Match[str]) -> str:
        name, separator, value = match.groups()
        if is_credential(name):
            return name + separator + self.remember(value.strip())
        return match[0]

    def _mask_named_values(self, text: str, names: re.Pattern[str], values: re.Pattern[str]) -> str:
        """Mask the value that follows each credential's name. Quotes around it are kept."""
        pieces = []
        copied_until = 0

        for name in names.finditer(text):
            if name.start() < copied_until:
                continue  # This is part of the previous value.
            if not is_credential(name[1]) and not _is_oauth_code(name):
                continue

            is_member = names is _LABEL and name[0].rstrip(": \t").endswith(('"', "'"))
            match = (_MEMBER_VALUE if is_member else values).match(text, name.end())
            lead = text[max(0, name.start() - _LONGEST_LEAD) : name.start()]
            if not match or not match[0] or _is_harmless(name[1], lead, match[0]):
                continue

            pieces += [text[copied_until : name.end()], self._masked_value(match[0], is_member)]
            copied_until = match.end()

        pieces.append(text[copied_until:])
        return "".join(pieces)

    def _masked_value(self, value: str, is_member: bool) -> str:
        """JSON stays JSON."""
        if is_member and value.startswith("["):
            return re.sub(_QUOTED, lambda item: self._masked_value(item[0], False), value)

        for quote_mark in ('"', "'", '\\"'):
            if value.startswith(quote_mark):
                inner = value.removeprefix(quote_mark).removesuffix(quote_mark)
                return quote_mark + self.remember(inner) + quote_mark

        mask = self.remember(value)
        return f'"{mask}"' if is_member else mask


def _is_harmless(name: str, lead: str, value: str) -> bool:
    """Whether a name that may be a credential's is none here. `lead` is the text before it."""
    if "token" in name.lower() and _COUNT.match(value) and name.lower() != "token":
        return True
    if _RANDOM_WORD.match(value):
        return False

    if name in ("key", "Key"):
        return not _BEFORE_A_SECRET_KEY.search(lead)
    return name == "token" and _BEFORE_A_SYNTAX_TOKEN.search(lead) is not None


def _is_oauth_code(name: re.Match[str]) -> bool:
    """`code` is a common word, so it is a credential only as a field of a URL or a form."""
    if name[1] != "code":
        return False

    start = name.start()
    return start == 0 or name.string[start - 1] in "?&#;"


def _is_credential_flag(word: str) -> bool:
    """Whether this is a flag such as `--token`, whose value is the next argument."""
    is_count = word.endswith("-tokens")
    return (
        word.startswith("-") and not set(word) & set("=:") and is_credential(word) and not is_count
    )


def _variants_of(value: str) -> list[str]:
    """The forms in which a credential, or a part of it, may appear again."""
    _scheme, _, token = value.partition(" ")  # as in `Bearer x`
    variants = [value, unquote(value), quote(value, safe="", errors="replace"), token]

    # `a=x; b=y` is a list of cookies. A final `=` is only base64 padding.
    if "=" in value.rstrip("="):
        for cookie in value.split(";"):
            name, _, cookie_value = cookie.partition("=")
            if name.strip().lower() not in _COOKIE_ATTRIBUTES:
                variants.append(cookie_value)
    return variants


def _mask_of(value: str) -> str:
    # `Bearer x` and `x` get the same fingerprint.
    _scheme, _, secret = unquote(value).rpartition(" ")
    if len(secret) < _FINGERPRINT_MIN_LENGTH:
        return MASK

    digest = hashlib.sha256(secret.encode(errors="replace")).hexdigest()
    return f"{MASK}~{digest[:_FINGERPRINT_DIGITS]}"
