"""The two ways to write a case for a server, and their translation. See docs/cases.md."""

import os
import re
from typing import Any, Literal

import msgspec

from inspector.cases import mistakes
from inspector.cases.case import Case, Conduct, Handshake, Name, Opening, Responses, Transports
from inspector.cases.expectation import Expectation
from inspector.cases.named_tools import KINDS, OWN_TOOLS
from inspector.scenario import script, steps
from inspector.scenario.as_client import Tools
from inspector.scenario.offers import Offers
from inspector.scenario.steps import GO_ON, HeaderChanges, Seconds, Step
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.requests import CLIENT_INFO, envelope_for
from inspector.values import placeholders
from inspector.values.lenient import dumps
from refserver.protocol import messages, revisions
from refserver.protocol.errors import Level
from refserver.protocol.revisions import Era

_METHODS_WITH_STATE = ("initialize", "logging/setLevel", "resources/subscribe", "subscriptions/")
_USES_THAT_ONLY_READ = ("resources", "templates", "prompts", "completion")
# 100,000 times or more.
_LARGE_REPEAT = re.compile(r"\$\{repeat:\d{6}")
_MANY_CLIENTS = 10

# Two connections keep no order, so the first frame gets this long to be accepted.
_HEAD_START_SECONDS = 0.2
# The server may still be starting.
_TIMEOUTS_FOR_A_FIRST_RESPONSE = 10


