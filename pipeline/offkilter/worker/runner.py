"""Runs one partition's commit protocol against Kafka, on a thread of its own."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import Any, TypeVar

from faust.types import TP

from offkilter.kafka.cluster import Cluster
from offkilter.kafka.delivery import Record
from offkilter.kafka.follow import read_to_end
from offkilter.kafka.transactions import OwnershipLostError, Transactor
from offkilter.runtime import metrics
from offkilter.runtime.commit import Committer, Offsets
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.task import PartitionTask
from offkilter.worker.consumer import FetchConsumer
from offkilter.worker.fetches import Cursor

log = logging.getLogger(__name__)

LEAVING_SECONDS = 10  # The last checkpoint may take this long.
_QUIET_COMMIT_SECONDS = 1  # Commits that only record progress are this far apart.

Result = TypeVar("Result")


class _RevokedError(Exception):
    """The partition was revoked before it had been restored."""


class PartitionRunner:
    """Owns a partition's thread, producer and cursor. It is the `Broker` of its `Committer`."""

    task: PartitionTask  # It exists once `restored` is set.

    def __init__(
        self, tp: TP, context: WorkerContext, cluster: Cluster, consumer: FetchConsumer
    ) -> None:
        self.tp, self.cursor, self.restored = tp, Cursor(tp, -1), asyncio.Event()
        self._context, self._cluster, self._consumer = context, cluster, consumer
        self._loop, self._wake = asyncio.get_running_loop(), threading.Event()
        self._leave_by = math.inf

    @property
    def is_scoring(self) -> bool:
        return self.cursor in self._consumer.cursors

    async def run(self) -> None:
        """Return after the last commit, which follows a call of `leave`."""
        try:
            await asyncio.to_thread(self._keep_committing)
        finally:
            self.leave(seconds=0)

    def leave(self, seconds: float = LEAVING_SECONDS) -> None:
        """Take no more fetches, and give up committing after this many seconds."""
        self._consumer.cursors.discard(self.cursor)
        self._leave_by = min(self._leave_by, time.monotonic() + seconds)
        self._wake.set()

    async def commit_outbox(self) -> None:
        """Have the outbox committed now. If it is full, wait until it has been taken."""
        if self.task.outbox:
            self._wake.set()
        while self.task.outbox.is_full and self.is_scoring:
            await asyncio.sleep(0.002)

    def fence(self) -> None:
        name = f"{self._context.settings.group}-{self.tp.partition}"
        self._transactor = Transactor(self._cluster, name, self._is_overdue)

    def read_changelog(self) -> Iterator[tuple[bytes | None, bytes | None]]:
        settings, number = self._context.settings, self.tp.partition
        for message in read_to_end(
            self._cluster, settings.changelog, number, self._is_leaving, settings.group
        ):
            yield message.key(), message.value()
        if self._is_leaving():
            raise _RevokedError

    def group_offset(self) -> int:
        return self._ask_consumer(self._consumer.first_offset(self.tp))

    def transact(self, records: Sequence[Record]) -> None:
        self._transactor.commit(records)

    def report_offsets(self, offsets: Offsets) -> bool:
        return self._ask_consumer(self._consumer.report_offsets(offsets))

    def _keep_committing(self) -> None:
        began, committer = time.monotonic(), Committer(self.tp.partition, self._context, self)
        pause = min(_QUIET_COMMIT_SECONDS, self._context.settings.checkpoint_seconds)
        with closing(committer), suppress(_RevokedError):
            self.task = committer.open()
            metrics.RECOVERY.observe(time.monotonic() - began)
            self._loop.call_soon_threadsafe(self._start_fetching)
            while True:
                self._wake.wait(0 if self.task.checkpointer.is_running else pause)
                self._wake.clear()
                if self._is_leaving():
                    break
                committer.commit()
            if not self._is_overdue():
                committer.leave(self._is_overdue)

    def _start_fetching(self) -> None:
        if not self._is_leaving():
            self.cursor.offset = self.task.position
            self._consumer.cursors.add(self.cursor)
            self.restored.set()
            log.info("partition %d: scoring from offset %d", self.tp.partition, self.cursor.offset)

    def _ask_consumer(self, question: Coroutine[Any, Any, Result]) -> Result:
        answer = self._consumer.submit(question)
        while not wait([answer], timeout=0.5).done:
            if self._is_overdue():
                answer.cancel()
                raise OwnershipLostError("Kafka did not answer before it was time to leave")
        return answer.result()

    def _is_leaving(self) -> bool:
        return self._leave_by < math.inf

    def _is_overdue(self) -> bool:
        return time.monotonic() >= self._leave_by
