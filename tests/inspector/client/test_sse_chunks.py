"""Where a stream is divided into chunks makes no difference to its events."""

import json

from tests.inspector.outside import Handler, serving
from tests.support import run_cli


def test_a_crlf_that_is_split_between_chunks_ends_one_line():
    class SplitsACrlf(Handler):
        def take_request(self, message):
            # Read as two line endings, it would end the event in the middle of the JSON.
            request_id = json.dumps(message["id"])
            first = f'data: {{"jsonrpc": "2.0", "id": {request_id},\r'
            second = '\ndata: "result": {"content": [{"type": "text", "text": "whole"}]}}\r\n\r\n'
            self.stream([first.encode(), second.encode()])

    with serving(SplitsACrlf) as server:
        done = run_cli("refinspect", "call", "any", "--era", "legacy", "--url", server.url)

    assert (done.returncode, done.stdout) == (0, b"whole\n"), done.stderr
