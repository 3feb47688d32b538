"""Python's tracebacks: plain, of an exception group, or in the box that `rich` draws."""

import re

from inspector.traffic.stack_traces.raised import Raised, StackFrame

_START = re.compile(r"^[ +|╭─]*(?:Exception Group )?Traceback \(most recent.*\n", re.MULTILINE)
_LINK = re.compile(r"^(?:The above exception|(During handling of)).*$", re.MULTILINE)
_FRAME = re.compile(
    r'^  File "(?P<path>[^"\n]*)", line (?P<line>\d+)(?:, in (?P<function>\S+))?'
    r"(?:\n    +(?P<code>\S.*))?",
    re.MULTILINE,
)
_EXCEPTION = re.compile(r"^[^\s│╰](?s:.*)", re.MULTILINE)
_LIBRARY = re.compile(
    r"-packages[/\\]"  # an installed package
    r"|[/\\](lib(64)?[/\\]python[\d.]+t?|Lib)[/\\]"  # the standard library
    r"|^<"  # no file, such as <frozen runpy>
    r"|[/\\]refserver[/\\](?!showcase)"
)

# The lines of a group's first member, and the margin that they have.
_FIRST_MEMBER = re.compile(r"^( +)\+-\+-+ 1.*\n((?:\1  [|+].*\n?|\1   .*\n?)+)", re.MULTILINE)
_NEXT_MEMBER = re.compile(r"^\+-{4}", re.MULTILINE)
_MARGIN = re.compile(r"^\| ?", re.MULTILINE)
_FIRST_BOXED_MEMBER = re.compile(r"^╭─+ Sub-exception.*\n((?:│.*\n)+)", re.MULTILINE)

# In a box, a frame's heading may be cut anywhere, so it is read with its spaces taken out.
_BOXED_HEADING = re.compile(r"(?P<path>.+):(?P<line>\d+)in(?P<function>[\w<>]+)")
_BOXED_CODE = re.compile(r"❱ +\d+ [ │]*(.*)")


def read(text: str) -> list[Raised]:
    """The chain of exceptions, the root cause first."""
    start = _START.search(text)
    return _chain_in(text[start.start() :]) if start else []


def _chain_in(text: str) -> list[Raised]:
    parts = _LINK.split(text)
    tracebacks = parts[::2]
    # For each traceback: whether it only happened while the one before was being handled.
    were_handling = [False, *map(bool, parts[1::2])]

    chain: list[Raised] = []
    for traceback, was_handling in zip(tracebacks, were_handling, strict=True):
        found = _exceptions_in(traceback)

        # The earlier one was caught, so it is the cause only if a library has just wrapped it.
        is_wrapper = _has_own_code(chain) and not _has_own_code(found)
        if was_handling and found and not is_wrapper:
            chain = []
        chain += found
    return chain


def _has_own_code(chain: list[Raised]) -> bool:
    return any(each.own_frames for each in chain)


def _exceptions_in(traceback: str) -> list[Raised]:
    member = _FIRST_MEMBER.search(traceback)
    if member:
        return _chain_in(_without_margin(member))

    boxed_member = _FIRST_BOXED_MEMBER.search(traceback)
    if boxed_member:
        return _chain_in("\n".join(map(_inside_the_box, boxed_member[1].split("\n"))))

    start = _START.search(traceback)
    body = traceback[start.end() :] if start else traceback
    exception = _EXCEPTION.search(body)
    if exception is None:
        return []

    stack = body[: exception.start()]
    frames = _boxed_frames(stack) if stack.startswith("│") else _plain_frames(stack)
    return [Raised(exception[0].strip(), frames[::-1])]


def _without_margin(member: re.Match[str]) -> str:
    indent = len(member[1]) + 2
    lines = "\n".join(line[indent:] for line in member[2].split("\n"))
    first_only = _NEXT_MEMBER.split(lines)[0]

    # A member that is a group itself has its own members further in.
    if re.search(r"^\+-\+-", first_only, re.MULTILINE):
        return "\n".join(f"  {line}" for line in first_only.split("\n"))
    return _MARGIN.sub("", first_only)


def _plain_frames(stack: str) -> list[StackFrame]:
    return [_frame(found, found["code"] or "") for found in _FRAME.finditer(stack)]


def _boxed_frames(stack: str) -> list[StackFrame]:
    frames = []
    heading = ""
    for boxed in stack.split("\n"):
        line = _inside_the_box(boxed)

        code = _BOXED_CODE.match(line)
        if line[:1].strip() and line[0] not in "❱╭│╰─":
            heading += line.replace(" ", "")
        elif code:
            found = _BOXED_HEADING.fullmatch(heading)
            if found:
                frames.append(_frame(found, code[1]))
            heading = ""
    return frames


def _inside_the_box(line: str) -> str:
    return line[2:].removesuffix("│").rstrip()


def _frame(found: re.Match[str], code: str) -> StackFrame:
    path = found["path"]
    is_library = bool(_LIBRARY.search(path))
    return StackFrame(path, found["line"], found["function"] or "", code, is_library)
