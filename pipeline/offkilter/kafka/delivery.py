"""Producing records without losing one unnoticed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError, Message, Producer

from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster

ANY_PARTITION = -1
DELIVERY_TIMEOUT_MS = 60_000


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


def deliver(cluster: Cluster, records: Iterable[Record]) -> dict[int, int]:
    """Produce a few records of one topic, and wait. Returns the last offset in each partition."""
    reports: list[tuple[KafkaError | None, Message]] = []
    producer = cluster.producer(
        {
            "on_delivery": lambda *report: reports.append(report),
            "delivery.timeout.ms": DELIVERY_TIMEOUT_MS,
        }
    )
    produce_all(producer, records)
    producer.flush()
    for error, message in reports:
        if error:
            raise InputError(f"Kafka refused a record for {message.topic()}: {error.str()}")
    return {message.partition() or 0: message.offset() or 0 for _, message in reports}
