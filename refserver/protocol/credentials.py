"""Recognising a credential by its name, such as `Authorization` or `api_key`.

The patterns run on untrusted text. Each is possessive (`*+`, `++`) or bounded, so that the time
stays linear.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

MASK = "[masked]"

# A value this long cannot be guessed from its hash. Its mask gets a few digits of the hash, so
# that a reader can tell two values apart.
_FINGERPRINT_MIN_LENGTH = 20
_FINGERPRINT_DIGITS = 6

# These mark a credential anywhere in a name.
FRAGMENTS = (
    "authorization|authorisation|authentication|cookie|token|secret|passw|passphrase|passcode"
    "|credential|signature|apikey|accesskey"
)
# These mark a credential only as a whole word: `ssh_key` and `sshKey`, but not `keyboard`.
WORDS = "auth|oauth|jwt|sig|key|pass|pwd|pw|otp|pat|bearer|assertion|verifier"

# A word starts after a non-letter, or at a capital letter in camel case.
_WORD_START = r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
# A word does not end before a small letter, or between two capital letters.
_WORD_END = r"(?![a-z])(?<![A-Z](?=[A-Z]))"
_CREDENTIAL_NAME = re.compile(f"(?i:{FRAGMENTS})|{_WORD_START}(?i:{WORDS}){_WORD_END}")

# Names that describe a credential but do not hold one, such as `token_endpoint`.
_METADATA_NAME = re.compile(
    r"_(endpoint|supported|servers|type|type_hint|auth_method|expires_at)$|^www-authenticate$"
    r"|^(progress_?token|tokenizer|(primary|foreign|sort|partition|cache|public)[_-]?key)$",
    re.IGNORECASE,
)
# Names that leave no doubt, unlike `AUTH_MODE`. Their value is a secret even if it is a plain word.
_SURE_NAME = re.compile(
    r"(passw(or)?d|pass(phrase|code)?|pwd?|token|(api|access).?key)$|secret", re.IGNORECASE
)

# `name=` or `name]=`. In a URL inside another URL, the `=` is written `%3D`.
# The name cannot be possessive around a look-ahead: before Python 3.11.5 that misses the match.
_ASSIGNED_NAME = re.compile(r"(?:(?<![\w.%-])|(?<=%3D))([\w.%-]+?)\]?(?:=|%3D)", re.IGNORECASE)
# The value after it: what stands in quotes, or else everything up to a delimiter.
_ASSIGNED_VALUE = re.compile(r""""((?:[^"\\\n]|\\.)*+)"|'([^'\n]*+)'|([^\s&#"'<>\\]*+)""")

# Credentials that have no name. A password may hold `@` and `/`, so it runs to the last `@`.
_UNNAMED_VALUES = {
    "password": re.compile(
        r"""(?<=://)(?:[^\s/?#@:"']*+:(?!\d++[/?#"'\s])[^\s]{0,200}|[^\s/?#"']{1,200})"""
        r"(?=@[\w\[/])"
    ),
    # A token, but not a parameter of a challenge.
    "token": re.compile(r"(?<=Bearer )[\w.~+/-]{8,}+(?!=[\"\w\\])=*+"),
}

# In Set-Cookie, these follow the secret (RFC 6265, 4.1.1).
_COOKIE_ATTRIBUTES = ("domain", "expires", "max-age", "path")

# A short value or an ordinary word, as in AUTH_MODE=required.
_COMMON_VALUE = re.compile(r".{0,7}|[A-Z]?[a-z_]{0,15}", re.DOTALL)
_CONSTANTS = ("true", "false", "null", "none")
_SHORTEST_FOLLOWED = 4


class Found(NamedTuple):
    """A credential, and where its value is in a text."""

    name: str
    start: int
    end: int


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether a header, parameter or variable with this name holds a credential."""
    name = unquote(name)
    if _CREDENTIAL_NAME.search(name) is None:
        return False
    return _METADATA_NAME.search(name) is None


def is_surely_secret(name: str) -> bool:
    return _SURE_NAME.search(name) is not None


def find_credentials(text: str, is_named: Callable[[str], bool] = is_credential) -> Iterator[Found]:
    """The values of `name=value`, the user and password of a URL, and bearer tokens."""
    if "=" in text or "%" in text:
        yield from _assigned_values(text, is_named)

    if "@" in text or "Bearer " in text:
        for name, pattern in _UNNAMED_VALUES.items():
            for value in pattern.finditer(text):
                yield Found(name, *value.span())


def _assigned_values(text: str, is_named: Callable[[str], bool]) -> Iterator[Found]:
    position = 0
    while name := _ASSIGNED_NAME.search(text, position):
        position = name.end()
        if not is_named(name[1]) and not _is_oauth_code(name):
            continue

        value = _ASSIGNED_VALUE.match(text, position)
        assert value and value.lastindex
        position = value.end()
        if value[value.lastindex]:
            yield Found(name[1], *value.span(value.lastindex))


def _is_oauth_code(name: re.Match[str]) -> bool:
    """`code` is a common word, so it is a credential only as a field of a URL or a form."""
    start = name.start()
    return name[1] == "code" and (start == 0 or name.string[start - 1] in "?&#;")


def echoes_of(value: str, *, is_sure: bool) -> list[str]:
    """What shows a credential if it recurs without its name: its value, and the secret parts.

    A value that would also match unrelated text is left out, unless it is surely a secret.
    """
    _scheme, _, token = value.partition(" ")  # as in `Bearer x`
    _user, _, password = value.partition(":")
    wholes = [value, password] if is_sure else []
    parts = [value, token]

    # `a=x; b=y` is a list of cookies or of settings. A final `=` is only base64 padding.
    if "=" in value.rstrip("="):
        for item in value.split(";"):
            name, equals, item_value = item.partition("=")
            if name.strip().lower() not in _COOKIE_ATTRIBUTES:
                parts.append(item_value if equals else item)

    followed = [each for each in wholes if len(each) >= _SHORTEST_FOLLOWED]
    followed += [each for each in parts if not _COMMON_VALUE.fullmatch(each)]
    distinct = dict.fromkeys(followed)
    return [each for each in distinct if each.lower() not in _CONSTANTS and MASK not in each]


def mask_of(value: str) -> str:
    if value.startswith(MASK):
        return value

    # `Bearer x` and `x` get the same fingerprint.
    _scheme, _, secret = unquote(value).rpartition(" ")
    if len(secret) < _FINGERPRINT_MIN_LENGTH:
        return MASK

    digest = hashlib.sha256(secret.encode(errors="replace")).hexdigest()
    return f"{MASK}~{digest[:_FINGERPRINT_DIGITS]}"
