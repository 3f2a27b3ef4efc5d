"""Reads a topic's committed records, outside any consumer group."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from offkilter.kafka.cluster import READER_GROUP, RETRY_SECONDS, Cluster
from offkilter.kafka.refusals import AccessDeniedError, is_denial

_ASKING_SECONDS = 5
# A worker reads many partitions at once, and by default each would queue 64 MB.
_SMALL_QUEUE = {"queued.max.messages.kbytes": 4096, "fetch.queue.backoff.ms": 5}

Starts = dict[int, int]  # The first offset to read, by partition.


def follow(
    cluster: Cluster,
    topic: str,
    stopped: Callable[[], bool] = lambda: False,
    starts: Starts | None = None,
) -> Iterator[Message]:
    """Yield every record from the beginning or from `starts`, and new ones as they come."""
    return (message for message in catch_up(cluster, topic, stopped, starts) if message is not None)


def read_committed(cluster: Cluster, topic: str, starts: Starts) -> Iterator[Message]:
    """Yield the records that are committed now, without waiting for open transactions."""
    if starts:
        yield from iter(catch_up(cluster, topic, starts=starts).__next__, None)


def catch_up(
    cluster: Cluster,
    topic: str,
    stopped: Callable[[], bool] = lambda: False,
    starts: Starts | None = None,
) -> Iterator[Message | None]:
    """Do as `follow` does, and yield a None once every partition has been read to its end."""
    starts = starts or dict.fromkeys(range(cluster.partitions(topic)), 0)
    behind = set(starts)
    for message in _read(cluster, topic, starts, stopped, READER_GROUP):
        if not message.error():
            yield message
        elif behind:
            behind.discard(message.partition())
            if not behind:
                yield None


def read_to_end(
    cluster: Cluster,
    topic: str,
    partition: int,
    stopped: Callable[[], bool] = lambda: False,
    group: str = READER_GROUP,
) -> Iterator[Message]:
    """Every record that one partition holds now, waiting for any open transaction to end."""
    end = _end_offset(cluster, topic, partition, stopped)
    for message in _read(cluster, topic, {partition: 0}, stopped, group):
        if not message.error():
            yield message
        elif (message.offset() or 0) >= end:
            return


def _end_offset(cluster: Cluster, topic: str, partition: int, stopped: Callable[[], bool]) -> int:
    """Past any open transaction. A partition has no answer while its leader changes."""
    deadline = time.monotonic() + RETRY_SECONDS
    while not stopped():
        admin = cluster.admin()  # an old one would go on asking a dead leader, and answer -1
        (answer,) = admin.list_offsets(
            {TopicPartition(topic, partition): OffsetSpec.latest()},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=_ASKING_SECONDS,
        ).values()
        try:
            if (end := int(answer.result().offset)) >= 0:
                return end
        except KafkaException as error:
            if is_denial(error.args[0]) or time.monotonic() > deadline:
                raise _unreadable(topic, error.args[0]) from error
        time.sleep(0.2)
    return 0


def _unreadable(topic: str, error: KafkaError) -> Exception:
    if is_denial(error):
        return AccessDeniedError(f"Kafka denies reading {topic}: grant Read on that topic")
    return KafkaException(error)


def _read(
    cluster: Cluster, topic: str, starts: Starts, stopped: Callable[[], bool], group: str
) -> Iterator[Message]:
    """Records, and a marker each time that a partition's end is reached."""
    with closing(cluster.reader(group, _SMALL_QUEUE)) as reader:
        with suppress(KafkaException):  # with no leader known yet, `assign` waits half a second
            reader.list_topics(topic, timeout=1)
        reader.assign(
            [TopicPartition(topic, n, at or OFFSET_BEGINNING) for n, at in starts.items()]
        )
        while not stopped():
            if (message := reader.poll(0.1)) is None:
                continue
            error = message.error()
            if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                continue  # librdkafka looks the group up, though it is never used
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise _unreadable(topic, error)
            yield message
