"""The Faust app: one agent, one table, and a runner for each assigned partition."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Coroutine
from typing import Any, cast

from faust.app.base import BootStrategy
from faust.types import TP

from offkilter.formats.decoders import decoder
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.transactions import OwnershipLostError
from offkilter.runtime import metrics
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.decoded import counting_unused
from offkilter.runtime.models import ModelRegistry
from offkilter.runtime.settings import WorkerSettings
from offkilter.runtime.watermark import IdleWatermark
from offkilter.worker import faust_internals
from offkilter.worker.consumer import FetchConsumer, FetchTransport, PassThrough
from offkilter.worker.credentials import faust_credentials
from offkilter.worker.fetches import Fetch
from offkilter.worker.memory import return_memory
from offkilter.worker.monitor import Monitor
from offkilter.worker.repartitioning import Repartitioner
from offkilter.worker.rounds import score_round
from offkilter.worker.runner import LEAVING_SECONDS, PartitionRunner
from offkilter.worker.scoring import ScoringThread
from offkilter.worker.table import StateTable
from offkilter.worker.topics import misplaced_state

log = logging.getLogger(__package__)  # This module's own logger is Faust's, and is kept quiet.

_GRACE_SECONDS = 3  # A runner may take this long to notice that it is overdue.
_STUCK_SECONDS = 60
_CHECK_SECONDS = 0.5


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False  # The runners produce, in transactions.
    enable_web = False  # It would serve the table's contents to anyone.


class ScoringApp(faust_internals.App):
    """After any unexpected error it only reports `failure`. The worker then exits."""

    BootStrategy = _ConsumeOnly
    transport_type = FetchTransport

    def __init__(
        self,
        models: ModelRegistry,
        settings: WorkerSettings,
        cluster: Cluster,
        partition_counts: dict[str, int],
    ) -> None:
        super().__init__(
            settings.group,
            broker=[f"kafka://{broker.strip()}" for broker in cluster.brokers.split(",")],
            broker_credentials=faust_credentials(cluster.security),
            broker_session_timeout=settings.session_seconds,
            broker_heartbeat_interval=min(1, settings.session_seconds / 10),
            consumer_auto_offset_reset="none",  # Records lost to retention must be noticed.
            consumer_max_fetch_size=4_000_000,  # For each partition. Larger batches cost less.
            store="memory://",
            stream_buffer_maxsize=1,  # This counts rounds of fetches.
            stream_wait_empty=False,
            stream_recovery_delay=0,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            Table=StateTable,
            TableManager=faust_internals.TablesWithoutRecovery,
        )
        self.failure: asyncio.Future[BaseException] = self.loop.create_future()
        self._cluster, self._reader = cluster, cast(FetchConsumer, self.consumer)
        self._runners: dict[TP, PartitionRunner] = {}
        self._running: dict[TP, asyncio.Task[None]] = {}
        self._is_assigned = self._is_retired = self._is_waiting = False

        changelog = self.topic(settings.changelog, acks=False, allow_empty=True)
        table = cast(StateTable, self.Table("assets", changelog_topic=changelog))
        decode = counting_unused(decoder(settings.shape, models.sensors), models.sensors or [])
        watermark, self._scoring = IdleWatermark(), ScoringThread()
        self._context = WorkerContext(
            settings, models, decode, table.store, table, partition_counts, watermark.now
        )
        self._lag_monitor = Monitor(self._context, watermark, self._reader, self._scoring)
        readings = self.topic(settings.scored, schema=PassThrough(), acks=False)
        self.agent(readings, name="score")(self._score)
        self.on_partitions_assigned.connect(self._take_partitions)
        self.on_partitions_revoked.connect(self._release_partitions)

    @property
    def ready(self) -> bool:
        """Whether it has joined its group, and restored every partition that it was given."""
        return self._is_assigned and all(runner.is_scoring for runner in self._runners.values())

    @property
    def alive(self) -> bool:
        """Whether it still fetches and scores, or only waits for Kafka or the Schema Registry."""
        has_polled = time.monotonic() - self._reader.polled_at < _STUCK_SECONDS
        is_held_up = self._is_waiting or not self.ready
        return (has_polled or is_held_up) and self._scoring.busy_seconds < _STUCK_SECONDS

    async def watch(self) -> None:
        """Keep the watermarks and the gauges up to date."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self._lag_monitor.check([r for r in self._runners.values() if r.is_scoring])

    async def or_fail(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work that the worker cannot do without."""
        try:
            await work
        except Exception as error:
            self._fail(error)

    async def retire(self) -> None:
        """Commit what is done, and take no partition again."""
        self._is_retired = True
        await self._release_partitions()

    async def crash(self, reason: BaseException) -> None:
        self._fail(reason)

    async def _score(self, rounds: AsyncIterable[list[Fetch]]) -> None:
        try:
            async for fetches in rounds:
                self._is_waiting = True
                await score_round(self._context, self._scoring, self._runners.values(), fetches)
                self._is_waiting = False
                self._reader.round_done.set()
        except Exception as error:  # Faust would skip the round, and restart the agent.
            self._fail(error)

    async def _take_partitions(self, *_: Any, **__: Any) -> None:
        await self._release_partitions()
        for tp in self.consumer.assignment():
            if tp.topic == self._context.settings.scored and not self._is_retired:
                runner = PartitionRunner(tp, self._context, self._cluster, self._reader)
                self._runners[tp] = runner
                self._running[tp] = asyncio.create_task(self._own(runner, self._running.get(tp)))
        self._is_assigned = True

    async def _release_partitions(self, *_: Any, **__: Any) -> None:
        self._is_assigned, runners, self._runners = False, self._runners, {}
        for runner in runners.values():
            runner.leave()
        if runners:
            await asyncio.wait(self._running.values(), timeout=LEAVING_SECONDS + _GRACE_SECONDS)
            metrics.LAG.clear()
            await self._scoring.run(return_memory)

    async def _own(self, runner: PartitionRunner, previous: asyncio.Task[None] | None) -> None:
        context, (topic, number) = self._context, runner.tp
        repartitioning = None
        try:
            if previous:  # It may still be waiting for Kafka, with the partition's store open.
                await previous
            if number >= (known := context.partition_counts[topic]):
                grown = self.consumer.topic_partitions(topic) or number + 1
                raise misplaced_state(context.settings, grown, known)
            if context.settings.rekeys and number == 0:
                repartitioner = Repartitioner(context, self._reader, self._scoring, runner)
                repartitioning = asyncio.create_task(self.or_fail(repartitioner.run()))
            await runner.run()
        except OwnershipLostError as error:
            message = "partition %d: %s. Its next owner repeats the uncommitted work"
            log.warning(message, number, error)
            if self._is_assigned:  # The group may not know, and then no one else would take it.
                await self._reader.ask(self._reader.rejoin())
        except Exception as error:
            self._fail(error)
        finally:
            if repartitioning:
                repartitioning.cancel()

    def _fail(self, error: BaseException) -> None:
        """Commit nothing more, and have the worker exit with this error."""
        self._is_assigned, self._is_retired = False, True
        for runner in self._runners.values():
            runner.leave(seconds=0)
        if not self.failure.done():
            self.failure.set_result(error)
