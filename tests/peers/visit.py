"""Stands in for a browser, as BROWSER: opens the URL and follows redirects, on loopback only."""

import sys
from http.client import HTTPConnection
from urllib.parse import urljoin, urlsplit


def visit(url, steps=12):
    """Returns where it ended."""
    cookies = {}

    for _ in range(steps):
        parts = urlsplit(url)
        if parts.hostname not in ("localhost", "127.0.0.1"):
            break

        connection = HTTPConnection(parts.netloc, timeout=20)
        sent_cookies = {"Cookie": "; ".join(cookies.values())} if cookies else {}
        connection.request("GET", f"{parts.path}?{parts.query}", headers=sent_cookies)
        response = connection.getresponse()

        for header in response.headers.get_all("Set-Cookie", []):
            cookie = header.partition(";")[0]
            cookies[cookie.partition("=")[0]] = cookie

        location = response.getheader("Location")
        if not location:
            break
        url = urljoin(url, location)
    return url


if __name__ == "__main__":
    visit(sys.argv[1])
