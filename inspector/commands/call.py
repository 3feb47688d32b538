"""The subcommands that use a server from the shell: list and call."""

import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import trio

from inspector.checks import tools
from inspector.client.client import LISTS
from inspector.client.contact import Contact
from inspector.client.diagnosis import stderr_of
from inspector.client.offers import KINDS, Offer
from inspector.client.session import CallFailed, NotSignedIn, Session, open_session
from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.wire import results
from inspector.wire.lenient import dig, dumps
from refserver.cli.plumbing import Mistake
from refserver.protocol import codec, envelope, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.revisions import Era
from refserver.protocol.text import as_sent, shorten, visible

T = TypeVar("T")


def _shared_options(command: options.F) -> options.F:
    for option in (
        options.capture_options,
        options.start_timeout_option,
        options.timeout_option(60.0),
        click.option("--era", type=click.Choice(["legacy", "modern"]), help="Use only this era."),
        targets.target_options,
    ):
        command = option(command)
    return command


def _use(
    use: Callable[[Session], Awaitable[T]],
    capabilities: Json,
    target: Target,
    era: Era | None,
    timeout: float,
    start_timeout: float,
    capture: Path | None,
    no_capture: bool,
) -> T | CallFailed:
    recorder = targets.recorder_of(click.get_current_context().command_path, capture, no_capture)

    async def run() -> T | CallFailed:
        contact = Contact(target, recorder, capabilities, era, start_timeout, options.tell)
        async with open_session(contact, timeout) as session:
            try:
                return await use(session)
            except NotSignedIn as failure:
                raise Mistake(f"{target}: {failure}") from None
            except CallFailed as failure:
                options.tell(str(failure))
                outcome, link = failure, session.client.link
        # An internal error hides its cause. The server has ended by now, so stderr is complete.
        if dig(outcome.error, "code") == ALL_CLASSES["handler-exception"].code and (
            said := stderr_of(link, 3)
        ):
            options.tell(f"the end of the server's stderr: {said}")
        if path := targets.path_of(recorder):
            options.tell(f"to see the traffic, run: refinspect open {path}")
        return outcome

    return targets.run_until_signal(run)


@click.command("list", cls=targets.TakesCommand)
@click.option("--json", "as_json", is_flag=True, help="Print the full entries as JSON.")
@_shared_options
def list_command(as_json: bool, **rest: Any) -> int:
    """Show a server's tools, resources, templates and prompts."""
    found: dict[str, list[Json]] = {kind: [] for kind in KINDS}

    async def read(session: Session) -> bool:
        is_whole = True
        for kind, (method, *_) in KINDS.items():
            try:
                found[kind] = await session.listed(method)
            except NotSignedIn:
                raise
            except CallFailed as failure:
                options.tell(str(failure))
                is_whole = False
        return is_whole

    is_whole = _use(read, {}, **rest) is True
    if as_json:
        options.write(
            json.dumps(
                {LISTS[KINDS[kind][0]][0]: entries for kind, entries in found.items()}, indent=2
            ),
            None,
        )
        return int(not is_whole)
    lines = []
    for kind, entries in found.items():
        lines += (
            [click.style(f"{len(entries):,} {kind}{'s' * (len(entries) > 1)}", bold=True)]
            if entries
            else []
        )
        for offer in (Offer(kind, entry) for entry in entries):
            about = shorten(offer.about.partition("\n")[0], 100)
            lines += [
                f"  {visible(offer.signature)}",
                *[click.style(f"      {visible(about)}", dim=True)] * bool(about),
            ]
    options.write("\n".join(lines) or "The server offers nothing.", None)
    return int(not is_whole)


