"""Reads a topic's committed records, outside any consumer group."""

from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import (
    OFFSET_BEGINNING,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from offkilter.kafka.cluster import TIMEOUT, Cluster


def follow(
    cluster: Cluster, topic: str, stopped: Callable[[], bool] = lambda: False
) -> Iterator[Message]:
    """Every record from the beginning, and new ones as they come."""
    partitions = range(cluster.partitions(topic))
    return (m for m in _read(cluster, topic, partitions, stopped) if not m.error())


def read_to_end(
    cluster: Cluster, topic: str, partition: int, stopped: Callable[[], bool] = lambda: False
) -> Iterator[Message]:
    """Every record that one partition holds now, waiting for any open transaction to end."""
    admin = cluster.admin()
    (answer,) = admin.list_offsets(
        {TopicPartition(topic, partition): OffsetSpec.latest()},
        isolation_level=IsolationLevel.READ_UNCOMMITTED,
        request_timeout=4 * TIMEOUT,
    ).values()
    end = answer.result().offset
    for message in _read(cluster, topic, range(partition, partition + 1), stopped):
        if not message.error():
            yield message
        elif (message.offset() or 0) >= end:
            return


def _read(
    cluster: Cluster, topic: str, partitions: range, stopped: Callable[[], bool]
) -> Iterator[Message]:
    """Records, and a marker each time that a partition's end is reached."""
    with closing(cluster.reader()) as reader:
        reader.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
        while not stopped():
            if (message := reader.poll(0.1)) is None:
                continue
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            yield message
