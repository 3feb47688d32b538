"""Stands in for a browser, as BROWSER: opens the URL and follows redirects, on loopback only."""

import sys
from http.client import HTTPConnection
from urllib.parse import urljoin, urlsplit


def visit(url, steps=5):
    """Returns where it ended."""
    for _ in range(steps):
        parts = urlsplit(url)
        assert parts.hostname in ("localhost", "127.0.0.1")
        (connection := HTTPConnection(parts.netloc, timeout=20)).request(
            "GET", f"{parts.path}?{parts.query}"
        )
        if not (location := connection.getresponse().getheader("Location")):
            break
        url = urljoin(url, location)
    return url


if __name__ == "__main__":
    visit(sys.argv[1])
