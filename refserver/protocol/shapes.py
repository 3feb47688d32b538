"""The shapes of the values that a user's code builds for sending.

They are checked before they are sent, so a mistake in a handler becomes an internal error and the
client never gets an invalid message. These classes are used only for that check.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from refserver.protocol.messages import Json
from refserver.protocol.params import Params

Role = Literal["user", "assistant"]

# A scheme, a colon, and then no spaces or control characters.
Uri = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20]*\Z")]

# A field whose default is UNSET may be omitted, but may not be null.
Text = str | UnsetType
Flag = bool | UnsetType


class _Icon(Params):
    src: Uri
    mime_type: Text = UNSET
    sizes: list[str] | UnsetType = UNSET
    theme: Literal["light", "dark"] | UnsetType = UNSET


class _Annotations(Params):
    """The annotations of content and resources, followed by those of tools."""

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


# Content blocks. `tag` is the value of the block's `type`.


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
    """The contents of a resource."""

    uri: Uri
    text: Text = UNSET
    blob: bytes | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.text is UNSET and self.blob is UNSET:
            raise ValueError("it has neither text nor blob")


class _Embedded(Listing, tag="resource"):
    resource: _Contents


class Blocks(Params):
    """The content that a tool or a prompt returns."""

    content: list[_Text | _Image | _Audio | _Link | _Embedded]


# Sampling


class _ToolUse(Params, tag="tool_use"):
    id: str
    name: str
    input: Json


class _ToolResult(Blocks, tag="tool_result"):
    tool_use_id: str


_SamplingBlock = _Text | _Image | _Audio | _ToolUse | _ToolResult


class _SamplingMessage(Params):
    role: Role
    content: _SamplingBlock | list[_SamplingBlock]


class Sampling(Params):
    """The params of `sampling/createMessage`."""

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
    """The string and number fields of a progress notification, log message or elicitation."""

    message: Text = UNSET
    logger: Text = UNSET
    progress: float | UnsetType = UNSET
    total: float | UnsetType = UNSET
    elicitation_id: Text = UNSET


def check(shape: type, value: Any, what: str) -> None:
    """Raise TypeError if the value does not have the shape. The message calls it `what`."""
    try:
        msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise TypeError(f"{what} is malformed: {error}") from None
