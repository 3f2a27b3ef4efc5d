"""The commit protocol: the order in which one partition's work becomes durable.

How it works
------------
Each input partition has one owner at a time, with a transactional producer whose id is made from
the group and the partition. The steps are numbered as in docs/delivery.md.

1. Fence the former owner. That aborts what it left open, and stops it from committing again.
2. Restore the table from the changelog, read-committed, up to its end.
3. Commit the outbox in one transaction with the state of the assets that it tells of, and with
   the offset up to which everything is published. So no restart raises an event again or loses it.
4. Every `--checkpoint-seconds`, store the other changed assets too, a few in each transaction.
   When the last is stored, move up the offset from which a new owner must replay.
5. After a transaction, report the offset to the consumer group. That is only for lag monitors,
   since the changelog says where to resume.
6. On leaving, store every changed asset, so that the next owner has nothing to replay.
"""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from offkilter.kafka.delivery import Record
from offkilter.protocol.changelog import StateCodec
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.task import PartitionTask

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.25  # Offsets are reported this seldom, since an event would wait behind each.

Offsets = dict[tuple[str, int], int]  # By topic and partition.


class Broker(Protocol):
    """What the protocol needs from Kafka for one partition. Every call blocks."""

    def fence(self) -> None: ...
    def read_changelog(self) -> Iterable[tuple[bytes | None, bytes | None]]: ...
    def group_offset(self) -> int: ...
    def transact(self, records: Sequence[Record]) -> None: ...
    def report_offsets(self, offsets: Offsets) -> bool: ...


class Committer:
    """Owns one partition's task from assignment to revocation. Only one thread calls it."""

    task: PartitionTask

    def __init__(
        self,
        partition: int,
        context: WorkerContext,
        broker: Broker,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._partition, self._context = partition, context
        self._broker, self._clock = broker, clock
        self._next_checkpoint = self._next_report = 0.0
        self._reported: Offsets = {}

    def open(self) -> PartitionTask:
        partition, context = self._partition, self._context
        self._broker.fence()  # Step 1.
        context.store.restore(partition, self._broker.read_changelog())  # Step 2.
        has_state = StateCodec(context.store, partition).progress() is not None
        if first_offset := 0 if has_state else self._broker.group_offset():
            log.warning("partition %d: no state is stored, so its assets start afresh", partition)
        with context.exclusive():
            self.task = PartitionTask(partition, context, first_offset)
        self._next_checkpoint = self._clock() + context.settings.checkpoint_seconds
        return self.task

    def commit(self) -> None:
        task, context = self.task, self._context
        with context.exclusive():
            if self._clock() > self._next_checkpoint and not task.checkpointer.is_running:
                task.begin_checkpoint()  # Step 4.
                self._next_checkpoint = self._clock() + context.settings.checkpoint_seconds
            task.checkpointer.store_next(task.position)
            task.store_progress()
            records = task.outbox.take() + context.store.take_changes(self._partition)
            offsets = self._group_offsets()
        if records:
            self._broker.transact(records)  # Step 3.
        if offsets != self._reported and (
            self._clock() >= self._next_report or not task.is_accepting
        ):
            self._next_report = self._clock() + _REPORT_SECONDS
            if self._broker.report_offsets(offsets):  # Step 5.
                self._reported = offsets

    def leave(self, is_overdue: Callable[[], bool]) -> None:
        """Step 6. If time runs out first, the next owner replays from an earlier checkpoint."""
        with self._context.exclusive():
            self.task.is_accepting = False
            self.task.begin_checkpoint()
        self.commit()
        while self.task.checkpointer.is_running and not is_overdue():
            self.commit()

    def close(self) -> None:
        """Drop all that the partition holds, whether or not it was committed."""
        with self._context.exclusive():
            if task := getattr(self, "task", None):
                task.is_accepting = False
                task.assets.release(list(task.assets.cached))
            self._context.store.close(self._partition)

    def _group_offsets(self) -> Offsets:
        """While rows wait for late values we report one less, so zero lag means all is scored."""
        task, context = self.task, self._context
        is_waiting = any(scorer.has_waiting_rows(self._partition) for scorer in context.scorers)
        done = max(task.progress.published - is_waiting, 0)
        return task.source_offsets | {(context.settings.scored, self._partition): done}
