"""Every use of a private name of Faust or aiokafka, with its reason.

Both are pinned exactly. `tests/worker/test_faust_internals.py` fails, with no broker, if one of
these names goes, or if another module uses one.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar, cast

import faust
from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from aiokafka.consumer import fetcher
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport.drivers import aiokafka as driver

RecordBatch = Any  # One of aiokafka's, still packed. It gives its records only once.


class App(faust.App):
    transport_type: ClassVar[type[driver.Transport]]

    def _new_transport(self) -> driver.Transport:
        """Faust chooses a transport only by the scheme of a URL, from a process-wide registry."""
        return self.transport_type(self.conf.broker_consumer, self, loop=self.loop)

    def _create_directories(self) -> None:
        """All state is in Kafka, and the working directory may be read-only."""


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return _read_committed(super()._create_worker_consumer(transport))

    async def on_thread_stop(self) -> None:
        # aiokafka raises its own cancellation here, from a fetch that it was about to retry.
        with suppress(asyncio.CancelledError):
            await super().on_thread_stop()


class Consumer(driver.Consumer):
    """Faust hides its aiokafka client on a thread of its own. We fetch with it directly."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    @property
    def client_loop(self) -> asyncio.AbstractEventLoop:
        """The only event loop on which `member` may be used."""
        return self._thread.thread_loop

    @property
    def member(self) -> "GroupMember":
        return GroupMember(self._thread._ensure_consumer())

    @property
    def has_started_joining(self) -> bool:
        return getattr(self._thread._consumer, "_coordinator", None) is not None

    def new_client(self) -> AIOKafkaConsumer:
        """Return a client that connects as Faust's does, for the caller's loop and in no group."""
        transport = cast(driver.Transport, self.transport)
        return _read_committed(self._thread._create_client_consumer(transport))


class GroupMember:
    """What aiokafka's consumer knows and can do, but does not offer."""

    def __init__(self, client: AIOKafkaConsumer) -> None:
        self.client = client

    @property
    def assignment(self) -> Any:
        """The present assignment, if any. Its `active` turns false as soon as it is revoked."""
        return getattr(self.client._subscription.subscription, "assignment", None)

    def idling(self) -> AbstractContextManager[None]:
        """A member that does not fetch hears of no error, and in the end leaves its group."""
        self.client._coordinator.check_errors()
        return cast(AbstractContextManager[None], self.client._subscription.fetch_context())

    async def committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """The client's own `committed` asks for one partition at a time."""
        found = await self.client._coordinator.fetch_committed_offsets(partitions)
        return {partition: each.offset for partition, each in found.items()}

    async def commit(self, offsets: dict[TopicPartition, int]) -> None:
        """The client's own `commit` refuses the repartitioned inputs, which are not assigned."""
        wanted = {partition: OffsetAndMetadata(at, "") for partition, at in offsets.items()}
        await self.client._coordinator.commit_offsets(self.assignment, wanted)

    def request_rejoin(self) -> None:
        """A fenced owner must give up its partition, and the group may not know that yet."""
        self.client._coordinator.request_rejoin()


def _read_committed(client: AIOKafkaConsumer) -> AIOKafkaConsumer:
    """Change what Faust hard-codes. aiokafka reads these settings only when the client starts."""
    client._isolation_level = "read_committed"
    client._enable_auto_commit = False
    client._fetch_max_wait_ms = 50  # A quiet partition must not hold up a busy one.
    return client


class _CommittedBatches(fetcher.PartitionRecords):  # type: ignore[misc]
    """Yields whole committed batches, where aiokafka would make an object for each record."""

    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[RecordBatch]:
        for batch in iter(self._records.next_batch, None):
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"a damaged batch came from {self._tp}")
            self.next_fetch_offset = max(self.next_fetch_offset, batch.next_offset)
            if not batch.is_transactional:
                yield batch
                continue
            self._consume_aborted_up_to(batch.base_offset)
            is_aborted = batch.producer_id in self._aborted_producers
            if not (batch.is_control_batch or is_aborted):
                yield batch
            elif batch.is_control_batch and is_aborted and self._contains_abort_marker(iter(batch)):
                self._aborted_producers.remove(batch.producer_id)


def fetch_whole_batches() -> None:
    """Patch every aiokafka consumer in this process. docs/speed.md has what that gains."""
    fetcher.PartitionRecords = _CommittedBatches


class _NoRecovery(Recovery):
    def add_active(self, *_: Any) -> None:
        """Do nothing, since each partition's owner restores it after fencing the former one."""


class TablesWithoutRecovery(TableManager):
    """Faust's recovery also restores aborted records, and has no setting to replace it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._recovery = _NoRecovery(self.app, self, beacon=self.beacon, loop=self.loop)
