"""Names the cause of a refusal, from what the issuer or the server has said.

Each name is a class in traffic/classes.toml, which has its remedy.
"""

import base64
import re
import time
from datetime import UTC, datetime
from typing import Any

from inspector.oauth.challenge import Challenge
from inspector.oauth.fetch import Fetched
from inspector.values.difference import brief
from inspector.values.lenient import dig, loads
from refserver.protocol import oauth

# Many issuers send a general code such as invalid_request, and name the cause only in words.
# The first match is used. The AADSTS codes are those of Microsoft Entra.
_NAMED_IN_WORDS = {
    "resource-refused": r"invalid_target|invalid_resource|AADSTS(901002|9010010|500011)\b",
    "redirect-refused": r"redirect",
    "scope-refused": r"invalid_scope|\bscopes?\b",
}


def _named_in(reason: str) -> str | None:
    for name, pattern in _NAMED_IN_WORDS.items():
        if re.search(pattern, reason, re.IGNORECASE):
            return name
    return None


def of_registration(response: Fetched) -> str:
    if response.is_unavailable:
        return "sign-in-unavailable"
    if response.status in (404, 405):
        return "registration-unsupported"

    named = _named_in(response.reason) if response.json is None else None
    if named is None and response.status in (401, 403):
        return "registration-closed"
    return named or "registration-failed"


def of_authorization(code: str, description: str) -> str:
    if code in ("server_error", "temporarily_unavailable"):
        return "sign-in-unavailable"

    named = _named_in(f"{code} {description}")
    if code == "access_denied" and named != "resource-refused":
        return "access-denied"
    if named is None and code in ("invalid_client", "unauthorized_client"):
        return "client-refused"
    return named or "authorization-failed"


def of_token_request(response: Fetched) -> str:
    value = loads(response.body)
    code = dig(value, "error")

    if response.is_unavailable:
        return "sign-in-unavailable"
    if response.status == 200 and re.search(r"(^|&)access_token=", response.body):
        return "token-not-json"
    if dig(response.json, "access_token"):
        return "token-not-bearer"
    if code in ("invalid_client", "unauthorized_client") or "client_secret" in response.reason:
        return "client-refused"

    named = _named_in(response.reason)
    if named is None and code == "invalid_grant":
        return "code-refused"
    if named is None and response.status == 401:
        return "client-refused"
    return named or "token-request-failed"


def of_refused_token(challenge: Challenge, token: str, resource: str) -> tuple[str, str]:
    """Why a server refuses a token that is new. With what the token itself shows, if anything."""
    claims = _claims_in(token)
    said = str(challenge)

    if challenge.is_step_up:
        return "scope-not-granted", ""

    if re.search(r"audience|\baud\b|another-resource", said, re.IGNORECASE):
        return "audience-wrong", _audience_note(claims, resource)

    expires = dig(claims, "exp")
    starts = dig(claims, "nbf")
    if _is_time(expires) and expires < time.time():
        return "clocks-differ", f"it expired at {_as_date(expires)}"
    if _is_time(starts) and starts > time.time():
        return "clocks-differ", f"it is not valid before {_as_date(starts)}"

    if re.search(r"(missing|no) (\w+ )?(token|authorization)|token-missing", said, re.IGNORECASE):
        return "token-not-received", ""

    note = _audience_note(claims, resource)
    return "audience-wrong" if note else "new-token-refused", note


def _claims_in(token: str) -> Any:
    """Those of a JWT, or None. The signature is not checked, since they only explain a refusal."""
    parts = token.split(".")
    if len(parts) != 3:
        return None
    try:
        return loads(base64.urlsafe_b64decode(parts[1] + "=="))
    except ValueError:
        return None


def _audience_note(claims: Any, resource: str) -> str:
    if not isinstance(claims, dict) or not claims:
        return ""

    audience = claims.get("aud")
    audiences = audience if isinstance(audience, list) else [audience]
    if oauth.canonical(resource) in [oauth.canonical(str(each)) for each in audiences]:
        return ""
    return f"its audience is {brief(audience)}, and not {resource}"


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < 2**35


def _as_date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
