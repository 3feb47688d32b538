"""Each conversation of a capture as a scenario, which expects what the server returned."""

from typing import Any

from inspector.reports.selection import Selection
from inspector.traffic.conversation import Conversation
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.events import OTHER_HTTP, Classification, Frame
from inspector.traffic.matching import SENT_BACK, handles_in
from inspector.traffic.methods import OPENING
from inspector.traffic.pairing import Request
from inspector.traffic.transcript import Transcript
from inspector.values.escapes import to_text
from inspector.values.ignoring import VOLATILE_IN_RESULT
from inspector.values.lenient import dig, dumps, id_key, is_request
from refserver.protocol import envelope
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import CANCELLED, Json, is_id, is_response

# A case may have no more. docs/cases.md states it.
_MOST_STEPS = 10_000

# The probe writes the envelope itself, as it opens the session.
_ENVELOPE = (envelope.VERSION, envelope.CAPABILITIES, envelope.CLIENT_INFO)
_NOT_EXPECTED = (*VOLATILE_IN_RESULT, "_meta", "task")


def scenarios_of(selection: Selection) -> list[Json]:
    scripts = scripts_of(selection, by_call=False).values()
    cases = [script.as_case() for script in scripts if script.expects_something]
    return [{"name": f"mine/conversation-{number}", **case} for number, case in enumerate(cases, 1)]


def scripts_of(selection: Selection, *, by_call: bool) -> dict[object, "Script"]:
    """One for each conversation. With `by_call`, one for each call, under its first exchange."""
    transcript = Transcript()
    scripts: dict[object, Script] = {}
    by_exchange: dict[int, Script] = {}

    for event in selection.in_order_of_time():
        if isinstance(event, Classification) and event.name == "cancelled":
            if event.exchange in by_exchange:
                by_exchange[event.exchange].cancel(event.exchange)
        if not isinstance(event, Frame) or event.transport == OTHER_HTTP:
            continue

        entry = transcript.add(event)
        exchange = entry.exchange

        if event.exchange not in by_exchange:
            is_modern = event.era == "modern"
            conversation = None if is_modern and exchange.is_http else exchange.conversation
            row = selection.exchanges[event.exchange - 1]
            key = (row.root or row) if by_call else (conversation, event.case, is_modern)
            if key not in scripts:
                client = row.client
                declared = client.conversation if client and not is_modern else None
                scripts[key] = Script("modern" if is_modern else "legacy", declared)
            by_exchange[event.exchange] = scripts[key]
        by_exchange[event.exchange].add(entry)
    return scripts


