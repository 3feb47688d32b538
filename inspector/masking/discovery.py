"""Finding the secrets in text, messages, commands and URLs, by the names that they stand under."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_plus

from inspector.masking.names import SecretNames
from inspector.masking.places import Value, values_in
from refserver.events.masking import credentials_in
from refserver.protocol.credentials import (
    MASK,
    echoes_of,
    find_credentials,
    is_credential,
    is_surely_secret,
)

# `name:`, as in a log line or in JSON.
_LABEL = re.compile(
    r"(?<![\w-])([\w-]++)"  # the whole name
    r"(?<!Error)(?<!Exception)"  # but not the type of an exception, such as `TokenError:`
    r"""(\\*+["'])?"""  # its closing quote, which may be escaped
    r"[ \t]*+:(?!//)[ \t]*+"  # the colon
    r"(?!(?:true|false|null|True|False|None)\b|[{\[])"  # a constant or an object is not a secret
)
_QUOTED_VALUE = r"""\\"([^"\\\n]*+)\\"|"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)'"""
# After a bare name the value is the rest of the line, and after one in quotes it is one word.
_LABELLED_VALUE = re.compile(rf"{_QUOTED_VALUE}|([^\r\n]*+)")
_MEMBER_VALUE = re.compile(rf"{_QUOTED_VALUE}|([^\s,{{}}\[\]]*+)")
_LONGEST_LEAD = 12

# A field of a multipart form: its name, and its value.
_MULTIPART_FIELD = re.compile(r'name="(\w{1,40})"\r?\n(?:[^\r\n]++\r?\n){0,3}\r?\n([^\r\n]++)')
# A word such as `invalid_redirect_uri`. Many issuers have that under `code` in an error.
_ERROR_CODE = re.compile(r"[a-z]{2,15}([_-][a-z]{2,15})*|[A-Z]{2,15}(_[A-Z]{2,15})*")

# An argument that is `NAME=value` or `Name: value`, also as in `-HName:value`.
_NAMED_ARGUMENT = re.compile(r"(?:-H|--header=)?([\w-]+)(?:=|: *)(.+)", re.DOTALL)
_HEADER_ARGUMENT = re.compile(r"-H|--header=|[\w-]+: ")
_HEADER_FLAGS = ("-H", "--header")

_URL_PATH = re.compile(r"https?://[^/\s]*+(/[^\s?#]*+)")
# A segment that people write: a word, several words, or a version.
_PLAIN_SEGMENT = re.compile(r".{0,3}|\.?[A-Za-z][a-z]{0,14}([._-][a-z]{1,15})*\d?|v\d[a-z\d.]{0,8}")
# The segment after one of these is a key, whatever it looks like.
_BEFORE_A_KEY = ("s", "k")
_ENDPOINT_NAMES = ("", "mcp", "sse")

# JSON inside a string is searched too, down to this depth.
_DEEPEST_NESTING = 3


class Secret(NamedTuple):
    name: str
    value: str
    # Set if the value would also match unrelated text. It is then masked only after this text.
    lead: str = ""


def named(name: str, value: str, lead: str, *, is_sure: bool) -> Iterator[Secret]:
    """The secret, and its secret parts. `lead` is the text that stands before it."""
    if not value or value.startswith(MASK):
        return

    echoes = echoes_of(value, is_sure=is_sure)
    if value not in echoes and lead:
        yield Secret(name, value, lead)
    for echo in echoes:
        yield Secret(name, echo)

    scheme, _, encoded = value.partition(" ")
    if scheme == "Basic":
        with suppress(ValueError):
            yield from named(name, base64.b64decode(encoded).decode(), "", is_sure=True)


def in_variables(variables: Mapping[str, str]) -> Iterator[Secret]:
    """Of an environment, or of the headers that the user has configured."""
    for name, value in credentials_in(variables):
        yield from named(name, value, f"{name}=", is_sure=is_surely_secret(name))
    for name, value in variables.items():
        if "MCP" in name.upper():
            yield from in_url_paths(value)


def in_text(text: str, names: SecretNames) -> Iterator[Secret]:
    for name, start, end in find_credentials(text, names.__contains__):
        lead = text[max(0, start - len(name) - _LONGEST_LEAD) : start]
        before_name, has_name, _ = lead.rpartition(name)
        value = text[start:end]

        is_unnamed = not names.only_keys and (name == "code" or not has_name)
        if is_unnamed or names.holds_secret(name, value, before_name):
            lead = lead.removeprefix(before_name) if has_name else lead[-len("://") :]
            yield from named(name, value, lead, is_sure=names.is_sure(name))
            if "+" in value:
                yield from named(name, unquote_plus(value), "", is_sure=names.is_sure(name))

    if ":" in text:
        yield from _after_labels(text, names)


def _after_labels(text: str, names: SecretNames) -> Iterator[Secret]:
    position = 0
    while label := _LABEL.search(text, position):
        position = label.end()
        name, closing_quote = label.groups()
        if name not in names:
            continue

        found = (_MEMBER_VALUE if closing_quote else _LABELLED_VALUE).match(text, position)
        assert found and found.lastindex
        value = found[found.lastindex]
        before_name = text[max(0, label.start() - _LONGEST_LEAD) : label.start()]
        if not value or value.startswith(MASK) or not names.holds_secret(name, value, before_name):
            continue

        position = found.end()
        lead = text[label.start() : found.start(found.lastindex)]
        yield Secret(name, value, lead)

        # In a sentence a label is only a hint, as in `wrong password: try again`.
        if " " not in value or closing_quote:
            yield from named(name, value, "", is_sure=names.is_sure(name))


def in_message(source: str, names: SecretNames, depth: int = 0) -> Iterator[Secret]:
    """`source` is the text of a frame, which need not be JSON."""
    if not names.may_be_in(source):
        return
    if not is_like_json(source) or depth > _DEEPEST_NESTING:
        yield from in_text(source, names)
        return

    for value in values_in(source, names):
        if value.secret_name:
            yield from _at_its_key(value, source[value.previous_end : value.start], names)
        elif value.may_quote_a_secret:
            yield from in_message(value.text, names, depth + 1)


def _at_its_key(value: Value, separator: str, names: SecretNames) -> Iterator[Secret]:
    opening_quote = '"' if value.is_string else ""
    lead = f'{value.key}"{separator}{opening_quote}'
    yield from named(value.secret_name, value.text, lead, is_sure=names.is_sure(value.secret_name))


def is_like_json(text: str) -> bool:
    return "".join(text[:100].split()).lstrip("\ufeff").startswith(('{"', "[{", '["'))


def in_sign_in_body(text: str, names: SecretNames) -> Iterator[Secret]:
    """The body of an OAuth message: a form, JSON, or a multipart form."""
    yield from in_message(text, names)

    fields = _MULTIPART_FIELD.findall(text)
    if is_like_json(text):
        fields += [(each.key, each.text) for each in values_in(text, names) if each.is_string]

    for name, value in fields:
        is_oauth_code = name == "code" and not _ERROR_CODE.fullmatch(value)
        if is_oauth_code or is_credential(name):
            yield from named(name, value, "", is_sure=True)


def in_command(words: Iterable[str], names: SecretNames) -> Iterator[Secret]:
    previous = ""
    for word in words:
        argument = _NAMED_ARGUMENT.fullmatch(word)
        is_header = previous in _HEADER_FLAGS or _HEADER_ARGUMENT.match(word)
        is_named = argument and (is_header or word[argument.end(1)] == "=")

        if is_credential_flag(previous) and not word.startswith("--"):
            yield from named(previous, word, f"{previous} ", is_sure=is_surely_secret(previous))
        elif argument and is_named and _is_credential_argument(argument[1]):
            name, value = argument.groups()
            lead = word[: argument.start(2)]
            yield from named(name, value, lead, is_sure=is_surely_secret(name))
        elif is_like_json(word):
            yield from in_message(word, names)
        elif " " in word:  # it may be a whole command line, as after `sh -c`
            yield from in_text(word, names)
            yield from in_command(word.split(" "), names)
        else:
            yield from in_url(word)
        previous = word


def is_credential_flag(word: str) -> bool:
    """Whether this is a flag such as `--token`, whose value is the next argument."""
    is_flag = word.startswith("-") and not set(word) & set("=: ")
    return is_flag and _is_credential_argument(word)


def _is_credential_argument(name: str) -> bool:
    is_count_or_switch = name.lower().endswith("tokens") or name.startswith("--no-")
    return is_credential(name) and not is_count_or_switch


def in_url(text: str) -> Iterator[Secret]:
    """For the address of a server, whose path may hold a key too."""
    for name, start, end in find_credentials(text):
        lead = text[max(0, start - len(name) - 1) : start]
        yield from named(name, text[start:end], lead, is_sure=is_surely_secret(name))
    yield from in_url_paths(text)


def in_url_paths(text: str) -> Iterator[Secret]:
    for url in _URL_PATH.finditer(text):
        yield from in_path(url[1])


def in_path(path: str) -> Iterator[Secret]:
    """A key in a path has no name. So whatever does not look like a word counts as one."""
    previous = ""
    for segment in path.partition("?")[0].split("/"):
        is_announced = previous in _BEFORE_A_KEY or is_credential(previous)
        is_key = is_announced or not _PLAIN_SEGMENT.fullmatch(segment)
        if is_key and segment not in _ENDPOINT_NAMES:
            yield from named("path", segment, f"{previous}/", is_sure=True)
        previous = segment
