"""The stack traces of Node, Java, Go, Rust and Ruby. Each reader gives the root cause first."""

import re
from dataclasses import replace

from inspector.traffic.stack_traces.raised import Raised, StackFrame

# Node and Java.

_AT = re.compile(r"\s+at \S|\s+\.\.\. \d+ (more|lines matching|common frames)")
_TYPE = re.compile(r"(?<![\w.$])[\w.$]*(Error|Exception)( \[\w+\])?(:|$)")
_CAUSE = re.compile(r"Caused by: |\s+\[cause\]: ")
_SUPPRESSED = re.compile(r"\s+Suppressed: ")

_NODE_FRAME = re.compile(
    r"\s+at (?:async )?(?:(?P<function>[^(]+) \()?(?P<path>[^(]+):(?P<line>\d+):\d+\)?(?: \{|,)?$"
)
_NODE_LIBRARY = re.compile(r"^node:|[/\\]node_modules[/\\]")

_JAVA_FRAME = re.compile(r"\s+at (?P<function>\S+)\((?P<path>[^:()]+):(?P<line>\d+)\)")
# A Java trace has no paths, so only the package tells a library.
_JAVA_LIBRARY = re.compile(
    r"(java|javax|jdk|sun|com\.sun|jakarta|kotlin|kotlinx|scala|reactor|com\.fasterxml"
    r"|tools\.jackson|org\.(springframework|apache|eclipse|hibernate)"
    r"|io\.(modelcontextprotocol|netty|quarkus|vertx|ktor|micronaut))\."
)


def read_node_or_java(text: str) -> list[Raised]:
    lines = text.split("\n")
    first_frame = next((index for index, line in enumerate(lines) if _AT.match(line)), None)
    if not first_frame:
        return []

    chain = [Raised(_from_its_type(lines[:first_frame]))]
    is_in_message = False
    is_suppressed = False

    for line in lines[first_frame:]:
        cause = _CAUSE.match(line)
        if cause:
            chain.append(Raised(line[cause.end() :]))
            is_in_message = True
            is_suppressed = False
        elif _SUPPRESSED.match(line):
            is_suppressed = True
        elif _AT.match(line):
            is_in_message = False
            frame = _node_or_java_frame(line)
            if frame and not is_suppressed:
                chain[-1].frames.append(frame)
        elif is_in_message and line.strip() != "}":
            chain[-1].text += f"\n{line}"
    return chain[::-1]


def _from_its_type(lines: list[str]) -> str:
    """Leave out what precedes the exception: a logger's words, or the source that Node quotes."""
    for index, line in enumerate(lines):
        found = None if line[:1].isspace() else _TYPE.search(line)
        if found:
            return "\n".join([line[found.start() :], *lines[index + 1 :]])
    return lines[-1]


def _node_or_java_frame(line: str) -> StackFrame | None:
    found = _NODE_FRAME.match(line)
    if found:
        return _frame(found, is_library=bool(_NODE_LIBRARY.search(found["path"])))

    found = _JAVA_FRAME.match(line)
    if found is None:
        return None

    # A module or a class loader may precede the name, as in "java.base/java.lang.Integer".
    name = found["function"].rpartition("/")[2]
    frame = _frame(found, is_library=bool(_JAVA_LIBRARY.match(name)))
    return replace(frame, function=name.rpartition(".")[2])


# Go.

_GOROUTINE = re.compile(r"^goroutine \d+ .*\[.*\]:$", re.MULTILINE)
_GO_PANIC = re.compile(r"(panic|fatal error)\b.*")
_GO_FRAME = re.compile(
    r"^(?P<function>\S+)\([^()\n]*\)\n\t(?P<path>.+):(?P<line>\d+)", re.MULTILINE
)
_GO_MODULE = re.compile(r"/pkg/mod/|/vendor/|@v\d")


