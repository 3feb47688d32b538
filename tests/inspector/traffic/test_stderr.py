from inspector.traffic.stderr import StderrGrouper, headline, without_frames


def test_a_traceback_stays_together_however_it_is_cut():
    trace = (
        'Traceback (most recent call last):\n  File "a"\nKeyError: 1\n\n'
        "During handling of that:\n\n"
    )
    trace += 'Traceback (most recent call last):\n  File "b"\nValueError: last'
    stack = "Error: boom\n    at main (a.js:1)"
    grouper = StderrGrouper()
    entries = [
        entry.text
        for byte in f"starting\nit failed\n{trace}\n{stack}\nbye".encode()
        for entry in grouper.feed(bytes([byte]), 0)
    ]
    rest = [entry.text for entry in grouper.feed(b"", 0)]
    assert entries + rest == ["starting", f"it failed\n{trace}", stack, "bye"]
    assert [headline(entry) for entry in entries[1:]] == ["ValueError: last", "Error: boom"][
        : len(entries) - 1
    ]


def test_stack_frames_can_be_left_out():
    python = 'Traceback:\n  File "a", line 1\n    f()\n    ^^^\n  File "b"\nKeyError: 1\n'
    assert without_frames(python) == "Traceback:\nKeyError: 1\n"
    assert without_frames("Error: boom\n    at main (a.js:1)\nbye\n") == "Error: boom\nbye\n"
