"""A worker's life: check the topics, score until told to stop, leave cleanly."""

import asyncio
import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any

import numpy as np

from offkilter.engine.engine import Engine
from offkilter.engine.trained import Trained
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.refusals import AccessDeniedError
from offkilter.readings.columns import Readings
from offkilter.worker.app import ScoringApp
from offkilter.worker.logs import quieten_libraries
from offkilter.worker.memory import collect_seldom, share_one_heap
from offkilter.worker.probes import serve_probes
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.topics import needs, prepare_topics

log = logging.getLogger(__name__)

_STOP_SECONDS = 10


def run_worker(trained: Trained, settings: WorkerSettings, cluster: Cluster) -> None:
    """Returns after SIGTERM or SIGINT; raises after any failure."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is work to commit
    quieten_libraries()
    share_one_heap()
    try:
        _run(trained, settings, cluster)
    except AccessDeniedError as error:
        raise AccessDeniedError(f"{error}. {needs(settings)}") from error


def _run(trained: Trained, settings: WorkerSettings, cluster: Cluster) -> None:
    engine = Engine(trained, device=settings.device)
    partitions = prepare_topics(settings, cluster)
    _compile(engine)
    log.info(
        "model %s %s on %s, with %d bytes of state for each asset",
        *(trained.detector, trained.version, engine.device, engine.fleet.bytes_per_asset),
    )
    collect_seldom()
    asyncio.run(_serve(trained, settings, cluster, partitions))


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
    # A thread for each owner, so that one partition's restore holds up no other's alerts.
    app.loop.set_default_executor(ThreadPoolExecutor(partitions + 1))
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
            probes = serve_probes("127.0.0.1", settings.http_port, lambda: app.ready, lambda: True)
            await stack.enter_async_context(probes)
        scoring = asyncio.create_task(score())
        endings: list[asyncio.Future[Any]] = [asyncio.create_task(retire()), app.failure]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _STOP_SECONDS)
        scoring.cancel()
    if app.failure.done():
        raise app.failure.result()
