"""A Faust consumer that hands the agent whole fetches, and leaves offsets to their owners.

Faust's own makes four tasks per record, and commits offsets whether or not events were delivered.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import faust
from aiokafka import OffsetAndMetadata, TopicPartition, errors
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from offkilter.errors import InputError
from offkilter.kafka.refusals import AccessDeniedError
from offkilter.worker.batches import Batch, fetch_whole_batches

log = logging.getLogger(__package__)  # this module's own logger is Faust's, and is kept quiet

_ROUND_SECONDS = 0.02  # at least, from one round of fetches to the next
_NEWER_MS = 5

Result = TypeVar("Result")


@dataclass(eq=False)
class Cursor:
    """Where one owner's next fetch starts."""

    partition: TP
    offset: int


class Fetch(NamedTuple):
    cursor: Cursor
    start: int
    end: int  # past any transaction markers
    batches: list[Batch]


class PassThrough(faust.Schema[None, Fetch]):
    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        return _tuned(super()._create_worker_consumer(transport))

    async def on_thread_stop(self) -> None:
        with suppress(asyncio.CancelledError):  # aiokafka's own, from a fetch it was about to retry
            await super().on_thread_stop()


class FetchConsumer(driver.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: set[Cursor] = set()  # only these are fetched
        self.turned_at = time.monotonic()  # when Faust last asked for fetches
        self._last: Fetch | None = None
        self._all_scored = asyncio.Event()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        # A fetch that waits in a queue only grows old, and many small ones cost more than one.
        with suppress(TimeoutError):  # Faust may have dropped the last
            async with asyncio.timeout(timeout):
                await self._all_scored.wait()
        await asyncio.sleep(self.turned_at + _ROUND_SECONDS - time.monotonic())
        generation, self.turned_at = self.app.consumer_generation_id, time.monotonic()
        cursors = [] if self.app.rebalancing else list(self.cursors)  # Faust would drop them
        fetches = await self._next_fetches(cursors)
        self._last = fetches[-1] if fetches else None
        (self._all_scored.clear if fetches else self._all_scored.set)()
        for fetch in fetches:
            tp = fetch.cursor.partition
            value: Any = fetch
            yield (
                tp,
                ConsumerMessage(
                    *tp, 0, 0, 0, None, None, value, None, 0, 0, tp, generation_id=generation
                ),
            )

    def finished(self, fetch: Fetch) -> None:
        """The agent is done with it."""
        if fetch is self._last:
            self._all_scored.set()

    async def perform_seek(self) -> None:
        """The cursors say where to read: group offsets only report progress."""

    def track_message(self, message: Message) -> None:
        """Nothing is acknowledged, so nothing is waited for."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take the absence of its own commits for a stall."""

    def plain_client(self) -> Any:
        """An aiokafka consumer with the same connection, for the caller's loop and in no group."""
        return _tuned(self._thread._create_client_consumer(cast(FetchTransport, self.transport)))

    async def first_offset(self, tp: TP) -> int:
        """Where a group with no stored state starts: its own offset, or else the earliest."""
        if (offset := (await self.committed([tp])).get(tp)) is not None:
            return offset
        client, partition = self._thread._ensure_consumer(), TopicPartition(*tp)
        return int((await self._in_thread(client.beginning_offsets([partition])))[partition])

    async def end_offsets(self, partitions: Sequence[TP]) -> dict[TP, int]:
        asking = self._thread._ensure_consumer().end_offsets(
            [TopicPartition(*p) for p in partitions]
        )
        return {TP(*tp): end for tp, end in (await self._in_thread(asking)).items()}

    async def committed(self, partitions: Sequence[TP]) -> dict[TP, int]:
        coordinator = self._thread._ensure_consumer()._coordinator
        found = await self._in_thread(coordinator.fetch_committed_offsets(partitions))
        return {TP(*tp): each.offset for tp, each in found.items()}

    async def report_progress(self, offsets: dict[TP, int]) -> bool:
        """Commit the group's offsets, which are there for lag monitors. False if that failed."""
        client = self._thread._ensure_consumer()
        assignment = getattr(client._subscription.subscription, "assignment", None)
        wanted = {TopicPartition(*tp): OffsetAndMetadata(at, "") for tp, at in offsets.items()}
        try:
            async with asyncio.timeout(2):
                # Not `commit`, which refuses the router's partitions since they are not assigned.
                await self._in_thread(client._coordinator.commit_offsets(assignment, wanted))
        except (errors.KafkaError, TimeoutError):
            return False
        return True

    async def rejoin(self) -> None:
        """Give up the assignment and ask the group for one."""
        coordinator = self._thread._ensure_consumer()._coordinator
        self._thread.thread_loop.call_soon_threadsafe(coordinator.request_rejoin)

    @faust.Service.task
    async def _watch_first_join(self) -> None:
        """Faust fetches only once it has joined, so it would never hear that it may not."""
        while not (self.should_stop or self.app.tables.actives_ready):
            if getattr(self._thread._consumer, "_coordinator", None):
                await self._next_fetches([])
            await self.sleep(0.1)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _in_thread(self, work: Coroutine[Any, Any, Result]) -> Result:
        running = asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop)
        return await asyncio.wrap_future(running)

    async def _next_fetches(self, cursors: list[Cursor]) -> list[Fetch]:
        try:
            return await self._in_thread(self._fetch(cursors))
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
        client = self._thread._ensure_consumer()
        assignment = getattr(client._subscription.subscription, "assignment", None)
        wanted = {TopicPartition(*cursor.partition): cursor for cursor in cursors}
        if not (wanted and assignment and assignment.active and assignment.tps.issuperset(wanted)):
            # A member that never fetches hears of no error, and in the end leaves the group.
            client._coordinator.check_errors()
            with client._subscription.fetch_context():
                await asyncio.sleep(0.05)
            return []
        for tp, cursor in wanted.items():
            if assignment.state_value(tp)._position != cursor.offset:
                client.seek(tp, cursor.offset)
        found: dict[TopicPartition, list[Batch]] = {}
        try:
            found = await client.getmany(*wanted, timeout_ms=200)
            if found and all(_is_caught_up(assignment.state_value(tp)) for tp in found):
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
            if (end := assignment.state_value(tp).position) != cursor.offset:
                fetches.append(Fetch(cursor, cursor.offset, end, found.get(tp, [])))
                cursor.offset = end
        return fetches


