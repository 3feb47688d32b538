"""The latest captures in the default directory."""

import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from inspector.capture.reader import CaptureReader, NotACapture
from inspector.capture.traffic import Traffic
from inspector.traffic.conversation import name_and_version
from refserver.events.directory import default_directory, is_live

_MOST_CAPTURES = 100
_EVENTS_READ = 60
_BYTES_READ = 2**19
_MOST_NAMED = 3


def recent_captures() -> dict[Path, tuple[str, str]]:
    """When each began and what it holds, newest first. One with no event is left out."""
    found: dict[Path, tuple[str, str]] = {}
    start_times: dict[Path, float] = {}

    for path in sorted(default_directory().glob("*.jsonl"), reverse=True):
        with suppress(NotACapture, OSError, ValueError, OverflowError):
            reader = CaptureReader(path)
            traffic = _start_of(reader)
            if traffic.exchanges:
                began = time.strftime("%m-%d %H:%M:%S", time.localtime(reader.header.time))
                found[path] = began, _describe(reader, traffic)
                start_times[path] = reader.header.time

        if len(found) == _MOST_CAPTURES:
            break

    # A file's name has its time only to the second.
    return {path: found[path] for path in sorted(found, key=start_times.__getitem__, reverse=True)}


def _start_of(reader: CaptureReader) -> Traffic:
    traffic = Traffic()
    for event, place in islice(reader.events(is_complete=True), _EVENTS_READ):
        traffic.add(event, place)
        if place.offset + place.length > _BYTES_READ:
            break
    return traffic


def _describe(reader: CaptureReader, traffic: Traffic) -> str:
    source = reader.header.source.removeprefix("refinspect ")
    targets = dict.fromkeys(each.target for each in traffic.exchanges if each.era and each.target)
    problems = sum(exchange.is_problem for exchange in traffic.exchanges)

    # refserver's own captures differ by their clients, and the others by their servers.
    conversations = [client.conversation for client in traffic.clients.values()]
    is_of_a_server = source.startswith("refserver")
    infos = [each.client_info if is_of_a_server else each.server.info for each in conversations]

    facts = [
        " ".join([source, *islice(targets, _MOST_NAMED)]),
        next(filter(None, map(name_and_version, infos)), ""),
        "has problems" if problems else "",
        "live" if is_live(reader.path) else "",
        f"{reader.path.stat().st_size / 1000:,.0f} KB",
    ]
    return " · ".join(filter(None, facts))
