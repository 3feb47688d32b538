"""A server whose certificate is from the user's own CA."""

import datetime
import shutil
import ssl
import subprocess

import pytest
import trio
import trustme

from inspector.system import raw_http
from inspector.system.failures import Unreachable
from inspector.system.url import Url
from refserver.transports.http import tls
from tests.support import need


@pytest.fixture(autouse=True)
def as_on_python_3_13(monkeypatch):
    create = ssl.create_default_context

    def create_strict():
        context = create()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)
    tls.client_context.cache_clear()
    yield
    tls.client_context.cache_clear()


async def outcome_of_a_request(context):
    async def serve(stream):
        try:
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        except trio.BrokenResourceError:
            pass

    listeners = await trio.open_ssl_over_tcp_listeners(
        0, context, host="127.0.0.1", https_compatible=True
    )
    port = listeners[0].transport_listener.socket.getsockname()[1]

    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, serve, listeners)
        try:
            url = Url.parse(f"https://127.0.0.1:{port}/")
            async with raw_http.request(url, "GET", "/", [], b"") as response:
                outcome = response.status
        except Unreachable as failure:
            outcome = str(failure)
        nursery.cancel_scope.cancel()
    return outcome


@pytest.fixture
def made_with_openssl(tmp_path):
    """As most guides have it. The CA has no keyUsage."""
    need(shutil.which("openssl"), "needs openssl")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")

    for line in (
        f"req -x509 {new_key} -subj /CN=ca -keyout ca.key -out ca.pem",
        f"req {new_key} -subj /CN=server -keyout key.pem -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out cert.pem",
    ):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    return context


async def test_a_ca_from_openssl_is_trusted(made_with_openssl, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert await outcome_of_a_request(made_with_openssl) == 204


@pytest.mark.parametrize(
    ("ca_file", "host", "expiry", "remedy"),
    [
        (None, "127.0.0.1", None, "set SSL_CERT_FILE"),
        ("nowhere", "127.0.0.1", None, "which is not a file"),
        ("other.pem", "127.0.0.1", None, "has its root CA"),
        ("ca.pem", "other.example", None, "subjectAltName"),
        ("ca.pem", "127.0.0.1", datetime.datetime(2020, 1, 1), "renew it"),
    ],
)
async def test_each_refusal_has_its_own_remedy(
    ca_file, host, expiry, remedy, tmp_path, monkeypatch
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host, not_after=expiry).configure_cert(context)

    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    if ca_file:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / ca_file))
    assert remedy in await outcome_of_a_request(context)