def _is_caught_up(state: Any) -> bool:
    return bool(state.position >= (state.lso or 0))


def _tuned(client: Any) -> Any:
    fetch_whole_batches()
    client._isolation_level = "read_committed"
    client._enable_auto_commit = False
    client._fetch_max_wait_ms = 50  # a quiet partition must not hold up a busy one
    return client


async def skip_removed(client: Any, tp: TopicPartition, wanted: int) -> int:
    """Where to go on from, when the wanted offset is out of range."""
    earliest: int = (await client.beginning_offsets([tp]))[tp]
    if earliest <= wanted:
        raise InputError(
            f"{tp.topic} partition {tp.partition} ends before the stored offset {wanted}: "
            "if the topic was made anew, use another --group"
        )
    log.error(
        "%s partition %d: retention removed %d record(s) from offset %d that were still needed",
        *(tp.topic, tp.partition, earliest - wanted, wanted),
    )
    return earliest


def is_retriable(error: Exception) -> bool:
    """A coordinator that has just moved gives errors that aiokafka has no class for."""
    return type(error) is errors.KafkaError or getattr(error, "retriable", False)


def explained(error: Exception) -> Exception:
    match error:
        case errors.GroupAuthorizationFailedError():
            return AccessDeniedError("Kafka denies joining the group")
        case errors.TopicAuthorizationFailedError():
            return AccessDeniedError("Kafka denies reading the input")
        case errors.InvalidSessionTimeoutError():
            return InputError(
                "the broker refuses this --session-seconds: see its group.min.session.timeout.ms"
            )
        case errors.InconsistentGroupProtocolError():
            return InputError("another application is in the group: use another --group")
    return error


class FetchTransport(driver.Transport):
    Consumer = FetchConsumer
