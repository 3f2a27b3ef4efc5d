"""librdkafka's in-process cluster. Fit for a demo: its transactions prove nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from confluent_kafka import Producer

from offkilter.kafka.cluster import TIMEOUT, Cluster


@contextmanager
def embedded_cluster(topics: Sequence[str]) -> Iterator[Cluster]:
    """A broker on loopback with these topics. It lives as long as the client that holds it."""
    holder = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    for topic in topics:
        holder.list_topics(topic, timeout=TIMEOUT)  # it creates a topic when asked about one
    (broker,) = holder.list_topics(timeout=TIMEOUT).brokers.values()
    yield Cluster(f"{broker.host}:{broker.port}")
