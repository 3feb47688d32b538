"""Servers to browse."""

from refserver import Context, Server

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
