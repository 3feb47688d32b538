"""Examples of the features that the conformance suite does not test."""

from dataclasses import dataclass

from refserver import Content, Context, ResourceNotFound, Server

_RULES = {
    "a": "A key that is not valid UTF-8 is a parse error.",
    "b": "A response that cannot be generated fails that request alone.",
    "c": "_meta is an object.",
}


@dataclass
class Sum:
    total: float


def register(server: Server) -> None:
    @server.tool(
        title="Add two numbers", annotations={"readOnlyHint": True, "idempotentHint": True}
    )
    def add(a: float, b: float) -> Sum:
        """Add two numbers, with structured output. A sync handler."""
        return Sum(a + b)

    @server.tool
    async def link() -> Content:
        """Return a link to a resource."""
        return Content.link("rules://a", "rule A", mimeType="text/plain")

    @server.tool
    async def visit(context: Context) -> str:
        """Ask the user to open a page: elicitation in URL mode."""
        await context.elicit_url(
            "page", "Please open the specification.", "https://modelcontextprotocol.io/"
        )
        return "The user agreed to open the page."

    @server.tool
    async def roots(context: Context) -> str:
        """List the client's roots."""
        client_roots = await context.list_roots("roots")
        uris = [root["uri"] for root in client_roots]
        return "\n".join(uris) or "The client has no roots."

    @server.tool
    async def touch(uri: str = "test://watched-resource") -> str:
        """Tell those who watch a resource that it was updated."""
        server.resource_updated(uri)
        return "Announced."

    bumps = 0

    @server.tool
    async def bump() -> str:
        """Add one to the resource counter://value, and tell those who watch it."""
        nonlocal bumps
        bumps += 1
        server.resource_updated("counter://value")
        return f"The counter is at {bumps}."

    @server.resource("counter://value", mime_type="text/plain")
    async def counter() -> str:
        """How often the tool bump has been called."""
        return str(bumps)

    @server.tool
    async def whoami(context: Context) -> str:
        """Say who has signed in."""
        caller = context.caller
        if caller is None:
            return "Nobody."

        scopes = " ".join(sorted(caller.scopes))
        return f"{caller.subject}, with the scopes {scopes}"

    @server.tool(scopes=["admin"])
    async def admin() -> str:
        """Over HTTP this needs the scope admin. With an issuer, call it to see a step-up."""
        return "You may."

    @server.resource(
        "rules://{letter}",
        title="The three rules",
        mime_type="text/plain",
        complete={"letter": list(_RULES)},
    )
    async def rule(letter: str) -> str:
        """Rule a, b or c."""
        if letter not in _RULES:
            raise ResourceNotFound
        return _RULES[letter]

    # This is a template so that a client which reads every listed resource is not asked.
    @server.resource("user://{field}", mime_type="text/plain", complete={"field": ["name"]})
    async def user(context: Context, field: str) -> str:
        """user://name asks the user before it can be read."""
        if field != "name":
            raise ResourceNotFound

        form = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        answer = await context.elicit("name", "What is your name?", form)
        return str(answer["name"])
