"""What aiokafka's errors mean: try again, skip ahead, or stop with the mend."""

import logging

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from offkilter.errors import InputError
from offkilter.kafka.refusals import AccessDeniedError

log = logging.getLogger(__name__)


async def skip_removed(client: AIOKafkaConsumer, tp: TopicPartition, wanted: int) -> int:
    """Return where to go on from, when the wanted offset is out of range."""
    earliest: int = (await client.beginning_offsets([tp]))[tp]
    if earliest <= wanted:
        raise InputError(
            f"{tp.topic} partition {tp.partition} ends before the stored offset {wanted}: "
            "if the topic was made anew, use another --group"
        )
    log.error(
        "%s partition %d: retention removed %d record(s) from offset %d that were still needed",
        tp.topic,
        tp.partition,
        earliest - wanted,
        wanted,
    )
    return earliest


def is_retriable(error: Exception) -> bool:
    """A coordinator that has just moved gives errors that aiokafka has no class for."""
    return type(error) is errors.KafkaError or getattr(error, "retriable", False)


def explained(error: Exception) -> Exception:
    match error:
        case errors.GroupAuthorizationFailedError():
            return AccessDeniedError("Kafka denies joining the group")
        case errors.TopicAuthorizationFailedError():
            return AccessDeniedError("Kafka denies reading the input")
        case errors.InvalidSessionTimeoutError():
            return InputError(
                "the broker refuses this --session-seconds: see its group.min.session.timeout.ms"
            )
        case errors.InconsistentGroupProtocolError():
            return InputError("another application is in the group: use another --group")
    return error
