"""Re-keys input that is not keyed by asset, or that comes in several topics.

One router reads every input partition. Routers working side by side, or one partition read ahead
of another, would deliver an asset's readings further out of order than any grace period.
"""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition, errors
from faust.types import TP

from offkilter.data.samples import Consumed, Decoder, Samples
from offkilter.errors import InputError
from offkilter.worker.batches import size_of, unpack
from offkilter.worker.bundles import bundle
from offkilter.worker.commands import addressee
from offkilter.worker.consumer import FetchConsumer, explained, is_retriable, skip_removed
from offkilter.worker.outbox import Outbox
from offkilter.worker.retry import when_available
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.stored import Stored

log = logging.getLogger(__name__)

ROUND_SECONDS = 0.2  # for what was produced at one moment to show in every partition
_POOL_BYTES = 32_000_000
_timestamp = attrgetter("timestamp")


class Router:
    """Its bundles, dead letters and offsets are committed with partition 0's own work."""

    def __init__(
        self,
        settings: WorkerSettings,
        consumer: FetchConsumer,
        decode: Decoder,
        stored: Stored,
        outbox: Outbox,
        partitions: Mapping[str, int],
    ) -> None:
        """`partitions` has the size of each topic."""
        self._settings, self._consumer, self._decode = settings, consumer, decode
        self._stored, self._outbox, self._partitions = stored, outbox, partitions[settings.scored]
        self._inputs = input_partitions(settings, partitions)
        self.offsets = {TP(topic, n): offset for topic, n, offset in stored.routed()}
        self._pools: dict[TopicPartition, list[Consumed]] = {}  # read, and not yet routed
        self._positions: dict[TopicPartition, int] = {}  # of the next record to read
        self._fetched: dict[TopicPartition, Iterator[tuple[list[Consumed], int]]] = {}  # packed

    async def run(self, hand_over: Callable[[], Awaitable[None]]) -> None:
        client = self._consumer.plain_client()
        try:
            await client.start()
            await self._assign(client)
            while True:
                self._check_sizes(client)
                settled = max(map(_newest, self._pools.values()), default=0)
                before = dict(self._positions)
                if behind := await self._read(client):
                    await self._route(min(self._last_timestamp(tp) for tp in behind))
                else:
                    await self._route(None if self._positions == before else settled)
                await hand_over()
                await asyncio.sleep(0 if behind else ROUND_SECONDS)
        except errors.KafkaError as error:
            raise explained(error) from error
        finally:
            await client.stop()

    async def _assign(self, client: Any) -> None:
        for tp in self._inputs:
            start = (
                self.offsets[tp] if tp in self.offsets else await self._consumer.first_offset(tp)
            )
            self._pools[TopicPartition(*tp)], self._positions[TopicPartition(*tp)] = [], start
        client.assign(list(self._pools))
        for tp, position in self._positions.items():
            client.seek(tp, position)
            self._fetched[tp] = iter(())

    def _check_sizes(self, client: Any) -> None:
        """The client refreshes what it knows every few minutes."""
        for topic in self._settings.inputs:
            for number in client.partitions_for_topic(topic) or ():
                if TopicPartition(topic, number) not in self._pools:
                    raise InputError(
                        f"{topic} has new partitions: restart the workers to read them"
                    )

    async def _read(self, client: Any) -> list[TopicPartition]:
        """Fill the pools. Returns the partitions that have more to give."""
        while True:
            try:
                ends = await client.end_offsets(list(self._pools))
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
        pool = self._pools[tp]
        room = _POOL_BYTES // len(self._pools) - size_of(pool)
        while room > 0 and self._positions[tp] != end:
            if not (found := next(self._fetched[tp], None)):
                if await self._fetch(client, tp):
                    continue
                return
            records, self._positions[tp] = found
            pool += records
            room -= size_of(records)
            if self._positions[tp] > end:
                return

    async def _fetch(self, client: Any, tp: TopicPartition) -> bool:
        """Whether it has got any further."""
        start, batches = self._positions[tp], []
        try:
            batches = (await client.getmany(tp, timeout_ms=200)).get(tp, [])
        except errors.OffsetOutOfRangeError:
            client.seek(tp, await skip_removed(client, tp, start))
        end: int = await client.position(tp)
        self._fetched[tp] = unpack(batches, start, end, _POOL_BYTES // len(self._pools))
        return end != start

    def _last_timestamp(self, tp: TopicPartition) -> int:
        return self._pools[tp][-1].timestamp if self._pools[tp] else -2

    async def _route(self, limit: int | None) -> None:
        """Route what was produced before the Kafka timestamp `limit`, or everything."""
        counts = {tp: _count_before(pool, limit) for tp, pool in self._pools.items()}
        if limit is not None and not any(counts.values()):  # a pool full of one millisecond
            counts = {tp: _count_before(pool, limit + 1) for tp, pool in self._pools.items()}
        taken = {
            tp: [r for r in self._pools[tp][:count] if not r.headers or addressee(r) is None]
            for tp, count in counts.items()
        }
        decoded = await when_available(
            lambda: {tp: self._decode(rs) for tp, rs in taken.items() if rs}
        )

        for tp, (_, _, refused) in decoded.items():
            for index, reason in sorted(refused.items()):
                self._outbox.add_dead_letter(taken[tp][index], reason, tp)
        samples = Samples.join([each.samples for each in decoded.values()])
        for record in bundle(samples, self._settings.scored, self._partitions):
            self._outbox.add(record)
        offsets = dict(self.offsets)
        for tp, pool in self._pools.items():
            del pool[: counts[tp]]
            offsets[TP(*tp)] = pool[0].offset if pool else self._positions[tp]
        if offsets != self.offsets:
            self.offsets = offsets
            self._stored.set_routed([(*tp, offset) for tp, offset in offsets.items()])


def input_partitions(settings: WorkerSettings, partitions: Mapping[str, int]) -> list[TP]:
    return [TP(topic, number) for topic in settings.inputs for number in range(partitions[topic])]


def _newest(pool: list[Consumed]) -> int:
    return int(max(map(_timestamp, pool), default=0))


def _count_before(pool: list[Consumed], limit: int | None) -> int:
    if limit is None or (pool and pool[-1].timestamp < limit):
        return len(pool)
    return bisect_left(pool, limit, key=_timestamp)
