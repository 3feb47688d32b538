"""A compressed body is read whole, however it is divided, and within the limits."""

import gzip

import pytest
import trio.testing

from inspector.system.http_response import Cut, HttpResponse

HEAD = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"


async def read(body, chunk_size, most_inflated=2**20):
    ours, theirs = trio.testing.memory_stream_pair()
    chunks = [body[start : start + chunk_size] for start in range(0, len(body), chunk_size)]
    framed = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""]]
    await theirs.send_all(HEAD + b"".join(framed))

    response = HttpResponse(ours, "POST")
    response.most_inflated = most_inflated
    await response.read_head()
    return await response.read_up_to(2**30)


@pytest.mark.parametrize("chunk_size", [1, 7, 2**16])
@pytest.mark.parametrize("padding", [b"", b"\0" * 8])
async def test_every_member_is_read(chunk_size, padding):
    parts = [b"one", b"", b"x" * 2**18, b"y" * 300_000, b"last"]
    body = b"".join(map(gzip.compress, parts)) + padding
    assert await read(body, chunk_size) == b"".join(parts)


@pytest.mark.parametrize(
    ("part", "said"), [(b"", "goes on with no content"), (b" " * 9000, "inflates over 100 times")]
)
async def test_the_limits_count_all_members_together(part, said):
    with pytest.raises(Cut, match=said):
        await read(gzip.compress(part) * 1000, 512, most_inflated=10_000)
