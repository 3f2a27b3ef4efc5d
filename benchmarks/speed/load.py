"""Produces encoded readings cheaply, since the producer shares its cores with what is measured."""

import time
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from confluent_kafka import Producer

from offkilter.kafka.cluster import Cluster

TICK_SECONDS = 0.002


def send_at_once(cluster: Cluster, topic: str, parts: Iterable[pl.DataFrame]) -> None:
    producer = _producer(cluster, linger_ms=50)
    for records in parts:
        _send(producer, topic, records)
    producer.flush()


def send_steadily(
    cluster: Cluster,
    topic: str,
    records: pl.DataFrame,
    rate: float,
    pause: Callable[[float], object] = time.sleep,
) -> np.ndarray:
    """Send `rate` records a second. Returns when each was handed over, on the monotonic clock."""
    producer, times = _producer(cluster, linger_ms=5), np.empty(len(records))
    producer.list_topics(topic, timeout=30)
    began, sent = time.monotonic(), 0
    while sent < len(records):
        now = time.monotonic()
        due = min(int((now - began) * rate) + 1, len(records))
        times[sent:due] = now
        _send(producer, topic, records[sent:due])
        sent = due
        pause(TICK_SECONDS)
    producer.flush()
    return times


def _producer(cluster: Cluster, linger_ms: int) -> Producer:
    def fail(error, _):
        raise RuntimeError(f"Kafka refused a reading: {error}")

    quiet = {"on_delivery": fail, "delivery.report.only.error": True}
    return cluster.producer({"linger.ms": linger_ms, **quiet})


def _send(producer: Producer, topic: str, records: pl.DataFrame) -> None:
    for key, value in zip(records["key"].to_list(), records["value"].to_list(), strict=True):
        try:
            producer.produce(topic, value, key)
        except BufferError:
            producer.flush()
            producer.produce(topic, value, key)