def read_go(text: str) -> list[Raised]:
    message, *goroutines = _GOROUTINE.split(text)
    if not goroutines:
        return []

    found = list(_GO_FRAME.finditer(goroutines[0]))
    # After a `recover`, the frames above the panic are those of the code that has logged it.
    functions = [each["function"] for each in found]
    if "panic" in functions:
        found = found[functions.index("panic") + 1 :]

    panic = _GO_PANIC.search(message)
    frames = [_frame(each, is_library=_is_go_library(each)) for each in found]
    return [Raised(panic[0] if panic else message.strip() or "panic", frames)]


def _is_go_library(frame: re.Match[str]) -> bool:
    folder, slash, name = frame["function"].rpartition("/")
    package = folder + slash + name.partition(".")[0]

    # The standard library has no domain in its import paths, and is in Go's own `src`.
    is_plain = "." not in package and package != "main"
    in_goroot = rf"(^|go[^/]*/(libexec/|x64/|arm64/)?src/){re.escape(package)}/"
    is_standard = is_plain and re.search(in_goroot, frame["path"], re.IGNORECASE)
    return bool(is_standard or _GO_MODULE.search(frame["path"]))


# Rust.

_RUST_PANIC = re.compile(r"panicked at (?P<path>.+):(?P<line>\d+):\d+:\n(?P<function>)")
_RUST_END = re.compile(r"^(?:stack backtrace:|note: run with)", re.MULTILINE)
_RUST_FRAME = re.compile(
    r"^ +\d+: (?P<function>.+)\n +at (?P<path>.+):(?P<line>\d+):\d+$", re.MULTILINE
)
_RUST_LIBRARY = re.compile(r"^/rustc/|^library[/\\]|[/\\]\.(cargo|rustup)[/\\]|cargo[/\\]registry")


def read_rust(text: str) -> list[Raised]:
    panic = _RUST_PANIC.search(text)
    if panic is None:
        return []

    message = _RUST_END.split(text[panic.end() :])[0].strip()
    # Without RUST_BACKTRACE, or in a release build, the panic's own line is the only one.
    found = list(_RUST_FRAME.finditer(text))
    frames = [_frame(each, is_library=bool(_RUST_LIBRARY.search(each["path"]))) for each in found]
    if all(frame.is_library for frame in frames):
        frames = [_frame(panic, is_library=bool(_RUST_LIBRARY.search(panic["path"])))]
    return [Raised(f"panic: {message}", frames)]


# Ruby.

_RUBY_FRAME = re.compile(
    r"(?:\s+from )?(?P<path>\S[^\n]*?):(?P<line>\d+):in [`'](?P<function>[^']*)'(?:: (?P<said>.*))?"
)
_RUBY_MESSAGE = re.compile(r"(?:.* -- [^:]*: )?(?P<message>.*) \((?P<type>[A-Z][\w:]*)\)")
_RUBY_LIBRARY = re.compile(r"[/\\]gems[/\\]|[/\\]lib[/\\]ruby[/\\]|^<internal:")


def read_ruby(text: str) -> list[Raised]:
    if ":in " not in text:
        return []

    lines = text.split("\n")
    chain: list[Raised] = []
    for line in lines:
        found = _RUBY_FRAME.fullmatch(line)
        if found is None:
            continue

        # A logger puts the message on a line of its own, above the frames.
        if found["said"] or not chain:
            chain.append(Raised(_type_first(found["said"] or lines[0])))
        is_library = bool(_RUBY_LIBRARY.search(found["path"]))
        chain[-1].frames.append(_frame(found, is_library=is_library))
    return chain[::-1]


def _type_first(said: str) -> str:
    found = _RUBY_MESSAGE.fullmatch(said)
    return f"{found['type']}: {found['message']}" if found else said


def _frame(found: re.Match[str], *, is_library: bool) -> StackFrame:
    return StackFrame(found["path"], found["line"], found["function"] or "", is_library=is_library)
