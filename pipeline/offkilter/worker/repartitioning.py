"""Reads every input partition in step, for `runtime.repartition`.

One worker does this for the whole group. Several working side by side, or one partition read ahead
of another, would deliver an asset's readings further out of order than any grace period.
"""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition, errors
from faust.types import TP

from offkilter.data.samples import Consumed
from offkilter.errors import InputError
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.repartition import repartition
from offkilter.worker.consumer import FetchConsumer
from offkilter.worker.errors import explained, is_retriable, skip_removed
from offkilter.worker.fetches import Cursor, Fetch, Slice, size_of, unpack
from offkilter.worker.runner import PartitionRunner
from offkilter.worker.scoring import ScoringThread

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2  # What was produced at one moment shows in every partition within this.
_BUFFER_BYTES = 32_000_000
_timestamp = attrgetter("timestamp")


class Repartitioner:
    """Owns a buffer of each input partition. Its work is committed with that of partition 0."""

    def __init__(
        self,
        context: WorkerContext,
        consumer: FetchConsumer,
        scoring: ScoringThread,
        runner: PartitionRunner,
    ) -> None:
        self._context, self._consumer = context, consumer
        self._scoring, self._runner = scoring, runner
        self._buffers: dict[TopicPartition, list[Consumed]] = {}  # Read, and not yet forwarded.
        self._positions: dict[TopicPartition, int] = {}  # The offset of the next record to read.
        self._fetched: dict[TopicPartition, Iterator[list[Slice]]] = {}  # Not yet unpacked.

    async def run(self) -> None:
        await self._runner.restored.wait()
        client = self._consumer.new_client()
        try:
            await client.start()
            await self._assign(client)
            while self._runner.is_scoring:
                self._check_sizes(client)
                settled = max(map(_newest, self._buffers.values()), default=0)
                before = dict(self._positions)
                if behind := await self._read(client):
                    await self._forward(min(self._last_timestamp(tp) for tp in behind))
                else:
                    await self._forward(None if self._positions == before else settled)
                await self._runner.commit_outbox()
                await asyncio.sleep(0 if behind else _ROUND_SECONDS)
        except errors.KafkaError as error:
            raise explained(error) from error
        finally:
            await client.stop()

    async def _assign(self, client: Any) -> None:
        consumer, stored = self._consumer, self._runner.task.source_offsets
        for source in self._context.inputs:
            start = stored.get(source)
            if start is None:
                start = await consumer.ask(consumer.first_offset(source))
            tp = TopicPartition(*source)
            self._buffers[tp], self._positions[tp], self._fetched[tp] = [], start, iter(())
        client.assign(list(self._buffers))
        for tp, position in self._positions.items():
            client.seek(tp, position)

    def _check_sizes(self, client: Any) -> None:
        """The client learns of new partitions within a few minutes."""
        for topic in self._context.settings.inputs:
            for number in client.partitions_for_topic(topic) or ():
                if TopicPartition(topic, number) not in self._buffers:
                    raise InputError(
                        f"{topic} has new partitions: restart the workers to read them"
                    )

    async def _read(self, client: Any) -> list[TopicPartition]:
        """Fill the buffers. Returns the partitions that have more to give."""
        while True:
            try:
                ends = await client.end_offsets(list(self._buffers))
                for tp, end in ends.items():
                    await self._fill(client, tp, end)
                return [tp for tp, end in ends.items() if self._positions[tp] < end]
            except (errors.KafkaError, TimeoutError) as error:
                if not (
                    is_retriable(error)
                    or isinstance(error, TimeoutError | errors.KafkaTimeoutError)
                ):
                    raise
                log.warning("reading from Kafka failed; trying again: %r", error)
                await asyncio.sleep(1)

    async def _fill(self, client: Any, tp: TopicPartition, end: int) -> None:
        buffer = self._buffers[tp]
        room = _BUFFER_BYTES // len(self._buffers) - size_of(buffer)
        while room > 0 and self._positions[tp] != end:
            if not (found := await self._scoring.run(next, self._fetched[tp], None)):
                if await self._fetch(client, tp):
                    continue
                return
            [(_, records, self._positions[tp])] = found
            buffer += records
            room -= size_of(records)
            if self._positions[tp] > end:
                return

    async def _fetch(self, client: Any, tp: TopicPartition) -> bool:
        """Return whether the partition has got any further."""
        start, batches = self._positions[tp], []
        try:
            batches = (await client.getmany(tp, timeout_ms=200)).get(tp, [])
        except errors.OffsetOutOfRangeError:
            client.seek(tp, await skip_removed(client, tp, start))
        end: int = await client.position(tp)
        fetch = Fetch(Cursor(TP(*tp), end), start, end, batches)
        self._fetched[tp] = unpack([fetch], _BUFFER_BYTES // len(self._buffers))
        return end != start

    def _last_timestamp(self, tp: TopicPartition) -> int:
        return self._buffers[tp][-1].timestamp if self._buffers[tp] else -2

    async def _forward(self, limit: int | None) -> None:
        """Forward what was produced before the Kafka timestamp `limit`, or everything."""
        counts = {tp: _count_before(buffer, limit) for tp, buffer in self._buffers.items()}
        if limit is not None and not any(counts.values()):  # One millisecond fills a buffer.
            counts = {tp: _count_before(buffer, limit + 1) for tp, buffer in self._buffers.items()}
        taken, offsets = {}, {}
        for tp, buffer in self._buffers.items():
            taken[tp], buffer[:] = buffer[: counts[tp]], buffer[counts[tp] :]
            offsets[tp] = buffer[0].offset if buffer else self._positions[tp]
        await self._scoring.run(repartition, self._context, self._runner.task, taken, offsets)


def _newest(buffer: list[Consumed]) -> int:
    return int(max(map(_timestamp, buffer), default=0))


def _count_before(buffer: list[Consumed], limit: int | None) -> int:
    if limit is None or (buffer and buffer[-1].timestamp < limit):
        return len(buffer)
    return bisect_left(buffer, limit, key=_timestamp)
