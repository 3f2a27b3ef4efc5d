"""Tells each partition up to when it has heard everything, so that lag is never taken for silence.

It asks Kafka where the topics end. Once a partition has got that far, nothing is on its way to it
that was produced before the question. Time passes only while Kafka answers.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from aiokafka import errors
from faust.types import TP

from offkilter.worker import metrics
from offkilter.worker.consumer import FetchConsumer
from offkilter.worker.settings import WorkerSettings

_ASKING_SECONDS, _LONGEST_STEP = 0.5, 3


class Listener(Protocol):
    def expect(self, end: int, then: float) -> None: ...


class Horizon:
    def __init__(self, settings: WorkerSettings, consumer: FetchConsumer, inputs: list[TP]) -> None:
        self._settings, self._consumer, self._inputs = settings, consumer, inputs
        self._listened, self._asked_at = 0.0, time.monotonic()
        self._routed_by = 0.0
        self._unrouted: tuple[dict[TP, int], float] = {}, 0.0  # the inputs' ends at some time

    def now(self) -> float:
        """The seconds for which this worker has been able to listen."""
        return self._listened + min(time.monotonic() - self._asked_at, _LONGEST_STEP)

    async def advance(self, listeners: Mapping[TP, Listener]) -> None:
        """Wait a moment, and then ask."""
        await asyncio.sleep(_ASKING_SECONDS)
        with suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(_LONGEST_STEP):
                await self._ask(dict(listeners))

    async def _ask(self, listeners: dict[TP, Listener]) -> None:
        if not listeners:
            return
        then, asked_at = self.now(), time.monotonic()
        heard_by = await self._routed(then, listeners) if self._settings.rekeys else then
        ends = await self._consumer.end_offsets(list(listeners))
        self._listened, self._asked_at = then, asked_at
        for tp, listener in listeners.items():
            listener.expect(ends[tp], heard_by)

    async def _routed(self, then: float, listeners: Mapping[TP, Listener]) -> float:
        """The time up to which the router, wherever it runs, has passed everything on."""
        ends = await self._consumer.end_offsets(self._inputs)
        routed = await self._consumer.committed(self._inputs)
        wanted, wanted_then = self._unrouted
        if all(routed.get(tp, 0) >= end for tp, end in wanted.items()):
            self._routed_by, self._unrouted = wanted_then, (ends, then)
        if TP(self._settings.scored, 0) in listeners:
            for tp, end in ends.items():
                metrics.LAG.labels(*tp).set(max(end - routed.get(tp, 0), 0))
        return self._routed_by
