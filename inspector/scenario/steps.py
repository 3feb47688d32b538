"""The steps of a script. In a case file, each is a table whose first key is its verb."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field

Seconds = Annotated[float, Meta(ge=0, le=600)]
Status = Annotated[int, Meta(ge=200, le=599)]
HeaderChanges = dict[str, str | Literal[False]]

# What `otherwise` may be, besides the name of an error class.
SKIP = "skip"
GO_ON = "go on"


class Step(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


# Sending, in either role.


class Sending(Step, kw_only=True):
    # Later steps refer to it by this name.
    name: str = field(name="as", default="")
    # As a client: the connection. As a server: the request whose stream carries the frame.
    on: str = ""
    # Bytes in each write, and seconds between two writes. Zero sends it whole.
    pieces: Annotated[int, Meta(ge=0)] = 0
    pause: Seconds = 0.002


class Send(Sending):
    """Exact bytes."""

    send: str
    headers: HeaderChanges = {}
    newline: bool = True
    # Only a client has these.
    method: str = "POST"
    path: str | None = None
    end_input: bool = False
    # Only a server has these.
    status: Status | None = None
    # The bytes are a part of an event stream, with its field names and blank lines.
    stream: bool = False
    # The response ends with it. With `cut`, the connection breaks off or the process ends.
    last: bool = False
    cut: bool = False


class Requesting(Sending, kw_only=True):
    params: dict[str, Any] = {}
    # If it is left out, the requests are numbered.
    id: int | str | None = None
    # A progress token.
    progress: int | str | None = None
    # What a modern request declares, in place of the case's capabilities.
    capabilities: dict[str, Any] | None = None
    headers: HeaderChanges = {}


class Request(Requesting):
    request: str


class Notify(Sending):
    notify: str
    params: dict[str, Any] = {}


class Cancel(Step):
    """Cancel a request or a subscription, in the way of its era and its transport."""

    cancel: str


class Disconnect(Step):
    """Close the HTTP connection of a request. A server on stdio exits."""

    disconnect: str


# As a client.


class Call(Requesting):
    """Call a tool that the user has named, by its kind."""

    call: str
    argument: Any = field(name="with", default=None)


class Again(Step):
    """Send a request again, with a new id."""

    again: str


class Answer(Step):
    """Answer the question that a call has asked, in the way of its era."""

    answer: str
    text: str = field(name="with", default="text")
    action: Literal["accept", "decline", "cancel", "error"] = "accept"
    # This result, whatever the question is.
    result: Any = UNSET
    # Answer the call's later questions too, with the same text and action. The call need not
    # have asked yet.
    later: bool = False
    # A modern retry has its arguments in the reverse order.
    reorders: bool = False


class Settle(Step):
    """Wait until the server has read the named frame. Its response may come later."""

    settle: str


class ReadList(Step):
    """Read all pages of a list, so that the checks know its items in this session."""

    list: Literal["tools", "prompts"]


class Use(Step):
    """Use what the server offers. The probe puts the steps for that in its place."""

    use: Literal[
        "resources",
        "templates",
        "prompts",
        "completion",
        "capabilities",
        "calls",
        "unasked",
        "answers",
        "mirrored",
    ]


class Subscribe(Step):
    """Subscribe to what the change tool changes, in the way of the era."""

    subscribe: str
    on: str = ""
    id: int | str | None = None


class Listen(Step):
    """Open the GET stream of a legacy session."""

    listen: str
    on: str = ""


class Resume(Step):
    """Open a stream again, from its last event."""

    resume: str


class Connect(Step):
    """Start another client of the same HTTP server."""

    connect: str
    revision: str | None = None
    capabilities: dict[str, Any] | None = None


class End(Step):
    """Close the input of a process, or delete a session."""

    end: Literal["input", "session"]
    on: str = ""


class StopReading(Step):
    """Leave the response to a request unread. On stdio, that stops all reading."""

    stop_reading: str


class ResumeReading(Step):
    resume_reading: str


# As a server.


class Respond(Step):
    """Respond to a request of the client's. With no result or error, as the plain server would."""

    respond: str
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    status: Status | None = None


class Finish(Step):
    """End the HTTP response to a request, whatever it has carried. With `cut`, break it off."""

    finish: str
    status: Status | None = None
    headers: HeaderChanges = {}
    cut: bool = False


class Endless(Step):
    """Begin a response to this request, and go on with it until the client stops reading."""

    endless: str
    # Whether it is one event of a stream, and not a JSON body.
    stream: bool = False


class Serve(Step):
    """From now on, the plain server responds to this method so. "capabilities" is no method."""

    serve: str
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    status: Status | None = None
    # The key of the result that has a new value each time.
    fresh: str = ""
    # Nothing is sent back, not even an HTTP status.
    never: bool = False


