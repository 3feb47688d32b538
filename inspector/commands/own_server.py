"""The options for the server that `refinspect` starts, and for its issuer."""

import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspector.system import platform
from inspector.ui.own_server.child import ChildServer, StartFailed, first_free_port, free_port
from inspector.ui.own_server.child_issuer import child_issuer
from refserver.cli.plumbing import Mistake


@dataclass
class OwnServer:
    no_server: bool
    demo: bool
    port: int | None
    app: str | None
    reload: bool
    oauth: bool
    server_words: list[str]
    issuer_words: list[str]

    @classmethod
    def from_arguments(cls, given: dict[str, Any]) -> "OwnServer":
        """Raises ValueError."""
        own_server = cls(
            no_server=given["no_server"],
            demo=given["demo"],
            port=given["port"],
            app=given["app"],
            reload=given["reload"],
            oauth=given["oauth"],
            server_words=platform.split_command(given["server_options"]),
            issuer_words=platform.split_command(given["issuer_options"]),
        )
        own_server._check()
        return own_server

    def _check(self) -> None:
        has_options = self.port is not None or self.server_words
        if self.no_server and (self.demo or self.app or self.oauth or has_options):
            others = "--demo, --app, --oauth, --port or --server-options"
            raise ValueError(f"--no-server cannot be used with {others}")
        if self.demo and self.app:
            raise ValueError("--demo needs the built-in server, so it cannot be used with --app")
        if self.reload and not self.app:
            raise ValueError("--reload needs --app")
        if self.issuer_words and not self.oauth:
            raise ValueError("--issuer-options needs --oauth")

    def watched_folder(self) -> Path | None:
        return _folder_of(self.app) if self.app and self.reload else None

    @contextmanager
    def running(self) -> Iterator[ChildServer | None]:
        if self.no_server:
            yield None
            return

        port = self.port
        words = ["--app", self.app] if self.app else []
        words += self.server_words
        try:
            with ExitStack() as children:
                if self.oauth:
                    issuer_words = self.issuer_words + _origin_flags_among(words)
                    port, issuer_url = _start_issuer(children, port, issuer_words)
                    words += ["--issuer", issuer_url, "--scope", "mcp"]

                yield children.enter_context(ChildServer(port, words, may_fail=self.reload))
        except StartFailed as error:
            raise Mistake(str(error)) from None


def _start_issuer(children: ExitStack, port: int | None, words: list[str]) -> tuple[int, str]:
    """Each of the two must know the other's URL, so this settles the server's port too."""

    if port is None:
        port = first_free_port()
    elif port == 0:
        port = free_port()
    return port, children.enter_context(child_issuer(port, words))


def _origin_flags_among(words: list[str]) -> list[str]:
    """A client in a browser calls the issuer from the same origin as the server."""
    joined = " ".join(words)
    return [f"--allow-origin={origin}" for origin in re.findall(r"--allow-origin[= ](\S+)", joined)]


def _folder_of(app: str) -> Path:
    """That of the app's package, or the one that holds its module. Nothing is imported."""
    top_name = re.split("[.:]", app)[0]

    found = importlib.machinery.PathFinder.find_spec(top_name, ["", *sys.path])
    if found is None and top_name:
        found = importlib.util.find_spec(top_name)
    return Path(found.origin).parent if found and found.origin else Path.cwd()
