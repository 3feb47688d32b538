"""Stands in for a browser, as BROWSER: it opens the URL and follows its redirects, on loopback alone."""

import sys
from http.client import HTTPConnection
from urllib.parse import urljoin, urlsplit


def visit(url):
    for _ in range(5):
        parts = urlsplit(url)
        assert parts.hostname in ("localhost", "127.0.0.1")
        (connection := HTTPConnection(parts.netloc, timeout=20)).request("GET", f"{parts.path}?{parts.query}")
        if not (location := connection.getresponse().getheader("Location")):
            break
        url = urljoin(url, location)


if __name__ == "__main__":
    visit(sys.argv[1])
