"""The shapes of what a user's code builds for the wire. Checked, a mistake there is the server's, and stays inside."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from refserver.protocol.messages import Json, Params

Role = Literal["user", "assistant"]
Uri = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20]*\Z")]
# Each field below may be left out, but none may be null.
Text = str | UnsetType
Flag = bool | UnsetType


class _Icon(Params):
    src: Uri
    mime_type: Text = UNSET
    sizes: list[str] | UnsetType = UNSET
    theme: Literal["light", "dark"] | UnsetType = UNSET


class _Annotations(Params):
    """Those of content and resources, and those of tools."""

    audience: list[Role] | UnsetType = UNSET
    priority: Annotated[float, Meta(ge=0, le=1)] | UnsetType = UNSET
    last_modified: Text = UNSET
    title: Text = UNSET
    read_only_hint: Flag = UNSET
    destructive_hint: Flag = UNSET
    idempotent_hint: Flag = UNSET
    open_world_hint: Flag = UNSET


class Listing(Params, kw_only=True):
    """The optional fields of a tool, prompt, resource or content block."""

    title: Text = UNSET
    description: Text = UNSET
    mime_type: Text = UNSET
    size: int | UnsetType = UNSET
    icons: list[_Icon] | UnsetType = UNSET
    annotations: _Annotations | UnsetType = UNSET
    meta: Json | UnsetType = msgspec.field(name="_meta", default=UNSET)


class _Text(Listing, tag="text"):
    text: str


class _Image(Listing, tag="image"):
    data: bytes
    mime_type: str


class _Audio(_Image, tag="audio"):
    pass


class _Link(Listing, tag="resource_link"):
    uri: Uri
    name: str


class _Contents(Listing):
    uri: Uri
    text: Text = UNSET
    blob: bytes | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.text is UNSET and self.blob is UNSET:
            raise ValueError("it has neither text nor blob")


class _Embedded(Listing, tag="resource"):
    resource: _Contents


class Blocks(Params):
    content: list[_Text | _Image | _Audio | _Link | _Embedded]


class _ToolUse(Params, tag="tool_use"):
    id: str
    name: str
    input: Json


class _ToolOutcome(Blocks, tag="tool_result"):
    tool_use_id: str


_Sample = _Text | _Image | _Audio | _ToolUse | _ToolOutcome


class _SamplingMessage(Params):
    role: Role
    content: _Sample | list[_Sample]


class Sampling(Params):
    messages: list[_SamplingMessage]
    max_tokens: int
    system_prompt: Text = UNSET
    temperature: float | UnsetType = UNSET
    stop_sequences: list[str] | UnsetType = UNSET
    include_context: Literal["none", "thisServer", "allServers"] | UnsetType = UNSET
    model_preferences: Json | UnsetType = UNSET
    metadata: Json | UnsetType = UNSET
    tools: list[Json] | UnsetType = UNSET
    tool_choice: Json | UnsetType = UNSET


class Remark(Params):
    """The plain fields of progress, a log message or an elicitation."""

    message: Text = UNSET
    logger: Text = UNSET
    progress: float | UnsetType = UNSET
    total: float | UnsetType = UNSET
    elicitation_id: Text = UNSET


def check(shape: type, value: Any, what: str) -> None:
    try:
        msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise TypeError(f"{what} is malformed: {error}") from None
