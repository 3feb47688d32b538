"""Credentials are masked here, on the way into a capture or an export."""

import os
import sys

from refserver.events.types import Classification, Event, Frame
from refserver.protocol.credentials import Masker, is_credential, is_form


def masker_for_this_process() -> Masker:
    """It knows the credentials in the environment and on the command line, which a server may echo."""
    masker = Masker()
    for name, value in os.environ.items():
        if is_credential(name) and not os.path.exists(value):
            masker.remember(value)
    masker.command(sys.argv[1:])
    return masker


def mask(event: Event, masker: Masker) -> None:
    if isinstance(event, Frame):
        _mask_frame(event, masker)
    elif isinstance(event, Classification):
        event.detail = masker.echoes(Masker().fields(event.detail))
    else:
        event.traceback, event.exception = (
            masker.prose(event.traceback),
            masker.prose(event.exception),
        )


def _mask_frame(frame: Frame, masker: Masker) -> None:
    if frame.headers:
        frame.headers = [(name, masker.header(name, value)) for name, value in frame.headers]
    frame.path = frame.path and masker.fields(frame.path)
    # A message keeps its bytes, unless it echoes a credential. What is no message is masked by name as well.
    change = masker.echoes
    if frame.transport == "http" and frame.direction == "to-server" and not frame.method:
        change = masker.raw_http
    elif frame.transport == "http-other" or (frame.method == "POST" and is_form(frame.text or "")):
        change = masker.sign_in_body
    elif not masker.seen:
        return
    if frame.base64 is None:
        frame.text = frame.text and change(frame.text)
    elif (changed := change(as_bytes := frame.data.decode("latin-1"))) != as_bytes:
        frame.holding(changed.encode("latin-1"))
