"""Asks Kafka where the partitions end, for the watermark and the gauges."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aiokafka import errors

from offkilter.protocol.events import KINDS
from offkilter.runtime import metrics
from offkilter.runtime.commit import Offsets
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.watermark import MAX_STEP_SECONDS, IdleWatermark
from offkilter.worker.consumer import FetchConsumer
from offkilter.worker.runner import PartitionRunner
from offkilter.worker.scoring import ScoringThread


class Monitor:
    def __init__(
        self,
        context: WorkerContext,
        watermark: IdleWatermark,
        consumer: FetchConsumer,
        scoring: ScoringThread,
    ) -> None:
        self._context, self._watermark = context, watermark
        self._consumer, self._scoring = consumer, scoring

    async def check(self, runners: Sequence[PartitionRunner]) -> None:
        """Advance the watermarks of these partitions, if Kafka answers, and update the gauges."""
        answer = None
        with suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(MAX_STEP_SECONDS):
                answer = await self._ask(runners) if runners else None
        await self._scoring.run(self._update, runners, answer)
        for runner in runners:
            await runner.commit_outbox()

    async def _ask(self, runners: Sequence[PartitionRunner]) -> tuple[Offsets, float]:
        consumer, watermark = self._consumer, self._watermark.now()
        if self._context.settings.rekeys:
            ends = await consumer.ask(consumer.end_offsets(self._context.inputs))
            forwarded = await consumer.ask(consumer.group_offsets(self._context.inputs))
            watermark = self._watermark.through_repartitioning(watermark, ends, forwarded)
            if any(runner.tp.partition == 0 for runner in runners):  # Its owner repartitions.
                for source, end in ends.items():
                    metrics.LAG.labels(*source).set(max(end - forwarded.get(source, 0), 0))
        ends = await consumer.ask(consumer.end_offsets(runner.tp for runner in runners))
        self._watermark.on_answer()
        return ends, watermark

    def _update(
        self, runners: Sequence[PartitionRunner], answer: tuple[Offsets, float] | None
    ) -> None:
        context = self._context
        with context.exclusive():
            runners = [runner for runner in runners if runner.is_scoring]
            if answer:
                ends, watermark = answer
                for runner in runners:
                    lag = ends[runner.tp] - runner.task.position
                    metrics.LAG.labels(*runner.tp).set(max(lag, 0))
                    runner.task.expect(ends[runner.tp], watermark)
            in_use = [scorer.engine.trained for scorer in context.scorers if scorer.has_assets]
        metrics.ASSETS.set(context.cached_assets)
        for kind in KINDS:
            count = sum(runner.task.open_incidents[kind] for runner in runners)
            metrics.OPEN_INCIDENTS.labels(kind).set(count)
        metrics.MODEL.clear()
        for trained in in_use or context.models.served:
            metrics.MODEL.labels(trained.detector, trained.version).set(1)
