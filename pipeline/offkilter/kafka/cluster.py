"""How to reach the brokers, and the topics on them."""

import logging
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ClusterMetadata, NewTopic

from offkilter.errors import InputError
from offkilter.kafka.refusals import AccessDeniedError, is_denial, no_answer, refused_connection
from offkilter.kafka.security import Security

READER_GROUP = "offkilter-reader"
DEFAULT_PARTITIONS = 6
TIMEOUT = 15  # One request may take this many seconds.
RETRY_SECONDS = 300  # A client that was working gives up after this many seconds of failure.
ROOMY = {"max_message_bytes": "1048588"}  # Kafka's own default, which a broker may have lowered.

_CONTACT_SECONDS = (0.5, 0.5, 1, 2, 4, 7)  # short tries first, to notice a refusal soon
_client_log = logging.getLogger("librdkafka")


@dataclass(frozen=True)
class Cluster:
    """Makes every client, so that all connect alike."""

    brokers: str
    security: Security = field(default_factory=Security)

    def producer(self, settings: dict[str, Any] | None = None) -> Producer:
        safe = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key goes where Java's producers would send it
        }
        return Producer(self._settings() | safe | (settings or {}))

    def reader(self, group: str = READER_GROUP, settings: dict[str, Any] | None = None) -> Consumer:
        """A consumer that sees only committed records, and never commits."""
        reading = {
            "group.id": group,  # never joined: partitions are assigned by hand
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 100,
        }
        return Consumer(self._settings() | reading | (settings or {}))

    def admin(self) -> AdminClient:
        return AdminClient(self._settings())

    def partitions(self, topic: str) -> int:
        """How many partitions the topic has: 0 if it does not exist."""
        found = self._metadata().topics.get(topic)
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
                raise (AccessDeniedError if is_denial(error.args[0]) else InputError)(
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

    def _metadata(self) -> ClusterMetadata:
        """Of every topic, since to ask for one by name may create it with the wrong settings."""
        errors: list[KafkaError] = []
        listening: dict[str, Any] = {"error_cb": errors.append, "log_level": 0}
        admin = AdminClient(self._settings() | listening)
        for seconds in _CONTACT_SECONDS:
            with suppress(KafkaException):
                return admin.list_topics(timeout=seconds)
            admin.poll(0)
            if refusal := refused_connection(self.brokers, errors):
                raise refusal
        raise no_answer(self.brokers, sum(_CONTACT_SECONDS), errors)

    def _settings(self) -> dict[str, Any]:
        return self.security.librdkafka_settings() | {
            "bootstrap.servers": self.brokers,
            "reconnect.backoff.max.ms": 1000,
            "logger": _client_log,
            "log_level": 3,
        }