@click.command(cls=targets.TakesCommand)
@click.argument("name", metavar="TOOL")
@click.argument("words", metavar="[NAME=VALUE | NAME:=JSON]...", nargs=-1)
@click.option(
    "--resource", "kind", flag_value="resource", help="TOOL is the URI of a resource to read."
)
@click.option("--prompt", "kind", flag_value="prompt", help="TOOL is the name of a prompt to get.")
@click.option("--json", "as_json", is_flag=True, help="Print the result object.")
@_shared_options
def call(name: str, words: tuple[str, ...], kind: str | None, as_json: bool, **rest: Any) -> int:
    """Call a tool, read a resource or get a prompt. Exits 1 on an error.

    NAME=VALUE takes its type from the tool's schema. NAME:=JSON is sent unchanged.
    """
    kind = ("template" if words else "resource") if kind == "resource" else kind or "tool"
    pairs = [_split(word) for word in words]

    async def use(session: Session) -> Json:
        session.on_notification, session.answer = _tell, _ask
        # For the types of the arguments, and for those that go into headers too.
        entries = await session.listed("tools/list") if kind == "tool" else []
        offer = Offer(
            kind,
            next((each for each in entries if each.get("name") == name), {KINDS[kind][2]: name}),
        )
        if entries and not offer.schema:
            options.tell(
                f"no tool {name!r} is listed"
                + " for a client without a terminal for questions" * (not can_ask)
            )
        elif unknown := [key for key, *_ in pairs if offer.fields and key not in offer.fields]:
            options.tell(
                f"the tool's schema has no {', '.join(unknown)}; it has {', '.join(offer.fields)}"
            )
        members = [
            b"%s:%s" % (dumps(key), source or _typed(offer, key, text))
            for key, text, source in pairs
        ]
        typed = b"{%s}" % b",".join(members)
        await session.ask_for_logs("info")
        return await session.request(
            offer.method,
            offer.params(json.loads(typed.decode(errors="surrogateescape"))),
            typed if kind in ("tool", "prompt") else None,
        )

    can_ask: Json = {"elicitation": {"form": {}, "url": {}}} if sys.stdin.isatty() else {}
    result = _use(use, {**can_ask, "extensions": {envelope.TASKS: {}}}, **rest)
    if isinstance(result, CallFailed):
        if as_json and result.error:
            click.echo(json.dumps({"error": result.error}, indent=2))
        elif isinstance(detail := dig(result.error, "data", "detail"), str):
            options.tell(detail)
        return 1
    text = json.dumps(result, indent=2) if as_json else results.as_text(result)
    # Into a pipe it goes unchanged.
    shown = visible(text, multiline=True) if sys.stdout.isatty() else text
    options.write_pieces([shown, "\n" * (not shown.endswith("\n"))], None)
    return int(result.get("isError") is True)


def _split(word: str) -> tuple[str, str, bytes | None]:
    """A name, its value as text, and as JSON if it was given so."""
    name, equals, text = word.partition("=")
    if not equals or not name.removesuffix(":") or name.startswith("{"):
        raise Mistake(f"{word!r} is neither NAME=VALUE nor NAME:=JSON")
    if not name.endswith(":"):
        return name, text, None
    if (source := _as_json(text)) is None:
        raise Mistake(f"the value after {name}= is not JSON; for a string, write {name[:-1]}=")
    return name[:-1], text, source


def _as_json(text: str) -> bytes | None:
    try:
        codec.decode(as_sent(text), json_limits.DEEPEST)
    except Problem:
        return None
    return as_sent(text).translate(
        bytes.maketrans(b"\r\n", b"  ")
    )  # on stdio a newline would end the frame


def _typed(offer: Offer, name: str, text: str) -> bytes:
    """A string, unless the schema has no use for one and the text is JSON."""
    field = {
        key: value
        for key, value in offer.schema.items()
        if key in ("$defs", "definitions", "$schema")
    }
    field |= offer.field(name)
    source = _as_json(text)
    if source and not text.startswith('"') and tools.misfit(field, text, ""):
        if not tools.misfit(field, json.loads(text), "") or "string" not in str(field.get("type")):
            return source
    return dumps(text)


def _tell(notification: Json) -> None:
    if line := results.as_line(notification):
        options.tell(line)


async def _ask(question: Json) -> Json:
    return await trio.to_thread.run_sync(_prompt, question.get("params"), abandon_on_cancel=True)


def _prompt(params: Any) -> Json:
    click.echo(visible(f"The server asks: {dig(params, 'message')}", multiline=True), err=True)
    form, content = Offer("tool", {"inputSchema": dig(params, "requestedSchema")}), {}
    try:
        if url := dig(params, "url"):
            click.echo(visible(str(url)), err=True)
            return {
                "action": "accept" if click.confirm("Will you open it?", err=True) else "decline"
            }
        for name in form.fields:
            field = form.field(name)
            label = visible(
                f"{name} ({' or '.join(map(str, field.get('enum') or [field.get('type')]))})"
            )
            if text := click.prompt(
                label,
                None if name in form.required and "default" not in field else "",
                show_default=False,
                err=True,
            ):
                content[name] = json.loads(_typed(form, name, text))
            elif "default" in field:
                content[name] = field["default"]
    except click.Abort:
        return {"action": "cancel"}
    return {"action": "accept", "content": content}