class _Written(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    about: str = ""
    remedy: str = ""
    eras: list[Era] | None = None
    revisions: list[str] | None = None
    transports: Transports = ("stdio", "http")
    handshake: Handshake = "full"
    capabilities: dict[str, Any] = {}


class WrittenFrame(_Written, kw_only=True):
    """Format 1: one frame."""

    first: str | None = None
    first_until: Literal["sent", "question", "answer"] = "sent"
    send: str
    headers: HeaderChanges = {}
    method: str = "POST"
    path: str | None = None
    newline: bool = True
    end_input: bool = False
    patience: Seconds = 0
    expect: str
    also: list[str] = []
    status_since: str = ""
    classes: list[str] = []
    level: Level | None = None
    clause: str | None = None


class WrittenScenario(_Written, kw_only=True):
    level: Level | None = None
    clause: str | None = None
    extension: str | None = None
    steps: list[script.Row]


def read(row: script.Row) -> Case:
    """Raises ValueError."""
    case = read_trusted(row)
    _check_steps(case.steps)
    return case


def read_trusted(row: script.Row) -> Case:
    """For the thousands of derived steps, which a test checks once and for all."""
    if "steps" in row:
        return from_scenario(msgspec.convert(row, WrittenScenario))
    return _from_frame(msgspec.convert(row, WrittenFrame))


def _check_steps(whole_script: list[Step]) -> None:
    if not whole_script:
        raise ValueError("steps is empty")
    script.check(whole_script, "client", placeholder_texts(revisions.MODERN[0], {}, OWN_TOOLS))

    for step in script.flattened(whole_script):
        if isinstance(step, steps.Call) and step.call not in KINDS:
            kinds = ", ".join(KINDS)
            raise ValueError(f"call takes a kind of tool ({kinds}), not {step.call!r}")
        if isinstance(step, steps.Connect) and step.revision not in (None, *revisions.ALL):
            raise ValueError(f"there is no revision {step.revision!r}")

        path = step.path if isinstance(step, steps.Send) else None
        if path and not path.startswith(("/", "${path}")):
            raise ValueError("path must start with / or ${path}")


def from_scenario(written: WrittenScenario) -> Case:
    # Extensions begin with the modern revisions.
    declared = written.capabilities
    in_legacy = {key: value for key, value in declared.items() if key != "extensions"}

    whole_script = script.read(written.steps, "client")
    may_share = written.handshake == "full"

    has_large_frames = any(_LARGE_REPEAT.search(text) for text in script.texts_in(written.steps))
    clients = sum(isinstance(step, steps.Connect) for step in whole_script)

    return Case(
        name=written.name,
        about=written.about,
        peer="server",
        steps=whole_script,
        written=written,
        is_scenario=True,
        eras=written.eras,
        revisions=written.revisions,
        transports=written.transports,
        extension=written.extension,
        opening=Opening(
            written.handshake,
            {"modern": declared, "legacy": in_legacy},
            ("modern", "legacy") if may_share else (),
            leaves_state=_leaves_state(whole_script),
        ),
        is_large=has_large_frames or clients >= _MANY_CLIENTS,
        level=written.level,
        clause=written.clause,
        mistake=mistakes.of_case("server", written.name, written.remedy),
    )


def _leaves_state(whole_script: list[Step]) -> bool:
    """Whether a later case in the same session could notice that this one has run."""
    for step in script.flattened(whole_script):
        if isinstance(step, steps.End | steps.Subscribe):
            return True
        if isinstance(step, steps.Use) and step.use not in _USES_THAT_ONLY_READ:
            return True
        sent = getattr(step, "request", None) or getattr(step, "send", "")
        if any(method in sent for method in _METHODS_WITH_STATE):
            return True
    return False


def _from_frame(written: WrittenFrame) -> Case:
    for text in written.also:
        Expectation.parse(text, "legacy")

    unknown = set(written.classes) - set(ALL_CLASSES)
    if unknown:
        raise ValueError(f"there is no error class {min(unknown)!r}")

    declared: dict[Era, Any] = {"modern": written.capabilities, "legacy": written.capabilities}
    return Case(
        name=written.name,
        about=written.about,
        peer="server",
        steps=_steps_of(written),
        written=written,
        is_scenario=False,
        eras=written.eras,
        revisions=written.revisions,
        transports=written.transports,
        opening=Opening(written.handshake, declared, _eras_that_share_a_process(written)),
        patience=written.patience,
        is_large="${repeat:" in written.send and written.patience > 0,
        is_batch=written.send.startswith("["),
        responses=Responses(written.expect, written.also, written.status_since),
        conduct=Conduct(family="broken" if _is_invalid(written) else "unusual"),
        level=written.level,
        clause=written.clause,
        mistake=mistakes.of_case("server", written.name, written.remedy),
    )


def _is_invalid(written: WrittenFrame) -> bool:
    """Whether refserver blames the client for this frame.

    The checks cannot tell of every frame: only a server knows which Origin it allows.
    """
    rows = [ALL_CLASSES[name] for name in written.classes]
    return any(row.party == "client" and not row.may_be_innocent for row in rows)


def _steps_of(written: WrittenFrame) -> list[Step]:
    frame = steps.Send(
        written.send,
        name="frame",
        headers=written.headers,
        newline=written.newline,
        method=written.method,
        path=written.path,
        end_input=written.end_input,
    )
    responses_due = len(Expectation.parse(written.expect, "legacy").answers or ())
    gather = steps.Gather("frame", responses_due, written.patience, after="first")

    if written.first is None:
        return [frame, gather]
    return [steps.Send(written.first, name="first"), _wait_after_first(written), frame, gather]


def _wait_after_first(written: WrittenFrame) -> Step:
    if written.first_until == "question":
        return steps.Expect("request", about="first", save={"question": "id"}, otherwise=GO_ON)
    if written.first_until == "answer":
        timeouts = _TIMEOUTS_FOR_A_FIRST_RESPONSE
        return steps.HeadStart("response", about="first", timeouts=timeouts, otherwise=GO_ON)

    seconds = _HEAD_START_SECONDS
    return steps.HeadStart(
        "stream", about="first", within=seconds, is_http_only=True, otherwise=GO_ON
    )


def _eras_that_share_a_process(written: WrittenFrame) -> tuple[Era, ...]:
    if written.first:
        return ()  # an earlier case may have left a request with the same id open
    if written.handshake == "none" and written.eras == ["modern"]:
        return ()

    # Only a legacy server has state: its handshake, and the requests that a frame may cancel.
    needs_new_session = written.handshake != "full" or messages.CANCELLED in written.send
    return ("modern",) if needs_new_session else ("modern", "legacy")


def placeholder_texts(
    revision: str, capabilities: dict[str, Any], tools: Tools, offers: Offers | None = None
) -> dict[str, str]:
    is_modern = revision in revisions.MODERN
    members = envelope_for(revision, capabilities) if is_modern else {"example.com/probe": True}
    inside = dumps(members).decode()[1:-1]
    values = {
        "$": "$",
        "revision": revision,
        "method": "server/discover" if is_modern else "ping",
        "envelope": inside,
        "meta": f'"_meta":{{{inside}}}',
        "client": (
            f'"capabilities":{dumps(capabilities).decode()},'
            f'"clientInfo":{dumps(CLIENT_INFO).decode()}'
        ),
        "question": '"server-1"',
        "path": "/mcp",
        "session": "${session}",
        "half.session": "${half.session}",
        **_names_among(tools, offers or Offers()),
        **placeholders.of_secrets(os.environ),
    }
    for kind in OWN_TOOLS.keys() & tools.keys():
        name, argument = tools[kind]
        values[kind] = _inside_a_string(name)
        values[f"{kind}.argument"] = _inside_a_string(argument)
    return values


def _names_among(tools: Tools, offers: Offers) -> dict[str, str]:
    """Something harmless of each kind, or a name that no server has."""
    tool, argument = tools.get("echo", ("no-such-tool", "text"))
    names = {
        "harmless.tool": tool,
        "harmless.argument": argument,
        "harmless.resource": next(iter(offers.uris), "example://none"),
        "harmless.prompt": next(iter(offers.plain_prompts), "no-such-prompt"),
    }
    return {key: _inside_a_string(name) for key, name in names.items()}


def _inside_a_string(text: str) -> str:
    return dumps(text).decode(errors="replace")[1:-1]
