"""Each document of a sign-in: in unusual forms, without the name of its owner, or down."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import SIGNS_IN, do
from inspector.cases.derived.writing import expect
from inspector.scenario.script import Row

_ABSENT = "${absent}"
_HTTP: Row = {"transports": ["http"], "since": "2025-11-25"}

# For each case: what is unusual, the document, and its changes. All of them are valid.
_UNUSUAL: dict[str, tuple[str, str, Row]] = {
    "least-issuer-metadata": (
        "The issuer's metadata has no optional list but that of PKCE.",
        "issuer_metadata",
        {
            "scopes_supported": _ABSENT,
            "grant_types_supported": _ABSENT,
            "response_modes_supported": _ABSENT,
        },
    ),
    "replaced-registration": (
        "The issuer has replaced members of the registration, as RFC 7591 lets it.",
        "registration",
        {
            "client_name": "Another name",
            "application_type": "service",
            "grant_types": ["authorization_code"],
            "client_id_issued_at": 1,
        },
    ),
    "least-registration": (
        "The registration's response leaves out each member that has a default.",
        "registration",
        {
            "client_name": _ABSENT,
            "grant_types": _ABSENT,
            "response_types": _ABSENT,
        },
    ),
    "full-token": (
        "The token's response has an ID token, and a token that is good for a century.",
        "token",
        {"id_token": "a.b.c", "expires_in": 100 * 365 * 24 * 3600, "token_type": "BEARER"},
    ),
    "full-resource-metadata": (
        "The server's metadata has each optional member of RFC 9728.",
        "resource_metadata",
        {
            "resource_name": "A server",
            "resource_name#fr": "Un serveur",
            "resource_documentation": "${origin}/docs",
            "resource_policy_uri": "${origin}/policy",
            "dpop_bound_access_tokens_required": False,
            "tls_client_certificate_bound_access_tokens": False,
        },
    ),
}

# For each member that ties a document to its owner: the document, and the kind of its request.
_OWNERS = {
    "issuer": ("issuer_metadata", "issuer-metadata"),
    "resource": ("resource_metadata", "resource-metadata"),
}

# For each document: how its places are made to fail.
_DOWN: dict[str, Row] = {
    "resource-metadata": {"resource_found": "nowhere", "issuer_found": "nowhere"},
    "issuer-metadata": {"issuer_found": "nowhere"},
}


def rows() -> Iterator[Row]:
    yield from _unusual()
    yield from _without_an_owner()
    yield from _down()


def _unusual() -> Iterator[Row]:
    for name, (about, document, changes) in _UNUSUAL.items():
        yield {
            "name": f"sign-in/{name}",
            "about": about,
            "remedy": f"The client's type for the {document.replace('_', ' ')} is probably "
            "stricter than its RFC. Read only the members that the sign-in needs.",
            **_HTTP,
            "steps": [{"protect": {document: changes}}, *SIGNS_IN],
        }


def _stops_after(kind: str, says: str) -> list[Row]:
    return [
        do("connect", "connection"),
        expect(kind, "", "skip", "the client did not get that far in its sign-in"),
        expect("outcome", "connection", "go on", within=1.5),
        {"quiet": "authorization", "ever": True, "seconds": 0, "says": says},
    ]


def _without_an_owner() -> Iterator[Row]:
    for member, (document, kind) in _OWNERS.items():
        says = f"the client used metadata that names no {member}"
        yield {
            "name": f"sign-in/metadata-without-{member}",
            "about": f"The {document.replace('_', ' ')} has no {member}.",
            "remedy": f"The {member} is probably compared only if it is there. Require it.",
            **_HTTP,
            "family": "broken",
            "steps": [{"protect": {document: {member: _ABSENT}}}, *_stops_after(kind, says)],
        }


def _down() -> Iterator[Row]:
    for kind, protection in _DOWN.items():
        for status in (429, 503):
            steps = _stops_after(kind, "the client sent the user to an address that it had guessed")
            yield {
                "name": f"sign-in/{kind}-{status}",
                "about": f"Each place of the {kind.replace('-', ' ')} gives HTTP {status}.",
                "remedy": "Any failure is probably taken to mean that there is no metadata. Use "
                "the default endpoints only after a 404, and otherwise fail.",
                **_HTTP,
                "family": "broken",
                "steps": [{"protect": {**protection, "elsewhere": status}}, *steps],
            }
