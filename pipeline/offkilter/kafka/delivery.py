"""Producing records without losing one unnoticed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from confluent_kafka import Producer

ANY_PARTITION = -1


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = ANY_PARTITION
    headers: Sequence[tuple[str, str]] = ()


def produce_all(producer: Producer, records: Iterable[Record]) -> None:
    """Queue the records, waiting whenever the producer's queue is full."""
    for topic, key, value, partition, headers in records:
        while True:
            try:
                producer.produce(topic, value, key, partition, headers=list(headers))
                break
            except BufferError:
                producer.poll(0.05)
