"""TLS and SASL. Secrets are read where they are used and never held, so no repr can show one."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from offkilter.errors import InputError
from offkilter.kafka.oauth import Token, client_token, given_token

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]

PASSWORD_VARIABLE = "OFFKILTER_SASL_PASSWORD"


@dataclass(frozen=True)
class Security:
    """With OAUTHBEARER the password is the token, or with `token_url` the client's secret."""

    tls: bool = False
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    mechanism: Mechanism | None = None
    username: str | None = None
    password_file: Path | None = None
    token_url: str | None = None
    scope: str | None = None

    def check(self) -> None:
        """Refuse settings that cannot work, before any client is left to retry with them."""
        if bool(self.certificate) != bool(self.key):
            raise InputError("--tls-cert and --tls-key go together: give both")
        self.ssl_context()
        if (self.token_url or self.scope) and self.mechanism != "OAUTHBEARER":
            raise InputError("the --oauth options need --sasl-mechanism OAUTHBEARER")
        if not self.mechanism:
            if self.username or self.password_file:
                raise InputError("a user name or password needs --sasl-mechanism")
            return
        if not self.username and (self.token_url or self.mechanism != "OAUTHBEARER"):
            raise InputError(f"--sasl-mechanism {self.mechanism} needs --sasl-username")
        if self.mechanism == "OAUTHBEARER":
            self.token()
        else:
            self.password()

    def password(self) -> str:
        password = os.environ.get(PASSWORD_VARIABLE, "")
        if self.password_file:
            try:
                password = self.password_file.read_text()
            except (OSError, UnicodeError) as error:
                # Without the path, which may be the password itself, given here by mistake.
                cause = getattr(error, "strerror", "it is not text")
                raise InputError(f"cannot read --sasl-password-file: {cause}") from None
        if not (password := password.rstrip("\r\n")):
            raise InputError(
                f"{self.mechanism} needs a secret: put it in --sasl-password-file, "
                f"or in {PASSWORD_VARIABLE}"
            )
        return password

    def token(self) -> Token:
        if self.token_url:
            return client_token(self.token_url, self.username or "", self.password(), self.scope)
        return given_token(self.password())

    def ssl_context(self) -> ssl.SSLContext | None:
        """For clients written in Python. It checks the broker's certificate and name."""
        if not self.tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise InputError(f"--tls-ca {self.ca} must be a PEM file: {error}") from error
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")  # never prompts
        except OSError as error:
            raise InputError(
                f"--tls-cert and --tls-key must be a pair of unencrypted PEM files: {error}"
            ) from error
        return context

    def librdkafka_settings(self) -> dict[str, Any]:
        transport = "SSL" if self.tls else "PLAINTEXT"
        files = {"ca": self.ca, "certificate": self.certificate, "key": self.key}
        settings: dict[str, Any] = {
            f"ssl.{name}.location": str(path) for name, path in files.items() if path
        }
        if not self.mechanism:
            return settings | {"security.protocol": transport}
        settings |= {"security.protocol": f"SASL_{transport}", "sasl.mechanism": self.mechanism}
        if self.mechanism == "OAUTHBEARER":
            return settings | {"oauth_cb": lambda _: tuple(self.token())}
        return settings | {"sasl.username": self.username, "sasl.password": self.password()}
