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

from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.score.sessions import load_graph
from offkilter.engine.smoke_test import smoke_test
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.model_topic import fetch_model_files
from offkilter.kafka.refusals import AccessDeniedError
from offkilter.model.format import from_files
from offkilter.runtime.models import ModelRegistry, Route
from offkilter.runtime.settings import WorkerSettings
from offkilter.worker.app import ScoringApp
from offkilter.worker.faust_internals import fetch_whole_batches
from offkilter.worker.logs import quieten_libraries
from offkilter.worker.memory import collect_seldom, share_one_heap
from offkilter.worker.probes import serve_probes
from offkilter.worker.topics import needs, prepare_topics

log = logging.getLogger(__name__)

_STOP_SECONDS = 10


def run_worker(routes: Sequence[Route], settings: WorkerSettings, cluster: Cluster) -> None:
    """Returns after SIGTERM or SIGINT; raises after any failure."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # There is nothing to commit yet.
    quieten_libraries()
    share_one_heap()
    try:
        _run(routes, settings, cluster)
    except AccessDeniedError as error:
        raise AccessDeniedError(f"{error}. {needs(settings)}") from error


def _run(routes: Sequence[Route], settings: WorkerSettings, cluster: Cluster) -> None:
    models = ModelRegistry(routes, settings, partial(_fetch_model, cluster, settings))
    for trained in models.served:
        load_graph(trained.graphs["score"], settings.device)  # A wrong device then shows at once.
    partitions = prepare_topics(settings, cluster)
    for trained in models.served:  # This compiles, which would take too long inside the group.
        engine = smoke_test(trained, settings.device)
        message = "model %s %s on %s, with %d bytes of state for each asset"
        log.info(message, trained.detector, trained.version, engine.device, engine.snapshot_bytes)
    collect_seldom()
    fetch_whole_batches()
    asyncio.run(_serve(models, settings, cluster, partitions))


def _fetch_model(cluster: Cluster, settings: WorkerSettings, version: str) -> ModelArtifact:
    files = fetch_model_files(cluster, settings, version)
    trained = from_files(files.__getitem__, settings.models)
    if trained.version != version:
        raise InputError(
            f"{settings.models} holds {trained.version} in place of the model {version}"
        )
    return trained


async def _serve(
    models: ModelRegistry, settings: WorkerSettings, cluster: Cluster, partitions: dict[str, int]
) -> None:
    app = ScoringApp(models, settings, cluster, partitions)
    # Each partition has a thread, so that one's restore holds up no other's alerts.
    app.loop.set_default_executor(ThreadPoolExecutor(partitions[settings.scored] + 4))
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        app.loop.add_signal_handler(number, told_to_stop.set)

    async def retire() -> None:
        await told_to_stop.wait()
        await app.retire()

    async with AsyncExitStack() as stack:
        if (port := settings.http_port) is not None:
            probes = serve_probes(settings.http_host, port, lambda: app.ready, lambda: app.alive)
            await stack.enter_async_context(probes)
        scoring = asyncio.create_task(app.or_fail(app.start()))
        watching = asyncio.create_task(app.or_fail(app.watch()))
        endings: list[asyncio.Future[Any]] = [asyncio.create_task(retire()), app.failure]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _STOP_SECONDS)
        scoring.cancel()
    if app.failure.done():
        raise app.failure.result()
