"""An HTTP status that has changed is a difference, and so is a response that is missing."""

from tests.inspector.outside import (
    INITIALIZE,
    SERVER_FACTS,
    Handler,
    http_exchange,
    notification,
    report_of,
    request,
    result,
    serving,
    write_capture,
)


def capture_of_a_ping(path, status=200):
    return write_capture(
        path,
        *http_exchange(1, INITIALIZE, result(0, **SERVER_FACTS)),
        *http_exchange(2, notification("initialized"), "", 202),
        *http_exchange(3, request(1, "ping"), result(1), status),
    )


def replay(handler, tmp_path):
    with serving(handler) as server:
        return report_of("replay", capture_of_a_ping(tmp_path / "ping"), "--url", server.url)


def differences_in(report):
    return [
        (difference["path"], difference["before"], difference["after"])
        for row in report["requests"]
        for difference in row["differences"]
    ]


def test_replay_finds_no_difference_if_the_server_responds_as_before(tmp_path):
    status, report = replay(Handler, tmp_path)

    assert (status, report["compared"], differences_in(report)) == (0, 3, [])


def test_replay_reports_a_missing_response(tmp_path):
    class EndsTheStreamEarly(Handler):
        def take_request(self, message):
            self.stream([b": no response follows\n\n"])

    status, report = replay(EndsTheStreamEarly, tmp_path)

    assert status == 1
    [(path, before, after)] = differences_in(report)
    assert path == "response"
    assert '"result"' in before
    assert after.startswith("none")


def test_replay_reports_another_status_with_the_same_body(tmp_path):
    class RespondsWith500(Handler):
        def take_request(self, message):
            self.respond(500, result(message["id"]))

    status, report = replay(RespondsWith500, tmp_path)

    assert (status, differences_in(report)) == (1, [("HTTP status", "200", "500")])


def test_diff_reports_another_status_with_the_same_body(tmp_path):
    before = capture_of_a_ping(tmp_path / "before")
    after = capture_of_a_ping(tmp_path / "after", status=500)

    status, report = report_of("diff", before, after)

    assert (status, differences_in(report)) == (1, [("HTTP status", "200", "500")])
