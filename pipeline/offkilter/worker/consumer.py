"""A Faust consumer that hands the agent a whole round of fetches as one message.

Faust's own makes four asyncio tasks for each record, and commits offsets whether or not the events
of those records were delivered. This one leaves offsets to `runtime.commit`.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import faust
from aiokafka import TopicPartition, errors
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from offkilter.runtime.commit import Offsets
from offkilter.worker import faust_internals
from offkilter.worker.errors import explained, is_retriable, skip_removed
from offkilter.worker.fetches import Cursor, Fetch

log = logging.getLogger(__package__)  # This module's own logger is Faust's, and is kept quiet.

_ROUND_SECONDS = 0.02  # Rounds are at least this far apart, since small ones cost more in all.
_NEWER_MS = 5

Result = TypeVar("Result")


class PassThrough(faust.Schema[None, list[Fetch]]):
    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class FetchConsumer(faust_internals.Consumer):
    """Owns the cursors of the partitions that are being scored. Only those are fetched."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: set[Cursor] = set()
        self.polled_at = time.monotonic()  # When Faust last asked for messages.
        self.round_done = asyncio.Event()  # The agent sets this.

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        # A fetch that waits in a queue only grows old, so we fetch when the agent is free.
        with suppress(TimeoutError):  # In a rebalance, Faust may have dropped the last round.
            async with asyncio.timeout(timeout):
                await self.round_done.wait()
        await asyncio.sleep(self.polled_at + _ROUND_SECONDS - time.monotonic())
        generation, self.polled_at = self.app.consumer_generation_id, time.monotonic()
        fetches: Any = await self._try_fetch([] if self.app.rebalancing else list(self.cursors))
        if not fetches:
            self.round_done.set()
            return
        self.round_done.clear()
        tp = fetches[0].cursor.partition  # Faust routes the message by this.
        message = ConsumerMessage(
            tp.topic,
            tp.partition,
            0,
            0,
            0,
            None,
            None,
            fetches,
            None,
            tp=tp,
            generation_id=generation,
        )
        yield tp, message

    async def perform_seek(self) -> None:
        """Do nothing. The cursors say where to read, and group offsets only report progress."""

    def track_message(self, message: Message) -> None:
        """Do nothing, since no message is ever acknowledged."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing. Faust would take the absence of its own commits for a stall."""

    def submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        """Run one of the coroutines below on the client's thread. Any thread may call this."""
        return asyncio.run_coroutine_threadsafe(work, self.client_loop)

    async def ask(self, work: Coroutine[Any, Any, Result]) -> Result:
        return await asyncio.wrap_future(self.submit(work))

    async def first_offset(self, source: tuple[str, int]) -> int:
        """Return where a group with no stored state starts: its own offset, or the earliest."""
        tp, member = TopicPartition(*source), self.member
        return int(
            (await member.committed([tp]) or await member.client.beginning_offsets([tp]))[tp]
        )

    async def end_offsets(self, sources: Iterable[tuple[str, int]]) -> Offsets:
        return dict(await self.member.client.end_offsets([TopicPartition(*s) for s in sources]))

    async def group_offsets(self, sources: Iterable[tuple[str, int]]) -> Offsets:
        return await self.member.committed([TopicPartition(*source) for source in sources])

    async def report_offsets(self, offsets: Offsets) -> bool:
        """Commit the group's offsets. Return whether that worked."""
        try:
            async with asyncio.timeout(2):
                await self.member.commit({TopicPartition(*s): at for s, at in offsets.items()})
        except (errors.KafkaError, TimeoutError):
            return False
        return True

    async def rejoin(self) -> None:
        """Give up the assignment, and ask the group for another."""
        self.member.request_rejoin()

    @faust.Service.task
    async def _watch_first_join(self) -> None:
        """Faust fetches only once it has joined, so it would never hear that it may not join."""
        while not (self.should_stop or self.app.tables.actives_ready):
            if self.has_started_joining:
                await self._try_fetch([])
            await self.sleep(0.1)

    async def _try_fetch(self, cursors: list[Cursor]) -> list[Fetch]:
        try:
            return await self.ask(self._fetch(cursors))
        except errors.ConsumerStoppedError:
            raise
        except Exception as error:
            if is_retriable(error):
                log.warning("reading from Kafka failed; trying again: %s", error)
            else:
                await self.app.crash(explained(error))
            await self.sleep(0.5)
            return []

    async def _fetch(self, cursors: list[Cursor]) -> list[Fetch]:
        member = self.member
        client, assignment = member.client, member.assignment
        wanted = {TopicPartition(*cursor.partition): cursor for cursor in cursors}
        if not (wanted and assignment and assignment.active and assignment.tps.issuperset(wanted)):
            with member.idling():
                await asyncio.sleep(0.05)
            return []
        states = {tp: assignment.state_value(tp) for tp in wanted}
        for tp, cursor in wanted.items():
            if not states[tp].has_valid_position or states[tp].position != cursor.offset:
                client.seek(tp, cursor.offset)
        found: dict[TopicPartition, list[faust_internals.RecordBatch]] = {}
        try:
            found = await client.getmany(*wanted, timeout_ms=200)
            if found and all(states[tp].position >= (states[tp].lso or 0) for tp in found):
                # That was fetched before the last round was scored, so there is newer by now.
                for tp, batches in (await client.getmany(*wanted, timeout_ms=_NEWER_MS)).items():
                    found.setdefault(tp, []).extend(batches)
        except errors.OffsetOutOfRangeError as error:
            for tp in error.args[0]:
                client.seek(tp, await skip_removed(client, tp, wanted[tp].offset))
        if not assignment.active:
            return []
        fetches = []
        for tp, cursor in wanted.items():
            if (end := states[tp].position) != cursor.offset:
                fetches.append(Fetch(cursor, cursor.offset, end, found.get(tp, [])))
                cursor.offset = end
        return fetches


class FetchTransport(driver.Transport):
    Consumer = FetchConsumer
