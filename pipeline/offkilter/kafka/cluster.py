"""How to reach the brokers, and the topics on them."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from offkilter.errors import InputError

READINGS_TOPIC = "sensor-readings"
EVENTS_TOPIC = "anomaly-events"
DEFAULT_PARTITIONS = 6
TIMEOUT = 15  # seconds that one request may take

_client_log = logging.getLogger("librdkafka")


@dataclass(frozen=True)
class Cluster:
    """Makes every client, so that all connect alike."""

    brokers: str

    def producer(self, settings: dict[str, Any] | None = None) -> Producer:
        safe = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key goes where Java's producers would send it
        }
        return Producer(self._settings() | safe | (settings or {}))

    def reader(self, group: str = "offkilter-reader") -> Consumer:
        """A consumer that sees only committed records, and never commits."""
        reading = {
            "group.id": group,  # never joined: partitions are assigned by hand
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 100,
        }
        return Consumer(self._settings() | reading)

    def admin(self) -> AdminClient:
        return AdminClient(self._settings())

    def partitions(self, topic: str) -> int:
        """How many partitions the topic has: 0 if it does not exist."""
        try:
            found = self.admin().list_topics(timeout=TIMEOUT).topics.get(topic)
        except KafkaException as error:
            raise InputError(
                f"no Kafka broker answered at {self.brokers} within {TIMEOUT} s: check --brokers"
            ) from error
        return len(found.partitions) if found else 0

    def ensure_topic(self, topic: str, partitions: int = DEFAULT_PARTITIONS, **config: str) -> int:
        """Create the topic, with the broker's replication, if it is missing. Returns its size."""
        if existing := self.partitions(topic):
            return existing
        admin = self.admin()
        config = {name.replace("_", "."): value for name, value in config.items()}
        wanted = NewTopic(topic, partitions, config=config)
        try:
            admin.create_topics([wanted], request_timeout=TIMEOUT)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise InputError(
                    f"cannot create the topic {topic} ({error.args[0].str()}): create it with "
                    f"{partitions} partitions" + "".join(f", {k}={v}" for k, v in config.items())
                ) from error
        deadline = time.monotonic() + TIMEOUT
        while not (created := self.partitions(topic)) and time.monotonic() < deadline:
            time.sleep(0.1)  # brokers learn of a new topic a moment after the controller
        return created or partitions

    def lag(self, group: str, topic: str) -> int:
        """How many of the topic's offsets lie past the group's committed ones."""
        partitions = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        with closing(self.reader(group)) as reader:
            return sum(
                reader.get_watermark_offsets(partition, TIMEOUT)[1] - max(partition.offset, 0)
                for partition in reader.committed(partitions, TIMEOUT)
            )

    def _settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.brokers, "logger": _client_log, "log_level": 3}
