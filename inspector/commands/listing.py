"""The `list` subcommand."""

import json
from typing import Any

import click

from inspector.client.client import LISTS
from inspector.client.offers import KINDS, Offer
from inspector.client.session import Session
from inspector.commands import targets, using
from inspector.commands.output import masker, tell, write
from inspector.system.failures import CallFailed, NotSignedIn
from inspector.values.lenient import messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten, visible

_LONGEST_ABOUT = 100


@click.command("list", cls=targets.TakesCommand)
@click.option("--json", "as_json", is_flag=True, help="Print the full entries as JSON.")
@using.session_options
def list_command(as_json: bool, **rest: Any) -> int:
    """Show a server's tools, resources, templates, prompts and skills."""
    found: dict[str, list[Json]] = {kind: [] for kind in KINDS}
    incomplete: set[str] = set()

    async def read(session: Session) -> None:
        findings.begin()
        for kind in KINDS:
            try:
                found[kind] = await session.listed(KINDS[kind].list_method)
            except NotSignedIn:
                raise
            except CallFailed as failure:
                tell(str(failure))
                found[kind] = _without_repeats(kind, failure.items)
                incomplete.add(kind)

    findings = using.Findings()
    using.with_session(read, {}, findings, **rest)

    found = masker().value(found)
    write(_as_json(found) if as_json else _as_text(found, incomplete), None)
    return 1 if incomplete else 0


def _without_repeats(kind: str, entries: list[Json]) -> list[Json]:
    """A list whose cursor goes round has its pages twice."""
    return list({Offer(kind, entry).name: entry for entry in entries}.values())


def _as_json(found: dict[str, list[Json]]) -> str:
    keyed = {LISTS[KINDS[kind].list_method].items_key: entries for kind, entries in found.items()}
    return json.dumps(keyed, indent=2)


def _as_text(found: dict[str, list[Json]], incomplete: set[str]) -> str:
    lines = []
    for kind, entries in found.items():
        heading = f"{len(entries):,} {kind}" + ("" if len(entries) == 1 else "s")
        if kind in incomplete:
            heading += ", before the list failed"
        if entries or kind in incomplete:
            lines.append(click.style(heading, bold=True))

        for entry in entries:
            offer = Offer(kind, entry)
            about = shorten(offer.about.partition("\n")[0], _LONGEST_ABOUT)
            lines.append(f"  {visible(offer.signature)}")
            if about:
                lines.append(click.style(f"      {visible(about)}", dim=True))
            if kind == "skill":
                lines += _files_of(entry)
    return "\n".join(lines) or "The server offers nothing."


def _files_of(skill: Json) -> list[str]:
    if skill.get("resources") == "dynamic":
        return ["      its files are generated"]

    root = str(skill.get("uri")).rpartition("/")[0]
    lines = []
    for file in messages_in(skill.get("resources")):
        path = str(file.get("uri")).removeprefix(f"{root}/")
        lines.append(visible(f"      {path} ({file.get('size')} bytes)"))
    return lines
