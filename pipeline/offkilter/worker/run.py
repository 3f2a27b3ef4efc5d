"""A worker's life: check the topics, score until told to stop, leave cleanly."""

import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from offkilter.engine.graphs import load_graph
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.refusals import AccessDeniedError
from offkilter.worker.app import ScoringApp
from offkilter.worker.logs import quieten_libraries
from offkilter.worker.memory import collect_seldom, share_one_heap
from offkilter.worker.models import Models, Route, fetch_model, try_out
from offkilter.worker.probes import serve_probes
from offkilter.worker.settings import WorkerSettings
from offkilter.worker.topics import needs, prepare_topics

log = logging.getLogger(__name__)

_STOP_SECONDS = 10


def run_worker(routes: Sequence[Route], settings: WorkerSettings, cluster: Cluster) -> None:
    """Returns after SIGTERM or SIGINT; raises after any failure."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is work to commit
    quieten_libraries()
    share_one_heap()
    try:
        _run(routes, settings, cluster)
    except AccessDeniedError as error:
        raise AccessDeniedError(f"{error}. {needs(settings)}") from error


def _run(routes: Sequence[Route], settings: WorkerSettings, cluster: Cluster) -> None:
    models = Models(routes, settings, partial(fetch_model, cluster, settings))
    for trained in models.served:
        load_graph(trained.graphs["score"], settings.device)  # a wrong device shows at once
    partitions = prepare_topics(settings, cluster)
    for trained in models.served:  # before joining the group, which a long pause would lose
        engine = try_out(trained, settings.device)
        log.info(
            "model %s %s on %s, with %d bytes of state for each asset",
            *(trained.detector, trained.version, engine.device, engine.fleet.layout.itemsize),
        )
    collect_seldom()
    asyncio.run(_serve(models, settings, cluster, partitions))


async def _serve(
    models: Models, settings: WorkerSettings, cluster: Cluster, partitions: dict[str, int]
) -> None:
    app = ScoringApp(models, settings, cluster, partitions)
    # A thread for each owner, so that one partition's restore holds up no other's alerts.
    app.loop.set_default_executor(ThreadPoolExecutor(partitions[settings.scored] + 1))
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
        if (port := settings.http_port) is not None:
            probes = serve_probes(settings.http_host, port, lambda: app.ready, lambda: app.alive)
            await stack.enter_async_context(probes)
        scoring, watching = asyncio.create_task(score()), asyncio.create_task(app.watch())
        endings: list[asyncio.Future[Any]] = [asyncio.create_task(retire()), app.failure]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _STOP_SECONDS)
        scoring.cancel()
    if app.failure.done():
        raise app.failure.result()
