"""The `call` subcommand."""

import json
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import click

from inspector.client.offers import KINDS, Offer, as_json
from inspector.client.session import Session
from inspector.commands import targets, using
from inspector.commands.asking import Terminal
from inspector.commands.output import masker, tell, write, write_pieces
from inspector.system.failures import CallFailed, NotSignedIn
from inspector.traffic import results
from inspector.traffic.summary import summarize
from inspector.values.lenient import dig, dumps
from refserver.cli.plumbing import Mistake
from refserver.protocol import envelope
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten, visible


class _Argument(NamedTuple):
    name: str
    text: str
    # Its bytes, if it was given as JSON.
    source: bytes | None = None


@click.command(cls=targets.TakesCommand)
@click.argument("name", metavar="TOOL")
@click.argument("words", metavar="[NAME=VALUE | NAME:=JSON]...", nargs=-1)
@click.option(
    "--resource", "kind", flag_value="resource", help="TOOL is the URI of a resource to read."
)
@click.option("--prompt", "kind", flag_value="prompt", help="TOOL is the name of a prompt to get.")
@click.option("--json", "wants_json", is_flag=True, help="Print the result object.")
@using.session_options
def call(name: str, words: tuple[str, ...], kind: str | None, wants_json: bool, **rest: Any) -> int:
    """Call a tool, read a resource or get a prompt. Exits 1 on an error or a broken MUST.

    NAME=VALUE takes its type from the tool's schema. NAME:=JSON is sent unchanged.
    """
    arguments = [_parse(word) for word in words]
    if kind == "resource" and arguments:
        kind = "template"

    capabilities: Json = {"extensions": {envelope.TASKS: {}}}
    if sys.stdin.isatty():
        capabilities["elicitation"] = {"form": {}, "url": {}}

    async def use(session: Session) -> Json:
        session.on_notification = _tell
        session.answer = Terminal().answer
        offer = await _find(session, kind or "tool", name)
        await session.ask_for_logs("info")
        findings.begin()
        return await _call(session, offer, arguments)

    findings = using.Findings()
    outcome = using.with_session(use, capabilities, findings, **rest)
    if isinstance(outcome, CallFailed):
        _show_failure(outcome, wants_json)
        return 1

    _show_result(outcome, wants_json)
    return 1 if outcome.get("isError") is True or findings.has_failure else 0


def _parse(word: str) -> _Argument:
    name, equals, text = word.partition("=")
    if not equals or not name.removesuffix(":") or name.startswith("{"):
        raise Mistake(f"{word!r} is neither NAME=VALUE nor NAME:=JSON")
    if not name.endswith(":"):
        return _Argument(name, text)

    source = as_json(text)
    if source is None:
        raise Mistake(f"the value after {name}= is not JSON; for a string, write {name[:-1]}=")
    return _Argument(name[:-1], text, source)


async def _find(session: Session, kind: str, name: str) -> Offer:
    """A tool's entry gives the types of its arguments, and those that go into headers too."""
    unlisted = Offer(kind, {KINDS[kind].name_key: name})
    if unlisted.method == "resources/read":
        with suppress(CallFailed):
            await session.listed("skills/list")  # a skill's file is checked against its entry
    if kind != "tool":
        return unlisted

    try:
        entries = await session.listed("tools/list")
    except NotSignedIn:
        raise
    except CallFailed as failure:
        entries = failure.items
        if not any(entry.get("name") == name for entry in entries):
            raise
        tell(str(failure))

    for entry in entries:
        if entry.get("name") == name:
            return Offer(kind, entry)

    if entries:
        why = "" if sys.stdin.isatty() else " for a client without a terminal for questions"
        tell(f"no tool {name!r} is listed{why}")
    return unlisted


async def _call(session: Session, offer: Offer, arguments: list[_Argument]) -> Json:
    members = []
    for name, text, source in arguments:
        members.append(dumps(name) + b":" + (source or offer.typed(name, text)))
    typed = b"{" + b",".join(members) + b"}"

    values = json.loads(typed.decode(errors="surrogateescape"))
    _warn_of_misfits(offer, values)

    as_typed = typed if offer.kind in ("tool", "prompt") else None
    return await session.request(offer.method, offer.params(values), as_typed)


def _warn_of_misfits(offer: Offer, values: Json) -> None:
    if offer.kind == "prompt" or not offer.fields:
        return

    unknown = [name for name in values if name not in offer.fields]
    if unknown:
        known = shorten(", ".join(offer.fields), 500)
        tell(f"the {offer.kind}'s schema has no {', '.join(unknown)}; it has {known}")

    fault = offer.misfit(values)
    if fault:
        tell(f"the arguments are invalid by the schema, and are sent as typed: {fault}")


def _tell(notification: Json) -> None:
    line = summarize(notification).news
    if line:
        tell(line)


def _show_failure(failure: CallFailed, wants_json: bool) -> None:
    detail = dig(failure.error, "data", "detail")
    if wants_json and failure.error:
        write(json.dumps(masker().value({"error": failure.error}), indent=2), None)
    elif isinstance(detail, str):
        tell(detail)


def _show_result(result: Json, wants_json: bool) -> None:
    text = json.dumps(result, indent=2) if wants_json else results.as_text(result)
    if result.get("isError") is True:
        text = masker().message(text)

    # Into a pipe it goes unchanged.
    if sys.stdout.isatty():
        text = visible(text, multiline=True)
    write_pieces([text, "" if text.endswith("\n") else "\n"], None)
