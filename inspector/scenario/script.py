"""Reads the `steps` of a case, and says what is wrong with them."""

from collections.abc import Collection, Iterator
from typing import Any, Literal

import msgspec

from inspector.scenario import mailbox, steps
from inspector.scenario.steps import Step
from inspector.scenario.values import HALF
from inspector.traffic.classes import ALL_CLASSES
from inspector.values import placeholders

Role = Literal["client", "server"]
Row = dict[str, Any]

MOST_STEPS = 10_000

_COUNTER = "${i}"

_EITHER_ROLE: dict[str, type[Step]] = {
    "send": steps.Send,
    "request": steps.Request,
    "notify": steps.Notify,
    "cancel": steps.Cancel,
    "disconnect": steps.Disconnect,
    "expect": steps.Expect,
    "quiet": steps.Quiet,
    "delay": steps.Delay,
    "parallel": steps.Parallel,
}
VERBS: dict[Role, dict[str, type[Step]]] = {
    "client": {
        **_EITHER_ROLE,
        "call": steps.Call,
        "again": steps.Again,
        "answer": steps.Answer,
        "settle": steps.Settle,
        "list": steps.ReadList,
        "use": steps.Use,
        "subscribe": steps.Subscribe,
        "listen": steps.Listen,
        "resume": steps.Resume,
        "connect": steps.Connect,
        "end": steps.End,
        "stop_reading": steps.StopReading,
        "resume_reading": steps.ResumeReading,
    },
    "server": {
        **_EITHER_ROLE,
        "respond": steps.Respond,
        "finish": steps.Finish,
        "endless": steps.Endless,
        "serve": steps.Serve,
        "do": steps.Do,
        "protect": steps.Protect,
    },
}

# The fields that only the other role can use.
_FOREIGN_FIELDS = {
    "client": {"status", "stream", "last", "cut"},
    "server": {"method", "path", "end_input", "poll", "capabilities", "progress"},
}

# The fields that give a name, and those that use one.
_GIVES_A_NAME = ("name", "subscribe", "listen", "connect")
_USES_A_NAME = (
    *("on", "about", "cancel", "disconnect", "again", "answer", "resume"),
    *("stop_reading", "resume_reading", "settle", "before", "respond", "finish", "of", "endless"),
)


def read(rows: list[Row], role: Role) -> list[Step]:
    """The steps, with each `repeat` written out. Raises ValueError."""
    if _count(rows) > MOST_STEPS:
        raise ValueError(f"a case may have {MOST_STEPS:,} steps, with its repeats written out")
    return _read_rows(rows, role)


def _count(rows: Any) -> int:
    """How many steps the rows would make. What is empty or malformed counts as one."""
    if not isinstance(rows, list) or not rows:
        return 1
    return sum(_count_row(row) for row in rows)


def _count_row(row: Any) -> int:
    match row:
        case {"repeat": int(times), "steps": rows}:
            return max(times, 1) * _count(rows)
        case {"parallel": list(branches)}:
            return 1 + sum(_count(branch) for branch in branches)
    return 1


def _read_rows(rows: list[Row], role: Role) -> list[Step]:
    script: list[Step] = []
    for number, row in enumerate(rows, 1):
        try:
            script += _read_row(row, role)
        except ValueError as error:
            raise ValueError(f"step {number}: {error}") from None
    return script


class _Repeat(msgspec.Struct, forbid_unknown_fields=True):
    repeat: int
    steps: list[Row]


def _read_row(row: Row, role: Role) -> list[Step]:
    if "repeat" in row:
        return _read_repeat(msgspec.convert(row, _Repeat), role)

    verbs = [key for key in row if key in VERBS[role]]
    if len(verbs) != 1:
        found = ", ".join(verbs or row) or "nothing"
        raise ValueError(f"it needs one of {', '.join(VERBS[role])} or repeat, but has {found}")

    foreign = _FOREIGN_FIELDS[role] & row.keys()
    if foreign:
        raise ValueError(f"a script that plays the {role} cannot use `{min(foreign)}`")

    step = msgspec.convert(row, VERBS[role][verbs[0]])
    if isinstance(step, steps.Request) and step.headers and role == "server":
        raise ValueError("a server's request has no `headers` of its own")
    if isinstance(step, steps.Parallel):
        branches = msgspec.convert(step.parallel, list[list[Row]])
        step.parallel = [_read_rows(branch, role) for branch in branches]
        if any(isinstance(each, steps.Do) for each in flattened([step])):
            raise ValueError("`do` does not wait, so it needs no `parallel`")
    if isinstance(step, steps.Do) and (step.do == "cancel") != bool(step.of):
        raise ValueError('`do = "cancel"` needs `of`, and no other command has it')
    return [step]


