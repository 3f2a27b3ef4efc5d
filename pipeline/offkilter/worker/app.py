"""The Faust app: one agent, one table, and an owner for each assigned partition."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable
from typing import Any, cast

import faust
from faust.app.base import BootStrategy
from faust.types import TP

from offkilter.engine.events import KINDS
from offkilter.formats.decoders import decoder
from offkilter.kafka.cluster import Cluster
from offkilter.worker import metrics
from offkilter.worker.consumer import Fetch, FetchConsumer, FetchTransport, PassThrough
from offkilter.worker.credentials import faust_credentials
from offkilter.worker.horizon import Horizon
from offkilter.worker.intake import minding_unused
from offkilter.worker.memory import return_memory
from offkilter.worker.models import Models
from offkilter.worker.owner import LEAVING_SECONDS, Owner, Workplace
from offkilter.worker.partition import Partition
from offkilter.worker.router import input_partitions
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.table import OwnerRestoredTables, StateTable
from offkilter.worker.topics import misplaced_state
from offkilter.worker.transactions import OwnershipLostError

log = logging.getLogger(__package__)  # this module's own logger is Faust's, and is kept quiet

_GRACE_SECONDS = 3  # for an owner to notice that it is overdue
_STUCK_SECONDS = 60


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False  # owners produce, in transactions
    enable_web = False  # it would serve the table's contents to anyone


class ScoringApp(faust.App):
    """After any unexpected error it only reports `failure`: the worker exits, and starts afresh."""

    BootStrategy = _ConsumeOnly

    def __init__(
        self, models: Models, settings: WorkerSettings, cluster: Cluster, partitions: dict[str, int]
    ) -> None:
        super().__init__(
            settings.group,
            broker=[f"kafka://{broker.strip()}" for broker in cluster.brokers.split(",")],
            broker_credentials=faust_credentials(cluster.security),
            broker_session_timeout=settings.session_seconds,
            broker_heartbeat_interval=min(1, settings.session_seconds / 10),
            consumer_auto_offset_reset="none",  # records lost to retention must be noticed
            consumer_max_fetch_size=4_000_000,  # for each partition: larger batches cost less
            store="memory://",
            stream_buffer_maxsize=4,  # in fetches
            stream_wait_empty=False,
            stream_recovery_delay=0,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            Table=StateTable,
            TableManager=OwnerRestoredTables,
        )
        self.failure: asyncio.Future[BaseException] = self.loop.create_future()
        self._owners: dict[TP, Owner] = {}
        self._owning: list[asyncio.Task[None]] = []
        self._assigned = self._retired = self._held_up = False

        changelog = self.topic(settings.changelog, acks=False, allow_empty=True)
        table = cast(StateTable, self.Table("assets", changelog_topic=changelog))
        consumer = cast(FetchConsumer, self.consumer)
        self._horizon = Horizon(settings, consumer, input_partitions(settings, partitions))
        decode = minding_unused(decoder(settings.shape, models.sensors), models.sensors or [])
        self._place = Workplace(
            *(models, decode, settings, cluster, consumer, table),
            *(partitions, self._room, self._horizon.now),
        )
        readings = self.topic(settings.scored, schema=PassThrough(), acks=False)
        self.agent(readings, name="score")(self._score)
        self.on_partitions_assigned.connect(self._take_partitions)
        self.on_partitions_revoked.connect(self._release_partitions)

    @property
    def ready(self) -> bool:
        """Whether it has joined its group and restored every partition that it was given."""
        return self._assigned and len(self._place.consumer.cursors) == len(self._owners)

    @property
    def alive(self) -> bool:
        """Whether fetching and scoring still turn, unless they wait for Kafka or the registry."""
        turned = time.monotonic() - self._place.consumer.turned_at < _STUCK_SECONDS
        return turned or self._held_up or not self.ready

    async def watch(self) -> None:
        """Keep the horizon and the gauges up to date."""
        try:
            while True:
                await self._horizon.advance(self._owners)
                self._measure()
        except Exception as error:
            self._fail(error)

    async def retire(self) -> None:
        """Commit what is done, and take no partition again."""
        self._retired = True
        await self._release_partitions()

    async def crash(self, reason: BaseException) -> None:
        self._fail(reason)

    async def _score(self, fetches: AsyncIterable[Fetch]) -> None:
        try:
            async for fetch in fetches:
                if fetch.cursor in self._place.consumer.cursors:  # else it predates a rebalance
                    self._held_up = True  # it yields only to wait for a service
                    await self._owners[fetch.cursor.partition].process(fetch)
                    self._held_up = False
                self._place.consumer.finished(fetch)
        except Exception as error:  # Faust would restart the agent at the next fetch
            self._fail(error)

    async def _take_partitions(self, *_: Any, **__: Any) -> None:
        await self._release_partitions()
        for tp in self.consumer.assignment():
            if tp.topic == self._place.settings.scored and not self._retired:
                owner = self._owners[tp] = Owner(tp, self._place)
                self._owning.append(asyncio.create_task(self._own(tp, owner)))
        self._assigned = True

    async def _release_partitions(self, *_: Any, **__: Any) -> None:
        self._assigned = False
        for owner in self._owners.values():
            owner.leave()
        if not self._owning:
            return
        _done, stuck = await asyncio.wait(self._owning, timeout=LEAVING_SECONDS + _GRACE_SECONDS)
        for task in stuck:
            task.cancel()
        self._owners, self._owning = {}, []
        self._place.table.forget()
        metrics.LAG.clear()
        return_memory()

    async def _own(self, tp: TP, owner: Owner) -> None:
        place = self._place
        try:
            if tp.partition >= (known := place.partitions[tp.topic]):
                grown = self.consumer.topic_partitions(tp.topic) or tp.partition + 1
                raise misplaced_state(place.settings, grown, known)
            await owner.run()
        except OwnershipLostError as error:
            log.warning(
                "partition %d: %s. Its next owner repeats the uncommitted work", tp.partition, error
            )
            if self._assigned:  # the group may not know, and then no one else would take it
                await place.consumer.rejoin()
        except Exception as error:
            self._fail(error)

    def _partitions(self) -> list[Partition]:
        return [owner.partition for owner in self._owners.values() if owner.scoring]

    def _assets_held(self) -> int:
        return sum(len(partition.assets.held) for partition in self._partitions())

    def _room(self) -> int:
        return self._place.settings.most_assets - self._assets_held()

    def _measure(self) -> None:
        metrics.ASSETS.set(self._assets_held())
        for kind in KINDS:
            count = sum(partition.open_incidents[kind] for partition in self._partitions())
            metrics.OPEN_INCIDENTS.labels(kind).set(count)
        in_use = [s.engine.trained for p in self._partitions() for s in p.assets.scorers.values()]
        metrics.MODEL.clear()
        for trained in in_use or self._place.models.served:
            metrics.MODEL.labels(trained.detector, trained.version).set(1)

    def _fail(self, error: BaseException) -> None:
        """Commit nothing more: the engine may have stopped half-way through a batch."""
        self._assigned, self._retired = False, True
        for owner in self._owners.values():
            owner.leave(seconds=0)  # which also ends the calls that block its thread
        for task in self._owning:
            task.cancel()
        if not self.failure.done():
            self.failure.set_result(error)

    def _new_transport(self) -> FetchTransport:
        return FetchTransport(self.conf.broker_consumer, self, loop=self.loop)

    def _create_directories(self) -> None:
        """All state is in Kafka."""
