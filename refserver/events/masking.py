"""Masking the credentials in an event, before it is written to a capture or an export."""

import os
import sys

from refserver.events.types import Classification, Event, Frame
from refserver.protocol.credentials import Masker, is_credential, is_form


def masker_for_this_process() -> Masker:
    """A masker that knows the credentials in the environment and on the command line."""
    masker = Masker()
    for name, value in os.environ.items():
        # A variable such as SSH_AUTH_SOCK holds the path of a file, which is not a secret.
        if is_credential(name) and not os.path.exists(value):
            masker.remember(value)

    masker.command(sys.argv[1:])
    return masker


def mask(event: Event, masker: Masker) -> None:
    """Mask the event in place."""
    if isinstance(event, Frame):
        if event.headers:
            event.headers = [(name, masker.header(name, value)) for name, value in event.headers]
        if event.path:
            event.path = masker.fields(event.path)

        # Most frames are stdio messages with no known credential to look for, and stop here.
        if masker.seen or event.method or event.transport in ("http", "http-other"):
            _mask_body(event, masker)

    elif isinstance(event, Classification):
        # A detail quotes the message. Remembering a value from it would alter later messages.
        detail = Masker().fields(event.detail)
        event.detail = masker.echoes(detail)

    else:
        event.traceback = masker.prose(event.traceback)
        event.exception = masker.prose(event.exception)


def _mask_body(frame: Frame, masker: Masker) -> None:
    """An MCP message changes only where it repeats a known credential.

    Any other body is also searched for the names of credentials.
    """
    if frame.transport == "http" and frame.direction == "to-server" and not frame.method:
        # The request could not be parsed, so its headers are in the body.
        mask_text = masker.raw_http
    elif frame.transport == "http-other" or (frame.method == "POST" and is_form(frame.text or "")):
        mask_text = masker.sign_in_body
    elif masker.seen:
        mask_text = masker.echoes
    else:
        return

    if frame.base64 is not None:
        # Latin-1 maps each byte to one character, so the bytes that are not masked stay the same.
        original = frame.data.decode("latin-1")
        masked = mask_text(original)
        if masked != original:
            frame.holding(masked.encode("latin-1"))
    elif frame.text:
        frame.text = mask_text(frame.text)
