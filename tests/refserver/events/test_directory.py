"""What the default directory of captures loses to stay under its cap."""

import pytest

from refserver.events import directory
from refserver.events.capture import Capture
from refserver.events.types import Frame
from tests.support import events_in


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(directory, "SMALL_SIZE", 3_000)
    monkeypatch.setattr(directory, "PART_SIZE", 10_000)
    monkeypatch.setattr(directory, "DIRECTORY_CAP", 50_000)


def captured(kilobytes, **options):
    capture = Capture("test", **options)
    for number in range(kilobytes):
        frame = Frame(time=0, exchange=number, direction="to-server", transport="stdio")
        capture.write(frame.holding(b"x" * 900))
    capture.close()
    return capture


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_a_long_run_loses_its_own_oldest_parts_and_nothing_else(captures, capfd):
    live = Capture("another process")
    named = captured(8, path=captures / "20200101-000000-1-abcd-0001.jsonl")
    small, large = captured(1), captured(8)

    long_run = captured(300)
    live.close()

    assert all(capture.path.exists() for capture in (live, named, small, large))
    assert size_of(captures) < 55_000
    kept = [frame["exchange"] for part in long_run.parts() for frame in events_in(part, "frame")]
    assert len(kept) > 10 and kept == list(range(kept[0], 300))

    first_part = long_run.path.name.rpartition("-")[0] + "-0001.jsonl"
    assert f"test: deleted {first_part} to keep {captures} under" in capfd.readouterr().err


def test_probes_go_before_an_older_capture(captures):
    large = captured(8)
    probes = [captured(8, is_repeatable=True) for _ in range(10)]
    assert large.path.exists() and probes[-1].path.exists() and not probes[0].path.exists()


def test_large_captures_go_before_an_older_small_one(captures):
    small = captured(1)
    large = [captured(8) for _ in range(10)]
    assert small.path.exists() and large[-1].path.exists() and not large[0].path.exists()


def test_small_captures_go_only_when_they_fill_the_directory_alone(captures):
    small = [captured(2) for _ in range(22)]
    captured(300)
    assert all(capture.path.exists() for capture in small)

    more = [captured(2) for _ in range(10)]
    assert more[-1].path.exists() and not small[0].path.exists()
    assert size_of(captures) < 55_000
