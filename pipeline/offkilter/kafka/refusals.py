"""What Kafka's errors mean for the user."""

from collections.abc import Sequence

from confluent_kafka import KafkaError

from offkilter.errors import InputError

_DENIALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class AccessDeniedError(InputError):
    """The user lacks an ACL."""


def is_denial(error: KafkaError) -> bool:
    return error.code() in _DENIALS


def refused_connection(brokers: str, errors: Sequence[KafkaError]) -> InputError | None:
    """The first of a client's errors that no waiting will mend."""
    for error in errors:
        cause = " ".join(error.str().split())
        if error.code() == KafkaError._AUTHENTICATION:
            return InputError(
                f"Kafka at {brokers} refused the login: check --sasl-mechanism, --sasl-username "
                f"and the password ({cause})"
            )
        if error.code() == KafkaError._SSL:
            return InputError(
                f"TLS with Kafka at {brokers} failed: check --tls-ca, --tls-cert and the name "
                f"in --brokers ({cause})"
            )
    return None


def no_answer(brokers: str, seconds: float, errors: Sequence[KafkaError]) -> InputError:
    causes = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    return InputError(
        f"no Kafka broker answered at {brokers} within {seconds:g} s: check --brokers, and "
        "whether they need --tls or --sasl-mechanism" + (f" ({causes[-1]})" if causes else "")
    )
