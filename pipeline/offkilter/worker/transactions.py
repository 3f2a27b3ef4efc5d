"""Kafka transactions for one input partition. These calls block."""

import logging
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaException

from offkilter.kafka.cluster import TIMEOUT, Cluster
from offkilter.kafka.delivery import Record, produce_all

log = logging.getLogger(__name__)

PATIENCE = 120  # seconds of failure after which the worker gives up


class Transactor:
    """Creating one fences the partition's former owner, and aborts what it left open."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._producer = cluster.producer(
            {"transactional.id": transactional_id, "linger.ms": 1, "retry.backoff.ms": 20}
        )
        _persist(self._producer.init_transactions, time.monotonic() + PATIENCE)

    def commit(self, records: Sequence[Record]) -> None:
        """Deliver all of the records or none. librdkafka fails the commit if any was refused."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._producer.begin_transaction()
                produce_all(self._producer, records)
                _persist(self._producer.commit_transaction, deadline)
                return
            except KafkaException as error:
                if not error.args[0].txn_requires_abort() or time.monotonic() > deadline:
                    raise
                log.warning("Kafka refused a transaction; trying again: %s", error.args[0].str())
                _persist(self._producer.abort_transaction, deadline)
                time.sleep(1)


def _persist(call: Callable[[float], object], deadline: float) -> None:
    while True:
        try:
            call(TIMEOUT)
            return
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
