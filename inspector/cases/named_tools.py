"""The tools that a probe may call, and which of a server's tools could serve as each."""

import re
from collections.abc import Iterable, Mapping, Sequence

from inspector.scenario.as_client import Tools
from inspector.values.lenient import dig, dumps
from refserver.protocol.messages import Json

# Each kind of tool, with refserver's tool of that kind and its argument.
OWN_TOOLS: Tools = {
    "echo": ("echo", "text"),
    "slow": ("sleep", "seconds"),
    "ask": ("ask", ""),
    "crash": ("crash", ""),
    "fail": ("fail", ""),
    "unencodable": ("unencodable", "kind"),
    "change": ("bump", "counter://value"),
    "task": ("slow_compute", "seconds"),
}

# The kind for a case in which any call will do. In place of its argument is the JSON of them all.
ANY = "any"
KINDS = (*OWN_TOOLS, ANY)

# The official conformance suite's fixtures that can serve as each kind. The first is the best.
_FIXTURES = {
    "slow": [("slow_compute", "seconds")],
    "ask": [
        ("test_input_required_result_elicitation", ""),
        ("test_elicitation_sep1034_defaults", ""),
    ],
    "fail": [("test_error_handling", "")],
    "change": [("test_trigger_tool_change", "")],
    "task": [("slow_compute", "seconds")],
}

# The whole name of a tool that is very likely a fixture of each kind, in lower-case words.
# A word is not enough: `sleep_computer` and `delete_task` are no fixtures.
_NAMES = {
    "echo": "echo( text| message| string)?",
    "slow": "sleep|slow|wait|delay|slow compute|long running( operation| job)?",
    "ask": "ask( name| user)?|elicit(ation)?( request)?",
    "crash": "crash|(raise|throw)( error| exception)?",
    "fail": "(always )?fails?|tool error",
    "unencodable": "unencodable",
    "change": "bump( counter)?|change tools|tool change",
    "task": "slow compute|(slow|long|long running) task",
}
_BEFORE_THE_NAME = "(test |demo |mock |trigger )*"
_WORD_IN_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SECONDS = re.compile("seconds?|secs?|duration", re.IGNORECASE)


def with_any(tools: Tools, calls: Sequence[tuple[str, Json]] = ()) -> Tools:
    """Any call is the first that `--call` gives, or else one of the echo tool."""
    for name, arguments in safe_calls(tools, calls)[:1]:
        return {**tools, ANY: (name, dumps(arguments).decode())}
    return tools


def safe_calls(tools: Tools, calls: Sequence[tuple[str, Json]]) -> list[tuple[str, Json]]:
    if "echo" not in tools:
        return list(calls)
    name, argument = tools["echo"]
    return [*calls, (name, {argument: "a"})]


def flags_for(kind: str) -> str:
    return "--echo-tool or --call" if kind == ANY else f"--{kind}-tool"


def from_flags(flags: Mapping[str, str | None]) -> Tools:
    """`flags` has the value of `--KIND-tool` for each kind."""
    tools = {}
    for kind, text in flags.items():
        if text:
            name, _, argument = text.partition(":")
            usual_argument = "" if kind == "change" else OWN_TOOLS[kind][1]
            tools[kind] = (name, argument or usual_argument)
    return tools


def as_flags(tools: Tools) -> list[str]:
    """The words of a command line that name these tools."""
    words = []
    for kind, (name, argument) in tools.items():
        is_implied = not argument or (kind != "change" and argument == OWN_TOOLS[kind][1])
        words += [f"--{kind}-tool", name if is_implied else f"{name}:{argument}"]
    return words


def fixtures_among(listed: Mapping[str, Json], era: str) -> Tools:
    tools = {}
    for kind, candidates in _FIXTURES.items():
        for name, argument in candidates:
            is_of_other_era = era == "legacy" and "input_required" in name
            if name in listed and kind not in tools and not is_of_other_era:
                tools[kind] = (name, argument)
    return tools


def suggest(kinds: Iterable[str], listed: Mapping[str, Json], uris: Iterable[str]) -> Tools:
    """Guesses from names and schemas. The user decides whether a tool is safe to call."""
    suggested = {}
    # Of two that fit, the shorter name is more likely to be the plain tool.
    names = sorted(listed, key=len)

    for kind in kinds:
        for name in names:
            if not _is_like_a_fixture(kind, name, listed[name]):
                continue

            argument = _argument_for(kind, listed[name], uris)
            # With no resource that it is said to change, `bump` may well raise a version.
            if argument is not None and (argument or "bump" not in name.lower()):
                suggested[kind] = (name, argument)
                break
    return suggested


def _is_like_a_fixture(kind: str, name: str, tool: Json) -> bool:
    says_that_it_writes = dig(tool, "annotations", "readOnlyHint") is False
    if says_that_it_writes or dig(tool, "annotations", "destructiveHint"):
        return False

    words = " ".join(_WORD_IN_A_NAME.findall(name)).lower()
    return re.fullmatch(f"{_BEFORE_THE_NAME}({_NAMES[kind]})( tool)?", words) is not None


def _argument_for(kind: str, tool: Json, uris: Iterable[str]) -> str | None:
    """What follows the colon in the flag, or None if the tool cannot be called as this kind."""
    properties = dig(tool, "inputSchema", "properties")
    required = dig(tool, "inputSchema", "required")
    if not isinstance(properties, dict):
        properties = {}
    if not isinstance(required, list):
        required = []

    if kind in ("echo", "unencodable"):
        candidates = [name for name, field in properties.items() if dig(field, "type") != "number"]
    elif kind in ("slow", "task"):
        candidates = [name for name in properties if _SECONDS.fullmatch(name)]
    elif required:
        return None
    else:
        mentioned = [
            uri for uri in uris if kind == "change" and uri in str(tool.get("description"))
        ]
        return mentioned[0] if mentioned else ""

    for name in candidates:
        if required in ([], [name]):
            return str(name)
    return None
