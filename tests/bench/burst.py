"""The inspector's CPU time for a burst of requests: `python -m tests.bench.burst [COUNT ...]`.

Every request is in flight before the first response.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import trio

from inspector.capture.follow import read_whole
from inspector.capture.judging import findings_in
from inspector.capture.recorder import TrafficRecorder
from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.client.target import Target
from refserver.events.capture import Capture
from tests.support import modern

COUNTS = (10_000, 100_000)

# It reads all requests before it responds to any.
ECHO_SERVER = """
import json, sys

requests = [json.loads(sys.stdin.readline()) for _ in range(int(sys.argv[1]))]
for request in requests:
    content = [{"type": "text", "text": request["params"]["arguments"]["text"]}]
    result = {"resultType": "complete", "content": content}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))
sys.stdout.flush()
sys.stdin.read()
"""


class Outcome(NamedTuple):
    # How many requests got the echo of their own text.
    responses: int
    findings: list
    cpu_seconds: float


async def send_burst(count, capture_path):
    bodies = [
        modern("tools/call", number, name="echo", arguments={"text": str(number)})
        for number in range(count)
    ]
    target = Target(command=(sys.executable, "-c", ECHO_SERVER, str(count)))
    echoed = []
    findings = []

    async def wait_for_echo(sent, number):
        response = await sent.wait_for_response(number)
        if response and response.message["result"]["content"][0]["text"] == str(number):
            echoed.append(number)

    start = time.process_time()
    recorder = TrafficRecorder(Capture("burst", capture_path))
    recorder.on_finding = findings.append

    async with open_link(target, recorder) as link, trio.open_nursery() as nursery:
        for number, body in enumerate(bodies):
            sent = await link.send(Outgoing(body))
            nursery.start_soon(wait_for_echo, sent, number)

    recorder.finish()
    recorder.capture.close()
    assert not recorder.is_broken
    return Outcome(len(echoed), findings, time.process_time() - start)


def check(capture_path):
    traffic, _ = read_whole(capture_path)
    return findings_in(traffic.exchanges)


def measure(count, capture_path):
    outcome = trio.run(send_burst, count, capture_path)
    assert outcome.responses == count, f"{count - outcome.responses} responses were lost"
    assert not outcome.findings, outcome.findings[0]

    start = time.process_time()
    findings = check(capture_path)
    check_seconds = time.process_time() - start
    assert not findings, findings[0].finding

    print(f"{count:>7,} requests: live {outcome.cpu_seconds:.2f} s, check {check_seconds:.2f} s")


def main():
    # As the commands set it.
    gc.freeze()
    gc.set_threshold(10_000)

    counts = [int(argument) for argument in sys.argv[1:]] or COUNTS
    with tempfile.TemporaryDirectory() as directory:
        for count in counts:
            measure(count, Path(directory) / f"{count}.jsonl")


if __name__ == "__main__":
    main()
