"""The `serve` subcommand."""

from pathlib import Path

import click

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.recording import Recording
from inspector.commands import options, targets
from inspector.commands.captures import read_recording
from inspector.commands.output import check_paths, tell
from inspector.mock.incoming import ENDPOINT
from inspector.mock.recorded_server import RecordedServer
from inspector.mock.serving import HttpApp, serve_stdio
from inspector.traffic.conversation import name_and_version
from refserver.cli.plumbing import open_capture
from refserver.transports import pipes


@click.command()
@options.file_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Serve at http://127.0.0.1:N/mcp, and not on stdio.",
)
@options.capture_options
def serve(file: Path, port: int | None, capture: Path | None, no_capture: bool) -> int:
    """Play the server that a capture has recorded, for any client."""
    check_paths()
    recording = read_recording(file)
    _introduce(recording)

    server = RecordedServer(recording, tell)
    opened = open_capture("refinspect serve", capture, no_capture, may_number=port is None)
    recorder = TrafficRecorder(opened)

    async def over_http() -> None:
        listener = await targets.listen(port or 0)
        tell(f"listening on {listener.address}{ENDPOINT}")
        async with server.running():
            await listener.run(HttpApp(server, recorder, None))

    async def on_stdio() -> None:
        async with server.running():
            await serve_stdio(server, stdin, stdout.send_all, recorder, None, whole_frames=True)

    if port is not None:
        targets.run_until_signal(over_http)
        return 0

    with pipes.take_standard_streams() as (stdin, stdout):
        targets.run_until_signal(on_stdio)
    return int(server.has_exited)


def _introduce(recording: Recording) -> None:
    requests = sum(call.expects_response for call in recording.calls)
    server = name_and_version(recording.server_info) or "a server"
    eras = " and ".join(sorted(recording.eras)) or "with no result"
    tell(f"serving {requests:,} recorded requests of {server}, {eras}")

    if recording.masked:
        tell(f"masked frames: {recording.masked}; they are matched and served with the mask")
    if recording.cut:
        tell(f"cut frames: {recording.cut}; the capture holds only the start of each")
