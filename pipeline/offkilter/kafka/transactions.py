"""Kafka transactions for one input partition. These calls block."""

import logging
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException

from offkilter.kafka.cluster import RETRY_SECONDS, TIMEOUT, Cluster
from offkilter.kafka.delivery import Record, produce_all
from offkilter.kafka.refusals import AccessDeniedError, is_denial

log = logging.getLogger(__name__)

_STEP_SECONDS = 1  # librdkafka resumes a call that timed out, so short ones lose nothing
_PAUSE_SECONDS = 0.5
_FENCES = {
    KafkaError._FENCED,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
    KafkaError.INVALID_PRODUCER_ID_MAPPING,  # the id expired while the partition was silent
    KafkaError.INVALID_TXN_STATE,  # the broker ended a transaction that had run too long
}


class OwnershipLostError(Exception):
    """This producer commits nothing more. Only the changelog knows how its last commit ended."""


class Transactor:
    """Creating one fences the partition's former owner, and aborts what it left open."""

    def __init__(
        self, cluster: Cluster, transactional_id: str, is_overdue: Callable[[], bool]
    ) -> None:
        """No call goes on waiting for Kafka once it is `is_overdue`."""
        self._id, self._is_overdue = transactional_id, is_overdue
        self._producer = cluster.producer(
            {
                "transactional.id": transactional_id,
                "linger.ms": 1,
                "retry.backoff.ms": 20,
                "log_level": 0,  # it would call each error that is handled here critical
            }
        )
        self._deadline = time.monotonic() + RETRY_SECONDS
        self._persist(self._producer.init_transactions)

    def commit(self, records: Sequence[Record]) -> None:
        """Deliver all of the records or none. librdkafka fails the commit if any was refused."""
        self._deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                self._producer.begin_transaction()
                produce_all(self._producer, records)
                self._persist(self._producer.commit_transaction)
                return
            except KafkaException as error:
                self._check(error.args[0])
                self._persist(self._producer.abort_transaction)
                log.warning("Kafka refused a transaction; trying again: %s", error.args[0].str())
                time.sleep(_PAUSE_SECONDS)

    def _persist(self, call: Callable[[float], object]) -> None:
        warn_at = time.monotonic() + TIMEOUT
        while True:
            try:
                call(_STEP_SECONDS)
                return
            except KafkaException as error:
                self._check(error.args[0])
                if not error.args[0].retriable():
                    raise
            if time.monotonic() > warn_at:
                log.warning("the transaction %s is still waiting for Kafka", self._id)
                warn_at += TIMEOUT

    def _check(self, error: KafkaError) -> None:
        """Raise if there is no use in trying again."""
        if error.fatal() and error.code() in _FENCES:
            raise OwnershipLostError("this worker was fenced, being replaced or away too long")
        if self._is_overdue():
            raise OwnershipLostError("Kafka did not answer before it was time to leave")
        late = time.monotonic() > self._deadline
        if is_denial(error) and (late or error.fatal()):
            raise AccessDeniedError(f"Kafka denies the transaction {self._id} ({error.str()})")
        if late:
            raise KafkaException(error)
