"""The cluster's security, as Faust's consumer takes it."""

import asyncio

import faust.auth
from aiokafka.abc import AbstractTokenProvider

from offkilter.kafka.security import Security


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, security: Security) -> None:
        self._security = security

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self._security.token)).value
        except ValueError as error:
            raise ConnectionError(str(error)) from None  # the kind after which aiokafka retries


def faust_credentials(security: Security) -> faust.auth.Credentials | None:
    context = security.ssl_context()
    if security.mechanism == "OAUTHBEARER":
        return faust.auth.OAuthCredentials(oauth_cb=_Tokens(security), ssl_context=context)
    if security.mechanism:
        return faust.auth.SASLCredentials(
            username=security.username,
            password=security.password(),
            ssl_context=context,
            mechanism=security.mechanism,
        )
    return faust.auth.SSLCredentials(context) if context else None
