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
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from faust.types import TP

from offkilter.data.samples import Consumed, Decoder
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.follow import read_to_end
from offkilter.worker import metrics
from offkilter.worker.batches import unpack
from offkilter.worker.bundles import unbundle
from offkilter.worker.consumer import Cursor, Fetch, FetchConsumer
from offkilter.worker.models import Models
from offkilter.worker.partition import Partition
from offkilter.worker.retry import when_available
from offkilter.worker.router import Router
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.shelves import keys_on, shelve
from offkilter.worker.stored import Stored
from offkilter.worker.table import StateTable
from offkilter.worker.transactions import Transactor

log = logging.getLogger(__name__)

QUIET_COMMIT_SECONDS = 1  # between commits that only record progress
LEAVING_SECONDS = 10  # for the last checkpoint
_REPORT_SECONDS = 0.25  # between moves of the group's offset, each of which an event would wait for
_UNPACKED_BYTES = 12_000_000  # Kafka bounds a fetch only by its compressed size


@dataclass(frozen=True)
class Workplace:
    """What all owners in a worker share."""

    models: Models
    decode: Decoder
    settings: WorkerSettings
    cluster: Cluster
    consumer: FetchConsumer
    table: StateTable
    partitions: dict[str, int]  # the size of each topic that is read
    room: Callable[[], int]  # for more assets
    now: Callable[[], float]  # the horizon's


class Owner:
    partition: Partition

    def __init__(self, tp: TP, place: Workplace) -> None:
        self._tp, self._place = tp, place
        self.cursor = Cursor(tp, -1)
        self._router: Router | None = None
        self._routing: asyncio.Task[None] | None = None
        self._leave_by: float | None = None
        self._horizon: tuple[int, float] | None = None  # the partition's end at some time
        self._wake, self._outbox_taken = asyncio.Event(), asyncio.Event()

    @property
    def scoring(self) -> bool:
        return self.cursor in self._place.consumer.cursors

    async def run(self) -> None:
        began, name = time.monotonic(), f"{self._place.settings.group}-{self._tp.partition}"
        transactor = await asyncio.to_thread(Transactor, self._place.cluster, name, self._overdue)
        if not await self._restore():
            return
        metrics.RECOVERY.observe(time.monotonic() - began)
        if self._router:
            self._routing = asyncio.create_task(self._router.run(self._hand_over))
        try:
            await self._keep_committing(transactor)
        finally:
            self.leave(0)
            self._outbox_taken.set()

    async def process(self, fetch: Fetch) -> None:
        partition = self.partition
        if fetch.start != partition.position:
            raise RuntimeError(
                f"{self._tp}: expected offset {partition.position}, got {fetch.start}"
            )

        for records, end in unpack(fetch.batches, fetch.start, fetch.end, _UNPACKED_BYTES):
            await when_available(partial(self._score, records, end))
            await self._hand_over()
            await asyncio.sleep(0)  # for its events to be committed, and the probes answered
            if not self.scoring:
                return

    def _score(self, records: Sequence[Consumed], end: int) -> None:
        if not self.scoring:  # it may have left during an outage
            return
        self.partition.process(records, end)
        if records:
            metrics.LATENCY.observe(max(time.time() - records[0].timestamp / 1000, 0))
        self._check_horizon()

    def expect(self, end: int, then: float) -> None:
        """All that was produced by `then` lies before this offset."""
        if self.scoring:
            metrics.LAG.labels(*self._tp).set(max(end - self.partition.position, 0))
            self._horizon = self._horizon or (end, then)
            self._check_horizon()

    def leave(self, seconds: float = LEAVING_SECONDS) -> None:
        """Take no more fetches. `run` ends after the last commit, or gives it up in time."""
        self._place.consumer.cursors.discard(self.cursor)
        self._leave_by = min(self._leave_by or math.inf, time.monotonic() + seconds)
        if self._routing and not self._routing.cancelling():
            self._routing.cancel()
        self._wake.set()

    def _overdue(self) -> bool:
        return self._leave_by is not None and time.monotonic() >= self._leave_by

    def _check_horizon(self) -> None:
        if self._horizon and self.partition.position >= self._horizon[0] and self.scoring:
            (_, then), self._horizon = self._horizon, None
            self.partition.heard_all_by(then)
            if self.partition.outbox:
                self._wake.set()

    async def _hand_over(self) -> None:
        """Have the outbox committed, and wait for that if it is full."""
        if self.partition.outbox:
            self._wake.set()
        if self.partition.outbox.full and self.scoring:
            self._outbox_taken.clear()
            await self._outbox_taken.wait()

    async def _restore(self) -> bool:
        place, number, settings = self._place, self._tp.partition, self._place.settings
        changelog = read_to_end(
            place.cluster, settings.changelog, number, lambda: bool(self._leave_by), settings.group
        )
        shelf = await asyncio.to_thread(shelve, changelog)
        if self._leave_by:
            return False
        place.table.restore(number, shelf)
        stored = Stored(place.table, number, lambda: keys_on(shelf))
        first_offset = 0 if stored.progress() else await place.consumer.first_offset(self._tp)
        if self._leave_by:
            return False
        if first_offset:
            log.warning("partition %d: no state is stored, so its assets start afresh", number)
        spread = place.partitions[settings.scored] > 1
        self.partition = Partition(
            number,
            settings,
            place.models,
            stored,
            decode=unbundle if settings.rekeys else place.decode,
            first_offset=first_offset,
            check_keys=spread and not settings.rekeys and settings.rekey is None,
            room=place.room,
            now=place.now,
        )
        if settings.rekeys and number == 0:
            outbox = self.partition.outbox
            self._router = Router(
                settings, place.consumer, place.decode, stored, outbox, place.partitions
            )
        self.cursor.offset = self.partition.position
        place.consumer.cursors.add(self.cursor)
        log.info("partition %d: scoring from offset %d", number, self.cursor.offset)
        return True

    async def _keep_committing(self, transactor: Transactor) -> None:
        partition, every = self.partition, self._place.settings.checkpoint_seconds
        next_checkpoint, next_report, reported = time.monotonic() + every, 0.0, None
        while True:
            if not partition.checkpointing:
                with suppress(TimeoutError):
                    # Not `wait_for`, which swallows a cancellation that comes with the wake-up.
                    async with asyncio.timeout(min(QUIET_COMMIT_SECONDS, every)):
                        await self._wake.wait()
            self._wake.clear()
            leave_by = self._leave_by
            if self._routing and self._routing.done() and not leave_by:
                self._routing.result()
            if leave_by or (time.monotonic() > next_checkpoint and not partition.checkpointing):
                partition.begin_checkpoint()
                next_checkpoint = time.monotonic() + every

            records = partition.prepare_commit() + self._place.table.take_changes(partition.number)
            offsets = self._offsets()
            self._outbox_taken.set()
            if records:
                await asyncio.to_thread(transactor.commit, records)
            if offsets != reported and (leave_by or time.monotonic() > next_report):
                next_report = time.monotonic() + _REPORT_SECONDS
                if await self._place.consumer.report_progress(offsets):
                    reported = offsets
            if leave_by and (not partition.checkpointing or self._overdue()):
                return

    def _offsets(self) -> dict[TP, int]:
        """For the group. One short while rows wait, so that no lag means that all is scored."""
        done = self.partition.progress.published - self.partition.has_waiting_rows
        return {self._tp: max(done, 0)} | (self._router.offsets if self._router else {})
