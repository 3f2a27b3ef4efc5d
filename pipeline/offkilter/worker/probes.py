"""The worker's only HTTP: whether it is alive, whether it is ready, and its metrics."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from offkilter.errors import InputError

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve_probes(
    host: str, port: int, is_ready: Callable[[], bool], is_alive: Callable[[], bool]
) -> AsyncIterator[None]:
    """Served on the caller's event loop, so that a blocked loop fails the probes by timeout."""
    probes = web.Application()
    probes.router.add_get("/healthz", _probe("alive", is_alive))
    probes.router.add_get("/readyz", _probe("ready", is_ready))
    probes.router.add_get("/metrics", make_aiohttp_handler())
    runner = web.AppRunner(probes, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, host, port)
        yield
    finally:
        await runner.cleanup()


def _probe(state: str, holds: Callable[[], bool]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        if holds():
            return web.Response(text=f"{state}\n")
        return web.Response(text=f"not {state}\n", status=503)

    return answer


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}): "
            "choose another --http-host or --http-port"
        ) from error
    for bound_host, bound_port, *_ in runner.addresses:
        name = f"[{bound_host}]" if ":" in bound_host else bound_host
        log.info("probes at http://%s:%d", name, bound_port)
