"""The worker's only HTTP: whether it is alive, and whether it is ready."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve_probes(port: int, is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if is_ready() else web.Response(status=503)

    probes = web.Application()
    probes.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(probes, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        log.info("probes at http://127.0.0.1:%d", runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()
