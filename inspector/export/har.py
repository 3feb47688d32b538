"""HAR 1.2. An exchange that was not HTTP becomes a POST to `stdio://`, so that none is lost."""

import base64
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import parse_qsl

from inspector.export.selection import Group, Selection
from refserver.events.types import Classification, Frame, Report
from refserver.protocol import headers
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.messages import Json
from refserver.version import __version__

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def as_har(selection: Selection) -> Iterator[str]:
    creator = f'{{"name": "refinspect", "version": "{__version__}"}}'
    yield f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": ['
    entries = (_entry(group) for group in selection.groups() if isinstance(group[0], Frame))
    for index, entry in enumerate(entries):
        yield ",\n" if index else "\n"
        yield json.dumps(entry)
    yield "\n]}}\n"


def _common(frame: Frame | None, body: bytes) -> Json:
    listed = [{"name": name, "value": value} for name, value in (frame and frame.headers) or ()]
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": listed,
        "headersSize": -1,
        "bodySize": len(body),
    }


def _content(frame: Frame | None, body: bytes, encoding_key: str) -> Json:
    content = {
        "mimeType": headers.combine((frame and frame.headers) or []).get("content-type", JSON)
    }
    try:
        return {**content, "text": body.decode()}
    except UnicodeDecodeError:
        return {**content, "text": base64.b64encode(body).decode(), encoding_key: "base64"}


def _entry(group: Group) -> Json:
    frames = [event for event in group if isinstance(event, Frame)]
    first, received = frames[0], [frame for frame in frames if frame.direction == "to-client"]
    sent = first.data if first.direction == "to-server" else b""
    head = next((frame for frame in received if frame.status), None)
    status = (head and head.status) or 0
    if headers.combine((head and head.headers) or []).get("content-type", "").startswith(SSE):
        body = b"".join(
            sse_event(frame.data, event_id=frame.event_id) for frame in received if frame.data
        )
    else:
        body = b"\n".join(frame.data for frame in received if frame.data)
    host = headers.combine(first.headers or []).get("host", "localhost")
    wait = round(((received or frames)[0].time - first.time) * 1000, 3)
    receive = round((frames[-1].time - (received or frames)[0].time) * 1000, 3)
    request = {
        "method": first.method or "POST",
        "url": f"{'https' if first.scheme == 'https' else 'http'}://{host}{first.path}"
        if first.path
        else f"stdio://{first.connection or ''}",
        "queryString": [
            {"name": name, "value": value}
            for name, value in parse_qsl((first.path or "").partition("?")[2])
        ],
        **_common(first, sent),
        # HAR has `encoding` for a response alone; a field of one's own starts with an underscore.
        **({"postData": _content(first, sent, "_encoding")} if sent else {}),
    }
    return {
        "startedDateTime": datetime.fromtimestamp(first.time, UTC).isoformat(
            timespec="milliseconds"
        ),
        "time": wait + receive,
        "request": request,
        "response": {
            "status": status,
            "statusText": _PHRASES.get(status, ""),
            "content": {"size": len(body), **_content(head, body, "encoding")},
            "redirectURL": "",
            **_common(head, body),
        },
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "comment": "\n".join(
            f"{event.name}: {event.exception if isinstance(event, Report) else event.detail}"
            for event in group
            if isinstance(event, Classification | Report)
        ),
    }
