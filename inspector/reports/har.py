"""HAR 1.2. An exchange that was not HTTP becomes a POST to `stdio://`, so that none is lost."""

import base64
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import parse_qsl

from inspector.reports.selection import Group, Selection
from inspector.traffic.events import Classification, Frame, Report
from refserver.protocol import headers
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE, Headers
from refserver.protocol.messages import Json
from refserver.version import __version__

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def as_har(selection: Selection) -> Iterator[str]:
    creator = f'{{"name": "refinspect", "version": "{__version__}"}}'
    yield f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": ['

    separator = "\n"
    for group in selection.groups():
        if isinstance(group[0], Frame):
            yield separator
            yield json.dumps(_entry(group))
            separator = ",\n"

    yield "\n]}}\n"


def _entry(group: Group) -> Json:
    frames = [event for event in group if isinstance(event, Frame)]
    received = [frame for frame in frames if frame.direction == "to-client"]
    first = frames[0]

    response_time = received[0].time if received else first.time
    wait = _milliseconds(response_time - first.time)
    receive = _milliseconds(frames[-1].time - response_time)
    started = datetime.fromtimestamp(first.time, UTC)

    return {
        "startedDateTime": started.isoformat(timespec="milliseconds"),
        "time": wait + receive,
        "request": _request(first),
        "response": _response(received),
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "comment": _comment(group),
    }


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 3)


def _request(frame: Frame) -> Json:
    body = frame.data if frame.direction == "to-server" else b""
    sent_headers = frame.headers or []
    query = (frame.path or "").partition("?")[2]

    request = {
        "method": frame.method or "POST",
        "url": _url(frame),
        "queryString": _named_values(parse_qsl(query)),
        **_common_fields(sent_headers, body),
    }
    if body:
        # HAR has `encoding` only for a response. A custom field starts with an underscore.
        request["postData"] = _content(sent_headers, body, encoding_key="_encoding")
    return request


def _url(frame: Frame) -> str:
    if not frame.path:
        return f"stdio://{frame.connection or ''}"

    scheme = "https" if frame.scheme == "https" else "http"
    host = headers.combine(frame.headers or []).get("host", "localhost")
    return f"{scheme}://{host}{frame.path}"


def _response(frames: list[Frame]) -> Json:
    status, received_headers = _head_of(frames)

    with_data = [frame for frame in frames if frame.data]
    content_type = headers.combine(received_headers).get("content-type", "")
    if content_type.startswith(SSE):
        body = b"".join(sse_event(frame.data, event_id=frame.event_id) for frame in with_data)
    else:
        body = b"\n".join(frame.data for frame in with_data)

    content = _content(received_headers, body, encoding_key="encoding")
    return {
        "status": status,
        "statusText": _PHRASES.get(status, ""),
        "content": {"size": len(body), **content},
        "redirectURL": "",
        **_common_fields(received_headers, body),
    }


def _head_of(frames: list[Frame]) -> tuple[int, Headers]:
    """The HTTP status and headers of a response. The status is 0 if there is none."""
    for frame in frames:
        if frame.status:
            return frame.status, frame.headers or []
    return 0, []


def _common_fields(http_headers: Headers, body: bytes) -> Json:
    """The fields that both a request and a response have."""
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": _named_values(http_headers),
        "headersSize": -1,
        "bodySize": len(body),
    }


def _named_values(pairs: list[tuple[str, str]]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]


def _content(http_headers: Headers, body: bytes, encoding_key: str) -> Json:
    content = {"mimeType": headers.combine(http_headers).get("content-type", JSON)}
    try:
        content["text"] = body.decode()
    except UnicodeDecodeError:
        content["text"] = base64.b64encode(body).decode()
        content[encoding_key] = "base64"
    return content


def _comment(group: Group) -> str:
    lines = []
    for event in group:
        if isinstance(event, Classification):
            lines.append(f"{event.name}: {event.detail}")
        elif isinstance(event, Report):
            lines.append(f"{event.name}: {event.exception}")
    return "\n".join(lines)
