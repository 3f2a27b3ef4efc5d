"""A topic's latest records, read outside any consumer group."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from offkilter.errors import InputError
from offkilter.kafka.cluster import TIMEOUT, Cluster
from offkilter.kafka.refusals import AccessDeniedError, is_denial

MAX_BYTES = 50_000_000

_HARMLESS = KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED  # no group is used


class Sampled(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


def latest_records(cluster: Cluster, topic: str, most: int) -> list[Sampled]:
    """In the order of their timestamps. Partitions share `most`; reading ends at MAX_BYTES."""
    if not (partitions := cluster.partitions(topic)):
        raise InputError(f"the topic {topic} is missing, or you may not Describe it: give --topic")
    records, size = [], 0
    with closing(cluster.reader()) as reader:
        for record in _read(reader, topic, _latest_offsets(reader, topic, partitions, most)):
            records.append(record)
            if (size := size + len(record.value or b"")) > MAX_BYTES:
                break
    return sorted(records, key=lambda record: (record.timestamp, record.partition, record.offset))


def _latest_offsets(reader: Consumer, topic: str, partitions: int, most: int) -> dict[int, range]:
    held = {
        number: range(*reader.get_watermark_offsets(TopicPartition(topic, number), TIMEOUT))
        for number in range(partitions)
    }
    wanted = {}
    for place, number in enumerate(sorted(held, key=lambda number: len(held[number]))):
        if share := min(len(held[number]), most // (partitions - place)):
            wanted[number] = held[number][-share:]
            most -= share  # what a short partition leaves goes to the longer ones
    return wanted


def _read(reader: Consumer, topic: str, wanted: dict[int, range]) -> Iterator[Sampled]:
    reader.assign([TopicPartition(topic, number, span[0]) for number, span in wanted.items()])
    deadline = time.monotonic() + TIMEOUT
    while wanted:
        message: Any = reader.poll(0.1)
        if message is None:
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            continue
        number, offset, error = message.partition(), message.offset(), message.error()
        if error and error.code() not in _HARMLESS:
            if is_denial(error):
                raise AccessDeniedError(f"Kafka denies reading {topic}: grant Read on that topic")
            raise KafkaException(error)
        if number not in wanted or (error and error.code() != KafkaError._PARTITION_EOF):
            continue
        deadline = time.monotonic() + TIMEOUT
        if error or offset not in wanted[number]:
            del wanted[number]
        else:
            stamp, headers = message.timestamp()[1], message.headers() or ()
            yield Sampled(number, offset, stamp, message.key(), message.value(), headers)