class Do(Step):
    """Give a command to the client's driver."""

    do: Literal[
        "connect", "list", "call", "read", "prompt", "complete", "subscribe", "cancel", "close"
    ]
    name: str = field(name="as", default="")
    # The members of the command that differ from the usual ones.
    members: dict[str, Any] = field(name="with", default={})
    # The name of the command to cancel.
    of: str = ""


# Members to set in a JSON object. The value "${absent}" removes one, and "${null}" is null.
Changes = dict[str, Any]
# A protection's texts may have those two, and the URLs of its trial.
PROTECTION_PLACEHOLDERS = ("absent", "null", "origin", "server", "metadata", "issuer")


class Protection(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """How the server asks for a sign-in, and how its issuer behaves."""

    # The server.
    query: str = ""
    scope: str = ""
    challenge: str | None = None
    resource_found: Literal["by challenge", "at path", "at root", "nowhere"] = "by challenge"
    resource_metadata: Changes = {}
    # It takes no token that was issued before this step, or none at all.
    refuses: Literal["", "earlier tokens", "all tokens"] = ""
    withholds_scope: bool = False
    # The first token that comes with this method, or with "GET", is refused from then on.
    revokes_at: str = ""

    # The issuer. One with another path is another issuer.
    issuer_path: Annotated[str, Meta(pattern=r"^(/[\w/-]*)?\Z")] = ""
    issuer_found: Literal["first", "second", "last", "nowhere"] = "first"
    issuer_metadata: Changes = {}
    registration: Changes = {}
    redirect: Changes = {}
    token: Changes = {}
    refuses_refresh: bool = False
    keeps_refresh_token: bool = False

    # The status of each well-known place that has no metadata. With 200, it has a web page.
    elsewhere: Status = 404
    # The kind of request that gets an error, and the kind whose response never ends.
    fails: str = ""
    endless: str = ""


class Protect(Step):
    """From now on, the server needs a token."""

    protect: Protection


# Waiting, in either role.


class Waiting(Step, kw_only=True):
    # The request that the message is about.
    about: str = field(name="for", default="")
    # What a miss means: an error class, SKIP or GO_ON. `says` is the report's sentence.
    otherwise: str = ""
    says: str = ""


class Expect(Waiting):
    """Wait for the next message of a kind. mailbox.py lists the kinds."""

    expect: str
    name: str = field(name="as", default="")
    within: Seconds | None = None

    # What it must hold: values by their paths, paths that are absent, and text in any string.
    has: dict[str, Any] = {}
    without: list[str] = []
    contains: str | None = None
    lacks: str | None = None

    # Send the request again until its response fits.
    poll: bool = False
    # For each name, the path of the value that `${name}` then stands for.
    save: dict[str, str] = {}

    @property
    def tests_content(self) -> bool:
        return bool(self.has or self.without or self.contains or self.lacks or self.save)


class Quiet(Waiting):
    """See that no message of a kind comes for a time."""

    quiet: str
    seconds: Seconds = 0.5
    # Count what has come before the last step that sent something, too.
    ever: bool = False
    # Count only what has come before the response to this request.
    before: str = ""


class Delay(Step):
    delay: Seconds


class Parallel(Step):
    """Play several scripts at the same time."""

    parallel: list[list[Any]]


# A case file cannot spell these. Cases of format 1 are compiled to them.


class HeadStart(Expect):
    """A wait between two frames, whose length depends on the run."""

    # How many timeouts to wait, if it has no `within`.
    timeouts: int = 1
    is_http_only: bool = False


class Gather(Step):
    """Wait for a number of responses to a frame, or for proof that they will not come."""

    gather: str
    count: int
    patience: float
    # An earlier frame, whose responses count too.
    after: str = ""


class StillServes(Step):
    """See that the server responds to a harmless request. Every case for a server ends so."""

    # Bytes that the server may still be reading.
    backlog: int = 0
    has_handshake: bool = True
    # For the responses to the frames that the script has gone on from, if not a step's usual time.
    late_seconds: float = 0


class Proof(Step):
    """See that what the script provokes has taken place. overlap.py adds these to a script."""

    # running     The slow calls have not ended, as the next step is about to send something.
    # overtaken   They have not ended, although a later and shorter one has.
    # outlasted   They are not near their end, now that the server has taken a step.
    # stopped     A cancelled one has had no result.
    # raced       Of those that were cancelled as they ended, some had ended and some had not.
    shows: Literal["running", "overtaken", "outlasted", "stopped", "raced"]
    calls: list[str]


class HasAnswered(Step):
    """Skip the case, for this reason, unless some question has had an answer."""

    reason: str


class Spoil(Step):
    """Record that the response which follows is broken on purpose."""

    fault: str
    frames: list[str]
    status: Status | None = None
