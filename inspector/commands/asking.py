"""Asking the user in a shell. No thread reads the terminal, so a signal can end any wait."""

import json
from typing import Any

import click
import trio

from inspector.client.offers import Offer
from inspector.system import platform
from inspector.values.forms import choices_of, label_of
from inspector.values.lenient import dig, dumps
from refserver.protocol.messages import Json
from refserver.protocol.text import visible

_YES_OR_NO = {"y": "true", "yes": "true", "n": "false", "no": "false"}


class Terminal:
    def __init__(self) -> None:
        # What has been typed ahead.
        self._unread = b""
        # One question at a time.
        self._asking = trio.Lock()

    async def read_line(self) -> str:
        """Raises EOFError."""
        while b"\n" not in self._unread:
            more = await platform.read_input()
            if not more and not self._unread:
                raise EOFError
            self._unread += more or b"\n"

        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="surrogateescape").removesuffix("\r")

    async def answer(self, question: Json) -> Json:
        params = question.get("params")
        async with self._asking:
            click.echo(
                visible(f"The server asks: {dig(params, 'message')}", multiline=True), err=True
            )
            try:
                return await self._answer(params)
            except EOFError:
                click.echo(err=True)
                return {"action": "cancel"}

    async def _answer(self, params: Any) -> Json:
        url = dig(params, "url")
        if url:
            click.echo(visible(str(url)), err=True)
            said = await self._prompt("Will you open it? [y/N]")
            return {"action": "accept" if said.lower() in ("y", "yes") else "decline"}

        form = Offer.of_form(dig(params, "requestedSchema"))
        content = {}
        for name in form.fields:
            value = await self._value_of(form, name)
            if value is not None:
                content[name] = value
        return {"action": "accept", "content": content}

    async def _value_of(self, form: Offer, name: str) -> Any:
        """None if it is left out."""
        field = form.field(name)
        needs_one = name in form.required and "default" not in field

        text = await self._prompt(_label(name, field, form))
        while needs_one and not text:
            text = await self._prompt(_label(name, field, form))
        if not text:
            return field.get("default")

        if field.get("type") == "boolean":
            text = _YES_OR_NO.get(text.lower(), text)
        return json.loads(form.typed(name, text).decode(errors="surrogateescape"))

    async def _prompt(self, label: str) -> str:
        click.echo(f"{visible(label)}: ", err=True, nl=False)
        return await self.read_line()


def _label(name: str, field: Json, form: Offer) -> str:
    choices = " or ".join(str(value) for _, value in choices_of(field))
    facts = [choices or str(field.get("type", "any"))]

    if "default" in field:
        facts.append(f"default {dumps(field['default']).decode(errors='replace')}")
    elif name not in form.required:
        facts.append("optional")
    return f"{label_of(name, field)} ({', '.join(facts)})"
