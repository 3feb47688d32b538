"""The inspector's limits, and servers that never end."""

import sys
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.inspector.commands.running import refinspect
from tests.support import ROOT

UNRULY = (sys.executable, "-IS", str(ROOT / "tests/inspector/commands/unruly_server.py"))


@pytest.mark.parametrize(
    ("way", "flags", "said", "listed"),
    [
        ("endless", "--max-pages 30", "limit of 30 pages (--max-pages)", 30),
        ("fat-pages", "--max-list-bytes 450000", "450,000 bytes (--max-list-bytes)", 5),
        ("cursor-loop", "", "the same nextCursor twice", 2),
    ],
)
def test_a_list_that_never_ends_is_shown_as_far_as_it_went(way, flags, said, listed):
    done = refinspect("list", *flags.split(), "--", *UNRULY, way)
    assert done.returncode == 1
    assert said in done.stderr.decode()
    assert done.stdout.startswith(b"%d tools, before the list failed" % listed)


def test_a_large_frame_names_the_limit_and_its_flag():
    server = [*UNRULY, "large", 300_000]
    refused = refinspect("call", "t0", "--max-frame-bytes", 200_000, "--", *server)
    assert refused.returncode == 1
    assert b"over refinspect's limit of 200,000 bytes (--max-frame-bytes)" in refused.stderr

    taken = refinspect("call", "t0", "--max-frame-bytes", 400_000, "--", *server)
    assert len(taken.stdout) == 300_003


def test_a_server_that_dies_inside_a_frame_is_said_to_have_exited():
    said = refinspect("call", "t0", "--", *UNRULY, "dies-mid-frame").stderr
    assert b"only a part of a response" in said
    assert b"status 3" in said


@contextmanager
def posting_to(respond):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            with suppress(OSError):
                respond(self)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


@pytest.mark.parametrize(
    ("media_type", "piece"),
    [("application/json", b" " * 2**20), ("text/event-stream", b": " + b"x" * 2**16 + b"\n\n")],
    ids=["json", "stream"],
)
def test_gzip_that_goes_on_and_on_is_refused(media_type, piece):
    def respond(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", media_type)
        handler.send_header("Content-Encoding", "gzip")
        handler.end_headers()

        packer = zlib.compressobj(wbits=31)
        for _ in range(2000):
            handler.wfile.write(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH))

    with posting_to(respond) as url:
        done = refinspect("list", "--era", "legacy", "--max-frame-bytes", 2**20, "--url", url)
    assert done.returncode == 2
    assert b"--max-frame-bytes" in done.stderr


@pytest.mark.parametrize("given", ["flag", "config"])
def test_a_header_that_a_server_echoes_is_masked(given, tmp_path):
    def respond(handler):
        handler.send_response(500)
        handler.end_headers()
        handler.wfile.write(f"rejected {handler.headers['X-Api-Key']}".encode())

    with posting_to(respond) as url:
        config = tmp_path / "c.json"
        config.write_text(f'{{"a": {{"url": "{url}", "headers": {{"X-Api-Key": "zq8-41jd0"}}}}}}')
        ways = {"flag": ["--url", url, "-H", "X-Api-Key:zq8-41jd0"], "config": ["--config", config]}
        done = refinspect("list", *ways[given])

    assert b"rejected [masked]" in done.stderr
    assert b"zq8" not in done.stderr + done.stdout
