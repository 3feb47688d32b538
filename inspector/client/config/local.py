"""Makes a target of an entry for a server on stdio."""

import os

from inspector.client.config.entry import Local
from inspector.client.config.origin import Dialect, Origin
from inspector.client.config.variables import Variables, read_env_file
from inspector.client.target import Target
from inspector.system import platform


def local_target(name: str, entry: Local, origin: Origin, notes: list[str]) -> Target:
    """Raises ValueError, and may add to `notes`."""
    variables = Variables(origin, notes)
    env = _env_of(entry, origin, variables, notes)

    program = entry.command if isinstance(entry.command, list) else [entry.command]
    command = [variables.fill(word, env) for word in (*program, *entry.args)]
    cwd = variables.fill(entry.cwd)

    if origin.dialect is Dialect.CURSOR and not entry.args:
        command = _split_as_in_cursor(command, origin)
    if origin.dialect is Dialect.VS_CODE:
        command = [_with_home(word) for word in command]
        cwd = _with_home(cwd)

    if "\0" in "".join([*command, *env, *env.values()]) or "=" in "".join(env):
        raise ValueError("it contains a NUL character, or a variable name with =")

    directory = _directory_of(cwd, origin)
    return Target(command=tuple(command), name=name, env=tuple(env.items()), cwd=directory)


def _env_of(entry: Local, origin: Origin, variables: Variables, notes: list[str]) -> dict[str, str]:
    env = {}
    if entry.env_file:
        env = read_env_file(origin.workspace / _with_home(variables.fill(entry.env_file)))

    for key, value in {**entry.environment, **entry.env}.items():
        if value is not None:
            env[key] = variables.fill(value)
            continue

        env.pop(key, None)
        if key in os.environ:
            notes.append(f"{key} is null, but the server inherits it; unset it in your shell")
    return env


def _split_as_in_cursor(command: list[str], origin: Origin) -> list[str]:
    """Cursor takes a whole command line as the command."""
    program, *arguments = command
    if " " not in program.strip() or os.path.exists(origin.workspace / program):
        return command
    return [*platform.split_command(program), *arguments]


def _with_home(word: str) -> str:
    is_in_the_home = word == "~" or word.startswith(("~/", "~\\"))
    return os.path.expanduser(word) if is_in_the_home else word


def _directory_of(cwd: str, origin: Origin) -> str | None:
    if not cwd and not origin.is_in_a_project:
        return None

    directory = origin.workspace / cwd
    if not directory.is_dir():
        raise ValueError(f"its cwd, {directory}, is not a directory")
    return str(directory)
