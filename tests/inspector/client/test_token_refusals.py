"""If the token endpoint refuses with no OAuth error, its status decides the diagnosis."""

import pytest

from tests.inspector.client.odd_issuer import Handler, deployment
from tests.support import classes_in, run_cli


@pytest.mark.parametrize(
    ("status", "diagnosis"), [(401, "client-refused"), (400, "token-request-failed")]
)
def test_only_401_means_that_the_client_was_refused(status, diagnosis, captures):
    class RefusesTokens(Handler):
        def token(self, form):
            self.respond(status, "No")

    with deployment() as server:
        server.RequestHandlerClass = RefusesTokens
        done = run_cli("refinspect", "list", "--era", "modern", "--url", server.url)

    assert (done.returncode, classes_in(captures)[0]) == (2, diagnosis)
