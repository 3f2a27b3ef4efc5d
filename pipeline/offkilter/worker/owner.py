"""Owns one input partition from assignment to revocation, and the order of its commits.

1. Fence the former owner.
2. Restore the table from the changelog, read-committed.
3. Commit events, dead letters and table changes in one transaction, again and again.
4. After each, move the group's offset.
5. On leaving, store every changed asset, so that the next owner has nothing to repeat.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from faust.types import TP

from offkilter.engine.engine import Engine
from offkilter.engine.trained import Trained
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import read_to_end
from offkilter.worker.consumer import Cursor, Fetch, FetchConsumer
from offkilter.worker.partition import Partition
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.shelves import shelve
from offkilter.worker.stored import Stored
from offkilter.worker.table import StateTable
from offkilter.worker.transactions import Transactor

log = logging.getLogger(__name__)

QUIET_COMMIT_SECONDS = 1  # between commits that only record progress
LEAVING_SECONDS = 10  # for the last checkpoint


@dataclass(frozen=True)
class Workplace:
    """What all owners in a worker share."""

    trained: Trained
    settings: WorkerSettings
    cluster: Cluster
    consumer: FetchConsumer
    table: StateTable
    input_partitions: int
    room: Callable[[], int]  # for more assets


class Owner:
    _partition: Partition

    def __init__(self, tp: TP, place: Workplace) -> None:
        self._tp, self._place = tp, place
        self.cursor = Cursor(tp, -1)
        self._leave_by: float | None = None
        self._wake, self._outbox_taken = asyncio.Event(), asyncio.Event()

    @property
    def assets_held(self) -> int:
        return self._partition.assets_held if self.cursor in self._place.consumer.cursors else 0

    async def run(self) -> None:
        name = f"{self._place.settings.group}-{self._tp.partition}"
        transactor = await asyncio.to_thread(Transactor, self._place.cluster, name, self._overdue)
        if await self._restore():
            try:
                await self._keep_committing(transactor)
            finally:
                self._place.consumer.cursors.discard(self.cursor)
                self._outbox_taken.set()

    async def process(self, fetch: Fetch) -> None:
        partition = self._partition
        if fetch.start != partition.position:
            raise RuntimeError(
                f"{self._tp}: expected offset {partition.position}, got {fetch.start}"
            )
        partition.process(fetch.records, fetch.end)
        if partition.outbox:
            self._wake.set()
        if partition.outbox.full:
            self._outbox_taken.clear()
            await self._outbox_taken.wait()

    def leave(self, seconds: float = LEAVING_SECONDS) -> None:
        """Take no more fetches. `run` ends after the last commit, or gives it up in time."""
        self._place.consumer.cursors.discard(self.cursor)
        self._leave_by = min(self._leave_by or math.inf, time.monotonic() + seconds)
        self._wake.set()

    def _overdue(self) -> bool:
        return self._leave_by is not None and time.monotonic() >= self._leave_by

    async def _restore(self) -> bool:
        place, number = self._place, self._tp.partition
        topic, group = place.settings.changelog, place.settings.group
        changelog = read_to_end(place.cluster, topic, number, lambda: bool(self._leave_by), group)
        shelf = await asyncio.to_thread(shelve, changelog)
        if self._leave_by:
            return False
        place.table.restore(number, shelf)
        stored = Stored(place.table, number)
        first_offset = 0 if stored.progress() else await place.consumer.first_offset(self._tp)
        if self._leave_by:
            return False
        if first_offset:
            log.warning("partition %d: no state is stored, so its assets start afresh", number)
        self._partition = Partition(
            number,
            place.settings,
            Engine(place.trained, device=place.settings.device),
            stored,
            first_offset=first_offset,
            needs_keys=place.input_partitions > 1,
            room=place.room,
        )
        self.cursor.offset = self._partition.position
        place.consumer.cursors.add(self.cursor)
        log.info("partition %d: scoring from offset %d", number, self.cursor.offset)
        return True

    async def _keep_committing(self, transactor: Transactor) -> None:
        partition, every = self._partition, self._place.settings.checkpoint_seconds
        next_checkpoint, reported = time.monotonic() + every, None
        while True:
            if not partition.checkpointing:
                with suppress(TimeoutError):
                    # Not `wait_for`, which swallows a cancellation that comes with the wake-up.
                    async with asyncio.timeout(min(QUIET_COMMIT_SECONDS, every)):
                        await self._wake.wait()
            self._wake.clear()
            leave_by = self._leave_by
            if leave_by or (time.monotonic() > next_checkpoint and not partition.checkpointing):
                partition.begin_checkpoint()
                next_checkpoint = time.monotonic() + every

            records = partition.prepare_commit() + self._place.table.take_changes(partition.number)
            self._outbox_taken.set()
            if records:
                await asyncio.to_thread(transactor.commit, records)
            published = partition.progress.published
            if published != reported and await self._place.consumer.report_progress(
                self._tp, published
            ):
                reported = published
            if leave_by and (not partition.checkpointing or self._overdue()):
                return
