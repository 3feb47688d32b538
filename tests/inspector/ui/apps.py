"""Servers to browse."""

import json
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from refserver import Context, Server, ToolError

HOSTILE = "[/x][red]\x1b[31m\x9b\u202e"
many = Server("many", "1")
hostile = Server("hostile", "1")

for number in range(250):
    many.tool(name=f"tool_{number}", description=f"Number {number}.")(lambda: "done")


@many.tool
def grow() -> str:
    many.tool(name="newcomer")(lambda: "new")
    return "grown"


FORM = {
    "type": "object",
    "properties": {HOSTILE: {"type": "string", "default": HOSTILE}},
    "required": [HOSTILE],
}


@hostile.tool(description=HOSTILE, title=HOSTILE)
async def nasty(context: Context) -> str:
    await context.log("error", HOSTILE)
    await context.elicit("q", HOSTILE, FORM)
    return f"{HOSTILE} at last"


forms = Server("forms", "1")

ORDER = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "title": "Your name"},
        "size": {
            "type": "string",
            "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}],
            "default": "l",
        },
        "agree": {"type": "boolean"},
    },
    "required": ["name"],
}


@forms.tool
async def order(context: Context) -> str:
    return f"got {json.dumps(await context.elicit('q', 'What will it be?', ORDER))}"


@forms.tool
def total(numbers: list[int], label: str) -> str:
    return f"{label}={sum(numbers)}"


for ending in ("first", "second"):
    forms.tool(name=f"{'very_long_' * 5}{ending}{'_and_on' * 5}")(lambda: "done")


SURVEY = {
    "type": "object",
    "properties": {
        "mail": {"type": "string", "format": "email"},
        "age": {"type": "integer", "maximum": 150},
        "tools": {
            "type": "array",
            "items": {"type": "string", "enum": ["saw", "drill"]},
            "default": ["drill"],
        },
    },
}


@forms.tool
async def survey(context: Context) -> str:
    return json.dumps(await context.elicit("q", "Tell us.", SURVEY))


def starting_with(typed, others):
    return [name for name in ("Engineering", "Sales") if name.startswith(typed)]


@forms.prompt(complete={"team": starting_with})
def welcome(team: str, name: str) -> str:
    return f"{name} joins {team}"


@forms.tool
async def consult(context: Context) -> str:
    message = await context.sample("q", "What is the word?", max_tokens=9)
    return f"the model said {message['content']['text']}"


@forms.tool
def read(path: str) -> str:
    return f"read {path}"


@forms.tool
def join(path: str, words: list[str]) -> str:
    return f"{path} has {'+'.join(words)}"


@forms.tool
def tabulate(rows: list[list[str]]) -> str:
    """Write a table.

    Each row is a list of cells, and the rows may differ in length. A title has no room for so
    much text, but a wide screen has. The first row is the heading.
    """
    return " / ".join("+".join(row) for row in rows)


@forms.tool
def refuse() -> str:
    raise ToolError(f"{'It is a long story, ' * 4}and that is why.")


@dataclass
class Guest:
    path: Annotated[str, Meta(description="How the guest came.")]
    diet: Literal["any", "vegan"] | None


@forms.tool
def invite(path: Annotated[str, Meta(description="The list's file.")], guests: list[Guest]) -> str:
    return f"diet: {guests[0].diet}"


@dataclass
class Look:
    title: str = ""
    width: int = 0


@forms.tool
def chart(path: str, look: Look) -> str:
    return f"{path}: {look.title}, {look.width}"


@forms.tool
async def muse(context: Context) -> str:
    sampled = await context.sample("thought", "Think of something.")
    return f"thought of {sampled['content']['text']}"
