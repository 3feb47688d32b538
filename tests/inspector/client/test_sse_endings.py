"""Who has ended a stream of the deprecated HTTP+SSE transport, as the capture has it."""

import pytest

from inspector.capture.recorder import TrafficRecorder
from inspector.client.links import open_link
from inspector.client.target import Target
from inspector.system.url import Url
from refserver.events.capture import Capture
from tests.inspector.outside import Handler, serving
from tests.support import events_in

LAST_CHUNK = b"0\r\n\r\n"


def streaming(endpoint, tail):
    class Streams(Handler):
        def do_GET(self):
            event = b"event: endpoint\ndata: %s\n\n" % endpoint
            self.start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
            self.wfile.write(b"%x\r\n%s\r\n%s" % (len(event), event, tail))
            self.close_connection = True

    return Streams


@pytest.mark.parametrize(
    ("endpoint", "tail", "ending"),
    [
        (b"/messages", b"", "cut"),
        (b"/messages", LAST_CHUNK, "complete"),
        (b"http://elsewhere.invalid/messages", LAST_CHUNK, "hung up"),
    ],
)
async def test_the_ending_names_the_side_that_ended_it(tmp_path, endpoint, tail, ending):
    capture = Capture("test", tmp_path / "capture.jsonl")
    with serving(streaming(endpoint, tail)) as server:
        target = Target(sse_url=Url.parse(server.url))
        async with open_link(target, TrafficRecorder(capture)) as link:
            await link.is_over.wait()
    capture.close()

    frames = events_in(capture.path, "frame")
    assert [frame["ending"] for frame in frames if frame.get("final")] == [ending]