def _read_repeat(repeat: _Repeat, role: Role) -> list[Step]:
    if repeat.repeat < 1:
        raise ValueError(f"repeat must be from 1 to {MOST_STEPS:,}")

    script: list[Step] = []
    for counter in range(1, repeat.repeat + 1):
        script += _read_rows(_with_counter(repeat.steps, counter), role)
    return script


def _with_counter(value: Any, counter: int) -> Any:
    if value == _COUNTER:
        return counter
    if isinstance(value, str):
        return value.replace(_COUNTER, str(counter))
    if isinstance(value, list):
        return [_with_counter(item, counter) for item in value]
    if isinstance(value, dict) and not {"repeat", "steps"} <= value.keys():
        return {key: _with_counter(item, counter) for key, item in value.items()}
    return value  # an inner repeat has its own counter


def flattened(script: list[Step]) -> Iterator[Step]:
    """Every step, with those of parallel branches one branch after the other."""
    for step in script:
        if isinstance(step, steps.Parallel):
            for branch in step.parallel:
                yield from flattened(branch)
        else:
            yield step


def texts_in(value: Any) -> Iterator[str]:
    """The strings in a step, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, steps.Protect):
        return  # it has placeholders of its own
    elif isinstance(value, Step):
        yield from texts_in(list(msgspec.structs.astuple(value)))
    elif isinstance(value, dict):
        yield from texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)


def check(
    script: list[Step],
    role: Role,
    known_placeholders: Collection[str],
    in_exact_bytes: Collection[str] = (),
) -> None:
    """Raises ValueError for a name, a kind or a placeholder that means nothing where it stands."""
    names: set[str] = set()
    connections: set[str] = set()
    known = set(known_placeholders)

    for step in flattened(script):
        for text in texts_in(step):
            is_exact = isinstance(step, steps.Send) and text == step.send
            placeholders.check(text, {*known, *in_exact_bytes} if is_exact else known)

        if isinstance(step, steps.Protect):
            for text in texts_in(msgspec.to_builtins(step.protect)):
                placeholders.check(text, steps.PROTECTION_PLACEHOLDERS)

        for field in _USES_A_NAME:
            name = getattr(step, field, "")
            is_connection = field == "on" and role == "client"
            if name and name not in (connections if is_connection else names):
                what = "connection" if is_connection else "request"
                raise ValueError(f"no earlier step gives a {what} the name {name!r}")

        for field in _GIVES_A_NAME:
            (connections if field == "connect" else names).add(getattr(step, field, ""))

        if isinstance(step, steps.Waiting):
            _check_waiting(step, role)
        if isinstance(step, steps.Expect):
            known.update(step.save)
            known.update(f"{HALF}.{name}" for name in step.save)


def _check_waiting(step: steps.Waiting, role: Role) -> None:
    kind = step.expect if isinstance(step, steps.Expect) else getattr(step, "quiet", "")
    is_method = "/" in kind or kind in ("initialize", "ping")
    if not is_method and kind not in mailbox.KINDS:
        raise ValueError(f"{kind!r} is neither a method nor one of {', '.join(mailbox.KINDS)}")

    classes = [name for name, row in ALL_CLASSES.items() if row.found_by_a_case]
    allowed = ("", steps.SKIP, steps.GO_ON, *sorted(classes))
    if step.otherwise not in allowed:
        raise ValueError(f"otherwise must be one of {', '.join(allowed[1:])}")

    if isinstance(step, steps.Expect) and step.poll and not step.about:
        raise ValueError("poll needs `for`, which names the request to send again")
    if isinstance(step, steps.Expect) and step.name and role == "client":
        raise ValueError("only a script that plays the server can name what it expects")
