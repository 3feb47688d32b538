from refserver.protocol.credentials import is_credential

CREDENTIALS = """Authorization Proxy-Authorization Auth Authentication X-Auth-User Cookie
Set-Cookie X-API-Key apikey accessKey AWS_ACCESS_KEY_ID auth jwt sig X-Amz-Signature
access_token access%5Ftoken clientSecret PASSWORD db_pass
GITHUB_PAT code_verifier client_assertion key"""
OTHERS = (
    "WWW-Authenticate author GIT_AUTHOR_NAME PATH path monkey "
    "keywords design signal passenger Mcp-Session-Id"
)


def test_the_names():
    assert [
        name for name in f"{CREDENTIALS} {OTHERS}".split() if is_credential(name)
    ] == CREDENTIALS.split()
