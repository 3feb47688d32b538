"""What one large frame costs the other clients, and what large exports cost.

Run `python -m tests.bench.strain`.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inspector.client.target import own_server
from inspector.system.url import Url
from tests.bench import load
from tests.support import LEGACY, MODERN, REFINSPECT, http_process, modern

SIZE, VALUES = 30_000_000, 249_900
EMOJI = rb"\ud83d\ude00"


def legacy(method, request_id=1, **params):
    return json.dumps(
        {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    ).encode()


def filled(item):
    return item * (SIZE // len(item))


def echo(text):
    return load.echo_call(1, LEGACY, "@").replace(b"@", text)


def beside(items, brackets=b"[%s]"):
    """As an argument that `echo` has no use for: parsed and checked, and not sent back."""
    return legacy("tools/call", name="echo", arguments={"text": "", "a": "@"}).replace(
        b'"@"', brackets % items.rstrip(b",")
    )


def meta(items, brackets=b"[%s]"):
    """The tool `meta` returns them, so they are parsed, checked and encoded twice."""
    return legacy("tools/call", name="meta", _meta={"a": "@"}).replace(
        b'"@"', brackets % items.rstrip(b",")
    )


def read(length, request_id=1):
    return legacy("resources/read", request_id, uri="rules://" + "%41" * (length // 3))


PAST_A_LIMIT = {
    "a URI of `%41`": lambda: read(SIZE),
    "`{}`s": lambda: beside(filled(b"{},")),
    "short strings and an emoji": lambda: beside(filled(b'"a",') + b'"%s"' % EMOJI),
    "integers of 4,000 digits": lambda: beside(filled(b"9" * 4000 + b",")),
    "keys": lambda: beside(b"".join(b'"%d":0,' % each for each in range(SIZE // 12)), b"{%s}"),
}
WITHIN_THE_LIMITS = {
    "a string": lambda: echo(filled(b"x")),
    "a string of commas and escaped quotes": lambda: echo(filled(rb",\"")),
    "a string with one emoji": lambda: echo(filled(b"x") + EMOJI),
    "a string of escaped emoji": lambda: echo(filled(EMOJI)),
    "a string of `\\n` and an emoji": lambda: echo(filled(rb"\n") + EMOJI),
    "a string that is not UTF-8": lambda: echo(filled(b"\xff")),
    "a string that is cut short": lambda: echo(filled(b"x") + "😀".encode())[:-300] + "😀".encode(),
    "an unknown tool's name": lambda: legacy("tools/call", name="x" * SIZE),
    "250,000 strings and an emoji": lambda: beside(
        b'"%s",' % (b"x" * 116) * VALUES + b'"%s"' % EMOJI
    ),
    "250,000 strings that are not UTF-8": lambda: beside(b'"%s\xff",' % (b"x" * 116) * VALUES),
    "125,000 keys": lambda: beside(
        b"".join(b'"%0200d":0,' % each for each in range(VALUES // 2)), b"{%s}"
    ),
    "125,000 `{}`s": lambda: beside(b"{}," * (VALUES // 2)),
    "75,000 floats, sent back twice": lambda: meta(b"1.2345678901234567e-300," * 74_000),
    "370 integers of 4,000 digits, sent back twice": lambda: meta((b"9" * 4000 + b",") * 370),
    "a batch of 1,000 long URIs": lambda: (
        b"[%s]" % b",".join(read(16_000, each) for each in range(1000))
    ),
}


def cost(frame, limit=None):
    """A second client's longest wait, the peak over the idle size in MB, and the response."""
    with http_process(preexec_fn=limit) as server, ThreadPoolExecutor() as pool:
        url = Url.parse(server.url)
        heavy, light = load.connect(url), load.connect(url)
        request = load.http_request(url, b"", LEGACY, load.open_session(heavy, url))
        head = request.partition(b"Content-Length")[
            0
        ] + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(frame)
        ping, idle, waits = (
            load.http_request(url, load.echo_call(1), MODERN),
            load.memory_mb(server.pid),
            [0],
        )
        answer = pool.submit(lambda: heavy.sendall(head + frame) or heavy.makefile("rb").read())
        while not answer.done():
            start = time.perf_counter()
            load.exchange(light, ping)
            waits.append(time.perf_counter() - start)
        return max(waits), load.memory_mb(server.pid, "VmHWM") - idle, answer.result()[:2000]


def frames(directory):
    def in_700_mb():
        resource.setrlimit(resource.RLIMIT_AS, (700_000 * 1024,) * 2)

    print(
        "| Frame | MB | Second client waits, s | Memory, times the frame | Answer |\n"
        + "|---" * 5
        + "|"
    )
    for name, make in {**PAST_A_LIMIT, **WITHIN_THE_LIMITS}.items():
        wait, megabytes, answer = cost(frame := make(), in_700_mb if name in PAST_A_LIMIT else None)
        kind = (
            answer.partition(b'"class":"')[2].partition(b'"')[0]
            or answer.partition(b'"code":')[2].partition(b",")[0]
        )
        size = len(frame) / 2**20
        print(
            f"| {name} | {size:.1f} | {wait:.2f} | {megabytes / size:.1f} "
            f"| {kind.decode() or 'result'} |",
            flush=True,
        )


def run(*arguments):
    """The peak in MB, and the seconds."""
    start = time.perf_counter()
    process = subprocess.Popen([*REFINSPECT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1024, time.perf_counter() - start


def exports(directory):
    for count, padding in ((1000, ""), (100_000, ""), (1000, "x" * 32_000)):
        with load.started(
            own_server("stdio", "--capture", str(path := directory / f"{count}-{len(padding)}"))
        ) as server:
            for number in range(count):
                arguments = {
                    "token": (token := os.urandom(16).hex()),
                    "text": f"marco-polo {token}{padding}",
                }
                load.round_trip(
                    server, modern("tools/call", number, name="echo", arguments=arguments)
                )
        for kind in ("markdown", "har", "capture"):
            (peak, plain), (_, redacted) = (
                run("export", path, "--format", kind, *more) for more in ((), ("--redact", "token"))
            )
            size = path.stat().st_size / 2**20
            print(
                f"{count:,} in {size:.0f} MB, {kind}: {plain:.1f} s, {peak:.0f} MB; "
                f"--redact {redacted / plain:.1f}x"
            )


def tap(directory):
    items = "[{'type': 'text', 'text': 'x'}] * message['params']['arguments'].get('count', 0)"
    code = "import json, sys\nfor line in sys.stdin:\n"
    code += f" message = json.loads(line); content = {items}\n"
    code += " print(json.dumps({'jsonrpc': '2.0', 'id': message['id'], 'result': "
    code += "{'resultType': 'complete', 'content': content, 'a': 'marco-polo'}}), flush=True)"
    with load.started([*REFINSPECT, "tap", "--", sys.executable, "-c", code]) as process:
        load.round_trip(process, load.echo_call(0))
        load.round_trip(
            process, modern("tools/call", "big", name="t", arguments={"count": 320_000})
        )
        worst = max(load.round_trip(process, load.echo_call(number)) for number in range(20_000))
    print(
        "after a response of 10 MB through the tap, "
        f"the worst of 20,000 round trips takes {worst * 1000:.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["REFSERVER_CAPTURE_DIR"]:
        for part in (exports, tap, frames):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(os.environ["REFSERVER_CAPTURE_DIR"]))
