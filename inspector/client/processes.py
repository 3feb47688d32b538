"""What to say of a process that has ended, or cannot start."""


def describe_exit(status: int) -> str:
    return f"it was killed by signal {-status}" if status < 0 else f"it exited with status {status}"


def cannot_start(command: tuple[str, ...], error: OSError) -> str:
    if not isinstance(error, FileNotFoundError):
        return f"cannot start {command[0]!r}: {error.strerror}; check that it is executable"
    remedy = (
        "pass each word as a separate argument"
        if " " in command[0]
        else "install it, or give its full path"
    )
    return f"cannot start {command[0]!r}: no such command; {remedy}"