class Script:
    def __init__(self, era: str, session: Conversation | None) -> None:
        """`session` knows a legacy handshake, which may not be among the exported frames."""
        self._era = era
        # What the latest modern request has declared.
        self._capabilities: Json | None = None
        self._session = session
        self._steps: list[Json] = []
        self._uses_get_stream = False

        # The step of each request that has no response yet, by the number of its exchange.
        self._open: dict[int, Json] = {}
        # The names of the requests that are left out after all.
        self._dropped: set[str] = set()
        # The placeholder that stands for each handle, and for the id of each question.
        self._handles: dict[str, str] = {}
        self._questions: dict[str, str] = {}

    @property
    def expects_something(self) -> bool:
        return any("expect" in step for step in self._steps)

    def as_case(self) -> Json:
        steps = [step for step in self._steps if step.get("as") not in self._dropped]
        case: Json = {"about": "A recorded conversation.", "eras": [self._era]}

        session = self._session
        capabilities = self._capabilities
        if session:
            capabilities = session.session_capabilities
        if session and session.revision:
            case["revisions"] = [session.revision]
        if isinstance(capabilities, dict):
            case["capabilities"] = capabilities
        if self._uses_get_stream:
            case["transports"] = ["http"]
        if len(steps) > _MOST_STEPS:
            case["about"] = f"The first {_MOST_STEPS:,} steps of a recorded conversation."
        return {**case, "steps": steps[:_MOST_STEPS]}

    def add(self, entry: Entry) -> None:
        frame, exchange = entry.frame, entry.exchange
        if len(self._steps) - len(self._dropped) > _MOST_STEPS:
            return

        number = exchange.stream.number
        if frame.ending == Ending.HUNG_UP and self._era == "modern" and exchange.is_http:
            self.cancel(number)
        if frame.status == 200 and exchange.http_method == "GET" and not exchange.resumes:
            self._uses_get_stream = True
            self._steps.append({"listen": f"stream {number}"})

        # Without its HTTP headers, the request may not be refused again.
        if (frame.status or 0) in (401, 403, 406, 415, 421, 429) and number in self._open:
            self._dropped.add(self._open.pop(number)["as"])

        # A frame that is not valid is left to the cases of one frame.
        message = entry.message.value if frame.text and entry.message.is_json else None
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0" or frame.injected:
            return

        [(_, pairing)] = entry.paired
        if frame.direction == "to-server":
            self._capabilities = exchange.conversation.client_capabilities or self._capabilities
            self._client_sent(message, number, pairing.request)
        elif not entry.is_repeat:
            self._server_sent(message, pairing.request)

    def cancel(self, number: int) -> None:
        if number in self._open:
            self._steps.append({"cancel": self._open.pop(number)["as"]})

    def _client_sent(self, message: Json, number: int, request: Request | None) -> None:
        method = message.get("method")
        params = message.get("params", {})
        has_valid_params = isinstance(params, dict) and isinstance(params.get("_meta", {}), dict)

        if is_response(message):
            self._answer(message)
        elif method == CANCELLED:
            self.cancel(request.exchange if request else 0)
        elif not isinstance(method, str) or method in OPENING or not has_valid_params:
            return
        elif "id" not in message:
            self._steps.append({"notify": escaped(method), "params": self._params(params)})
        elif is_id(message["id"]):
            step = {"request": escaped(method), "params": self._params(params), "as": f"r{number}"}
            self._steps.append(step)
            self._open[number] = step

    def _params(self, recorded: Json) -> Json:
        params: Json = escaped(recorded)

        meta = {key: each for key, each in params.pop("_meta", {}).items() if key not in _ENVELOPE}
        if meta:
            params["_meta"] = meta

        for key in SENT_BACK:
            if isinstance(recorded.get(key), str) and recorded[key] in self._handles:
                params[key] = f"${{{self._handles[recorded[key]]}}}"
        return params

    def _answer(self, response: Json) -> None:
        placeholder = self._questions.pop(id_key(response.get("id")), None)
        if placeholder:
            rest = {key: value for key, value in response.items() if key != "id"}
            members = escaped(to_text(dumps(rest)))[1:]
            self._steps.append({"send": f'{{"id":${{{placeholder}}},{members}'})

    def _server_sent(self, message: Json, request: Request | None) -> None:
        if is_request(message) and "/" in str(message["method"]):
            placeholder = self._questions[id_key(message["id"])] = f"question{len(self._steps)}"
            self._steps.append({"expect": escaped(message["method"]), "save": {placeholder: "id"}})
        elif is_response(message) and request and request.exchange in self._open:
            self._expect(message, self._open.pop(request.exchange))

    def _expect(self, response: Json, request_step: Json) -> None:
        result = response.get("result")
        is_poll = request_step["request"] == "tasks/get"
        if is_poll and dig(result, "status") == "working":
            self._dropped.add(request_step["as"])  # the last poll is repeated until it fits
            return

        step: Json = {"expect": "response", "for": request_step["as"], "has": _expected(response)}
        if is_poll:
            step["poll"] = True

        for path, handle in handles_in(result).items():
            placeholder = self._handles.setdefault(handle, f"{path[-1]}{len(self._handles) + 1}")
            step.setdefault("save", {})[placeholder] = ".".join(("result", *path))
        self._steps.append(step)


def _expected(response: Json) -> Json:
    """The values by their paths, without those that differ in each run, or that were masked."""
    result = response.get("result")
    if not isinstance(result, dict):
        code = dig(response, "error", "code")
        return {} if code is None else {"error.code": code}

    expected = {}
    for key, value in result.items():
        if key not in _NOT_EXPECTED and MASK.encode() not in dumps(value):
            expected[f"result.{key}"] = escaped(value)
    if not result:
        expected["result"] = {}
    return expected


def escaped(value: Any) -> Any:
    """So that no recorded text is taken for a placeholder."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value.replace("${", "${$}{") if isinstance(value, str) else value
