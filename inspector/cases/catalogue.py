"""The built-in cases."""

from functools import cache
from pathlib import Path

from inspector.cases import derived, files, for_clients, for_servers
from inspector.cases.case import Case
from inspector.cases.derived import clients as derived_for_clients

_FOLDER = Path(__file__).with_name("built_in")

# A client's session with no script. It is the control for every other case.
PLAIN = for_clients.read({"name": "plain", "about": "An ordinary session.", "on": ""})

# One or two of each kind of fault, for `--quick`.
QUICK = [
    "a-key-in-params",
    "a-key-in-tool-call",
    "json-cut-short",
    "shape-empty-object",
    "shape-no-params",
    "method-unknown",
    "method-unknown-legacy",
    "id-zero",
    "id-digits-as-string",
    "notification-unknown",
    "c-meta-string",
    "c-meta-string-in-tool-call",
    "b-echo-surrogate",
    "tool-echo",
    "tool-unknown",
    "offers/calls",
    "framing-two-lines",
    "envelope-no-capabilities",
    "envelope-future-version",
    "header-method-differs",
    "origin-foreign",
    "session-version-invalid",
    "end-of-input",
    "concurrency/ping-during-call",
    "concurrency/quick-call-overtakes",
    "concurrency/large-responses",
    "concurrency/two-clients",
    "cancellation/running-call",
    "progress/two-calls",
    "questions/two-at-once",
    "subscriptions/delivers",
    "tasks/completes",
    "resumption/two-streams",
]


QUICK_FOR_CLIENTS = [
    "plain",
    "a-key-in-notification",
    "id-unknown-first",
    "status-500",
    "sse-crlf",
    "sse-resume",
    "session-expired",
    "cursor-opaque",
    "fallback-32602",
    "fallback-400-empty",
    "progress-first",
    "ping-id-zero",
    "round-roots",
    "split-in-a-character",
    "error-plain",
    "negotiation/no-fallback-after-32022",
    "rounds/three",
    "shapes/tools-least",
    "shapes/tools-least-legacy",
    "shapes/call-all",
    "shapes/call-all-legacy",
    "shapes/form-all",
    "shapes/form-all-legacy",
    "headers/mirrored-argument",
    "headers/uri-not-ascii",
    "crossing/responses-in-reverse",
    "crossing/progress",
    "withheld/call",
    "subscriptions/delivers",
    "tasks/completes",
    "sign-in/plain",
    "sign-in/refresh",
    "sign-in/url-with-a-query",
]


@cache
def server_cases() -> list[Case]:
    return [*server_frames(), *server_scenarios(), *server_derived()]


@cache
def server_frames() -> list[Case]:
    written = files.load(_files_in("server_frames"), for_servers.read)
    rows = derived.frame_rows(files.as_rows(written))
    return written + [for_servers.read(row) for row in rows]


@cache
def server_scenarios() -> list[Case]:
    return _scenarios_in("server_scenarios", for_servers.read)


@cache
def server_derived() -> list[Case]:
    return [for_servers.read_trusted({"level": "advice", **row}) for row in derived.scenario_rows()]


@cache
def client_cases() -> list[Case]:
    responses = files.load(_files_in("client_responses"), for_clients.read)
    scenarios = _scenarios_in("client_scenarios", for_clients.read)

    rows = derived_for_clients.rows()
    derived_cases = [for_clients.read({"level": "advice", **row}) for row in rows]
    return [PLAIN, *responses, *scenarios, *derived_cases]


@cache
def families() -> dict[str, str]:
    """For each case of one frame, the name of its file."""
    of_clients = files.names_by_family(_FOLDER / "client_responses")
    return of_clients | files.names_by_family(_FOLDER / "server_frames")


def _scenarios_in(folder: str, read_case: files.Reader) -> list[Case]:
    """No clause forbids a peer to fail a valid request. So their plain misses are advice."""
    return files.load(_files_in(folder), lambda row: read_case({"level": "advice", **row}))


def _files_in(folder: str) -> list[Path]:
    return sorted((_FOLDER / folder).glob("*.toml"))
