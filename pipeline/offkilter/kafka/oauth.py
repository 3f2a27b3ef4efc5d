"""Tokens for SASL OAUTHBEARER."""

import base64
import json
import time
from http.client import HTTPException
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from offkilter.errors import InputError

_UNKNOWN_LIFE = 60  # seconds after which a token of unknown life is read again
_REQUEST_SECONDS = 5


class Token(NamedTuple):
    value: str
    expires: float  # epoch seconds

    def __repr__(self) -> str:
        return "<token>"


_issued: dict[tuple[str, str, str | None], tuple[Token, float]] = {}  # with when to renew it


def given_token(value: str) -> Token:
    """A token that something else keeps fresh, such as a projected service account's."""
    return Token(value, time.time() + _UNKNOWN_LIFE)


def client_token(url: str, client: str, secret: str, scope: str | None) -> Token:
    """A token by the client credentials grant. All clients share it for half of its life."""
    known = _issued.get((url, client, scope))
    if known and time.time() < known[1]:
        return known[0]
    token = _request_token(url, client, secret, scope)
    _issued[url, client, scope] = token, (time.time() + token.expires) / 2
    return token


def _request_token(url: str, client: str, secret: str, scope: str | None) -> Token:
    if not url.startswith(("https://", "http://")):
        raise InputError("--oauth-token-url must start with https:// or http://")
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    try:
        request = Request(url, urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {login}")
        with urlopen(request, timeout=_REQUEST_SECONDS) as response:
            answer = json.load(response)
        life = float(answer.get("expires_in", _UNKNOWN_LIFE))
        return Token(answer["access_token"], time.time() + life)
    except OSError as error:
        cause = str(error)
    except (HTTPException, ValueError, LookupError, TypeError, AttributeError):
        cause = "the answer is not an OAuth token response"
    raise InputError(
        f"--oauth-token-url gave no token ({cause}): check it, --sasl-username and the secret"
    )
