"""A worker's life: check the topics, score until told to stop, leave cleanly."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack, suppress
from typing import Any

import numpy as np

from offkilter.engine.engine import Engine
from offkilter.engine.trained import Trained
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.readings.columns import Readings
from offkilter.worker.app import ScoringApp
from offkilter.worker.probes import serve_probes
from offkilter.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

_STOP_SECONDS = 10
# Our subclasses of its services narrate their every step too, under their own modules' names.
_FAUST_LOGGERS = ["faust", "mode", "aiokafka"] + [
    f"offkilter.worker.{module}" for module in ("app", "consumer", "table")
]


def run_worker(trained: Trained, settings: WorkerSettings, cluster: Cluster) -> None:
    """Returns after SIGTERM or SIGINT; raises after any failure."""
    for name in _FAUST_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    engine = Engine(trained, device=settings.device)
    partitions = _prepare_topics(settings, cluster)
    _compile(engine)
    log.info("model %s %s on %s", trained.detector, trained.version, engine.device)
    # Fetches make many short-lived objects and no cycles: frequent collection finds nothing.
    gc.freeze()
    gc.set_threshold(200_000)
    asyncio.run(_serve(trained, settings, cluster, partitions))


def _prepare_topics(settings: WorkerSettings, cluster: Cluster) -> int:
    """Create those that are missing. Returns the input's number of partitions."""
    if settings.input in {settings.output, settings.dead_letters, settings.changelog}:
        raise InputError(f"the worker would write to its own --input, {settings.input}")
    partitions = cluster.ensure_topic(settings.input)
    cluster.ensure_topic(settings.output, partitions)
    cluster.ensure_topic(settings.dead_letters, 1)
    # Only closed segments are compacted, and a new owner has to read all the rest.
    stored = cluster.ensure_topic(
        settings.changelog, partitions, cleanup_policy="compact", segment_bytes=str(2**26)
    )
    if stored != partitions:
        raise InputError(
            f"{settings.input} has {partitions} partitions but {settings.changelog} has {stored}, "
            "so assets are no longer beside their state: start afresh with another --group"
        )
    return partitions


def _compile(engine: Engine) -> None:
    """Load the compiled steps before joining the group, which a long pause would lose."""
    trained = engine.trained
    rows = np.zeros(trained.rules.history_rows + 1, np.int64)
    values = np.tile(trained.normal.centre, (len(rows), 1))
    engine.step(Readings(trained.sensors, ["warm-up"], rows, rows, values))


async def _serve(
    trained: Trained, settings: WorkerSettings, cluster: Cluster, partitions: int
) -> None:
    app = ScoringApp(trained, settings, cluster, partitions)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        app.loop.add_signal_handler(number, told_to_stop.set)

    async def score() -> None:
        try:
            await app.start()
        except Exception as error:
            await app.crash(error)

    async def retire() -> None:
        await told_to_stop.wait()
        await app.retire()

    async with AsyncExitStack() as stack:
        if settings.http_port is not None:
            await stack.enter_async_context(serve_probes(settings.http_port, lambda: app.ready))
        scoring = asyncio.create_task(score())
        endings: list[asyncio.Future[Any]] = [asyncio.create_task(retire()), app.failure]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _STOP_SECONDS)
        scoring.cancel()
    if app.failure.done():
        raise app.failure.result()
