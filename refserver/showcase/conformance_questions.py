"""The conformance suite's tools that ask the client: by elicitation, sampling or roots."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from refserver import Context, Declined, Server
from refserver.showcase.basics import Name


@dataclass
class Account:
    username: str
    email: str


@dataclass
class Profile:
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


def _form(**fields: str) -> dict[str, Any]:
    """The schema of a form with these optional fields. Each value is a JSON Schema type."""
    properties = {name: {"type": kind} for name, kind in fields.items()}
    return {"type": "object", "properties": properties}


_OPTIONS = ["option1", "option2", "option3"]
_TITLED = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
_CHOICES = {
    "type": "object",
    "properties": {
        "untitledSingle": {"type": "string", "enum": _OPTIONS},
        "titledSingle": {"type": "string", "oneOf": _TITLED},
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["One", "Two", "Three"],
        },
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": _OPTIONS}},
        "titledMulti": {"type": "array", "items": {"anyOf": _TITLED}},
    },
}


def _text_of(sampled: dict[str, Any]) -> str:
    """The text in the result of a sampling request, which has one block or a list of blocks."""
    content = sampled["content"]
    blocks = content if isinstance(content, list) else [content]
    return " ".join(str(block.get("text", "")) for block in blocks)


def register(server: Server) -> None:
    _register_single_questions(server)
    _register_rounds(server)
    _register_tasks(server)


def _register_single_questions(server: Server) -> None:
    @server.tool
    async def test_sampling(context: Context, prompt: str) -> str:
        """Have the client's model answer the prompt."""
        sampled = await context.sample("answer", prompt, max_tokens=100)
        return f"LLM response: {_text_of(sampled)}"

    @server.tool
    async def test_missing_capability(context: Context) -> str:
        """Needs sampling: call it without that capability to see the error."""
        sampled = await context.sample("answer", "Say hello.")
        return _text_of(sampled)

    @server.tool
    async def test_elicitation(context: Context, message: str) -> str:
        """Ask for a user name and an email address."""
        account = await context.elicit("account", message, Account)
        return f"User response: {account}"

    @server.tool
    async def test_elicitation_sep1034_defaults(context: Context) -> str:
        """Ask with a form in which each kind of field has a default."""
        profile = await context.elicit("profile", "Check your profile.", Profile)
        return f"Elicitation completed: {profile}"

    @server.tool
    async def test_elicitation_sep1330_enums(context: Context) -> str:
        """Ask with a form that has each kind of choice."""
        choices = await context.elicit("choices", "Choose.", _CHOICES)
        return f"Elicitation completed: {json.dumps(choices)}"

    @server.tool
    async def test_streaming_elicitation(context: Context) -> str:
        """Report progress, then ask for a name."""
        context.require("elicitation", "form")
        await context.progress(1, 2)
        user = await context.elicit("user_name", "What is your name?", Name)
        return f"Hello, {user.name}!"


def _register_rounds(server: Server) -> None:
    @server.tool
    async def test_input_required_result_elicitation(context: Context) -> str:
        """Ask for a name."""
        user = await context.elicit("user_name", "What is your name?", Name)
        return f"Hello, {user.name}!"

    @server.tool
    async def test_input_required_result_sampling(context: Context) -> str:
        """Ask the client's model a question."""
        question = "What is the capital of France?"
        sampled = await context.sample("capital_question", question, max_tokens=100)
        return _text_of(sampled)

    @server.tool
    async def test_input_required_result_list_roots(context: Context) -> str:
        """Ask for the client's roots."""
        roots = await context.list_roots("client_roots")
        uris = [root["uri"] for root in roots]
        return f"Roots: {', '.join(uris)}"

    @server.tool(name="test_input_required_result_tampered_state")
    @server.tool
    async def test_input_required_result_request_state(context: Context) -> str:
        """Ask for a confirmation. The second round is refused if requestState was altered."""
        answer = await context.elicit("confirm", "Please confirm.", _form(ok="boolean"))
        return f"state-ok: {json.dumps(answer)}"

    @server.tool
    async def test_input_required_result_multiple_inputs(context: Context) -> str:
        """Ask for a name, a greeting and the roots, all at once."""
        user, greeting, roots = await context.together(
            context.elicit("user_name", "What is your name?", Name),
            context.sample("greeting", "Write a greeting.", max_tokens=50),
            context.list_roots("client_roots"),
        )
        return f"{_text_of(greeting)} {user.name}, you have {len(roots)} roots."

    @server.tool
    async def test_input_required_result_multi_round(context: Context) -> str:
        """Ask for a name, and then for a colour."""
        user = await context.elicit("step1", "What is your name?", Name)
        liked = await context.elicit(
            "step2", "What is your favourite colour?", _form(color="string")
        )
        return f"{user.name} likes {liked.get('color', 'no colour')}."

    @server.tool
    async def test_input_required_result_capabilities(context: Context) -> str:
        """Ask only in the ways that the client has declared."""
        questions: list[Any] = []
        if context.client_can("elicitation", "form"):
            questions.append(context.elicit("user_name", "What is your name?", Name))
        if context.client_can("sampling"):
            questions.append(context.sample("greeting", "Write a greeting.", max_tokens=50))

        answers = await context.together(*questions)
        return f"Got {len(answers)} answers."

    @server.prompt
    async def test_input_required_result_prompt(context: Context) -> str:
        """A prompt that asks the user for its context, if the client can be asked."""
        if not context.client_can("elicitation", "form"):
            return "Answer with nothing in mind."
        answer = await context.elicit(
            "user_context", "What should the prompt be about?", _form(context="string")
        )
        return f"Answer with this in mind: {answer.get('context', 'nothing')}"


def _register_tasks(server: Server) -> None:
    @server.tool
    async def confirm_delete(context: Context, filename: str = "example.txt") -> str:
        """A task that asks for a confirmation. It deletes nothing."""
        await context.run_as_task()
        try:
            answer = await context.elicit(
                "confirm", f"Delete {filename}?", _form(confirm="boolean")
            )
        except Declined:
            answer = {}

        if answer.get("confirm"):
            return f"Would delete {filename}."
        return f"Would keep {filename}."

    @server.tool
    async def multi_input(context: Context) -> str:
        """A task that asks two questions at once."""
        await context.run_as_task()
        answers = await context.together(
            context.elicit("name", "What is your name?", _form(name="string")),
            context.elicit("confirm", "Go on?", _form(confirm="boolean")),
        )
        return f"Answers: {json.dumps(answers)}"

    @server.tool
    async def test_tool_with_task(context: Context) -> str:
        """Ask for a name, then go on as a task."""
        user = await context.elicit("user_name", "What is your name?", Name)
        await context.run_as_task(required=True)
        return f"Hello, {user.name}!"
