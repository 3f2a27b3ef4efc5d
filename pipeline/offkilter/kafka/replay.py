"""Produces history as readings."""

import time
from collections.abc import Callable

import numpy as np
from confluent_kafka import KafkaError, Message

from offkilter.data.columns import Readings
from offkilter.errors import InputError
from offkilter.formats.readings import encode_readings
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import DELIVERY_TIMEOUT_MS, Record, produce_all

_ROWS_AT_ONCE = 10_000


def replay_readings(
    cluster: Cluster,
    topic: str,
    readings: Readings,
    speed: float = 0,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> None:
    """Produce the readings in time order, at `speed` times their own pace, or at once if 0."""
    failures: list[KafkaError] = []

    def on_delivery(error: KafkaError | None, _: Message) -> None:
        if error:
            failures.append(error)

    cluster.ensure_topic(topic)
    producer = cluster.producer(
        {
            "on_delivery": on_delivery,
            "delivery.report.only.error": True,
            "delivery.timeout.ms": DELIVERY_TIMEOUT_MS,
        }
    )
    order = np.argsort(readings.time, kind="stable")
    due = (readings.time[order] - readings.time.min()) / 1e6 / (speed or np.inf)
    began, sent = time.monotonic(), 0
    while sent < len(order) and not failures:
        time.sleep(max(0, began + due[sent] - time.monotonic()))
        ready = int(np.searchsorted(due, time.monotonic() - began, side="right"))
        rows = order[sent : min(ready, sent + _ROWS_AT_ONCE)]
        pairs = encode_readings(readings.take(rows))
        produce_all(producer, (Record(topic, key, value) for key, value in pairs))
        producer.poll(0)
        sent += len(rows)
        on_rows(len(rows))
    producer.flush()
    if failures:
        raise InputError(f"Kafka refused {len(failures)} reading(s): {failures[0].str()}")
