"""The options that say how to reach Kafka, declared once for every command that does."""

from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated

from typer import Option

from offkilter.cli.options import Brokers, Command, splice
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.security import PASSWORD_VARIABLE, Mechanism, Security

_PASSWORD_HELP = f"A file with the password or token. Or set {PASSWORD_VARIABLE}."
_TOKEN_HELP = "Get tokens here, with the user name and password as client id and secret."


def connecting(command: Command) -> Command:
    """Give a command the connection options in place of its `cluster` parameter."""
    return splice(command, "cluster", _cluster, signature(_cluster).parameters.values())


def may_connect(command: Command) -> Command:
    """The same, but optional: in place of a `connect` parameter, which returns the cluster."""
    brokers, *others = signature(_cluster).parameters.values()
    options = brokers.replace(default=""), *others
    return splice(command, "connect", lambda **given: partial(_cluster, **given), options)


def _cluster(
    brokers: Brokers,
    tls: Annotated[bool, Option("--tls", help="Use TLS. Any --tls-* option implies it.")] = False,
    tls_ca: Annotated[Path | None, Option(help="Trust this PEM file, not the system's.")] = None,
    tls_cert: Annotated[Path | None, Option(help="The client's certificate, as PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its unencrypted key, as PEM.")] = None,
    sasl_mechanism: Annotated[
        Mechanism | None, Option(case_sensitive=False, help="How to log in.")
    ] = None,
    sasl_username: Annotated[str | None, Option(help="Whom to log in as.")] = None,
    sasl_password_file: Annotated[Path | None, Option(help=_PASSWORD_HELP)] = None,
    oauth_token_url: Annotated[str | None, Option(metavar="URL", help=_TOKEN_HELP)] = None,
    oauth_scope: Annotated[str | None, Option(help="The scope to ask it for.")] = None,
) -> Cluster:
    security = Security(
        tls=bool(tls or tls_ca or tls_cert or tls_key),
        ca=tls_ca,
        certificate=tls_cert,
        key=tls_key,
        mechanism=sasl_mechanism,
        username=sasl_username,
        password_file=sasl_password_file,
        token_url=oauth_token_url,
        scope=oauth_scope,
    )
    security.check()
    return Cluster(brokers, security)
