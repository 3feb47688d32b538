"""Prompts: their required arguments, and the MIME types in their messages."""

import re
from collections.abc import Iterator
from typing import Any

from inspector.checks.finding import Finding
from inspector.checks.state import Seen, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
# Parameters may follow.
_MIME_TYPE = re.compile(rf"\s*{_TOKEN}/{_TOKEN}\s*(;|\Z)")


def note_listing(seen: Seen, prompts: Any) -> None:
    for prompt in messages_in(prompts):
        arguments = messages_in(prompt.get("arguments"))
        required = [str(each.get("name")) for each in arguments if each.get("required") is True]
        seen.server_notes.required_arguments[str(prompt.get("name"))] = required


def note_request(seen: Seen, request: Request, params: Json) -> None:
    """For a `prompts/get` that has the right shape."""
    if "inputResponses" in params:
        return  # the server may have asked for what was missing

    required = seen.server_notes.required_arguments.get(str(params.get("name")), [])
    missing = [name for name in required if name not in (params.get("arguments") or {})]
    if missing:
        notes_of(request).missing_argument = missing[0]


def check_result(request: Request, result: Json) -> Iterator[Finding]:
    name = str(request.params.get("name"))

    missing = notes_of(request).missing_argument
    if missing is not None:
        detail = f"prompt {quote(name)} was served without its required argument {quote(missing)}"
        yield Finding("prompt-argument-not-required", detail, subject=name)

    for message in messages_in(result.get("messages")):
        block = message.get("content")
        holder = dig(block, "resource") if dig(block, "type") == "resource" else block
        mime_type = dig(holder, "mimeType")

        is_bound = dig(block, "type") in ("image", "audio", "resource")
        if is_bound and isinstance(mime_type, str) and not _MIME_TYPE.match(mime_type):
            detail = f"prompt {quote(name)} has content with the mimeType {quote(mime_type)}"
            yield Finding("mime-type-invalid", detail, subject=name)
            return
