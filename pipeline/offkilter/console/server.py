"""The console's HTTP. Nothing that it is sent changes anything."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from offkilter.console.board import Board
from offkilter.console.feeds import feeding
from offkilter.console.pages import TEMPLATES, View, incident_page, overview
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from offkilter.protocol.topics import GroupTopics

log = logging.getLogger(__name__)

_FILES = {"console.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def open_console(
    cluster: Cluster, topics: GroupTopics, host: str = "127.0.0.1", port: int = 0
) -> Iterator[str]:
    """Show what workers publish to these topics. Yields the address."""
    board = Board()
    with feeding(board, cluster, topics) as broken, serving(board, host, port, broken) as address:
        yield address


@contextmanager
def serving(
    board: Board, host: str = "127.0.0.1", port: int = 0, broken: Callable[[], bool] = lambda: False
) -> Iterator[str]:
    """Serve the board from a thread of its own. Yields the address."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    app = _application(board, broken, private=_is_loopback(host))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    try:
        yield asyncio.run_coroutine_threadsafe(_listen(runner, host, port), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    await runner.setup()
    site = web.TCPSite(runner, host, port)
    try:
        await site.start()
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: change --host or --port ({error.strerror})"
        ) from error
    if not _is_loopback(host):
        log.warning("the console has no login: all who can reach %s can read it", site.name)
    return site.name


def _application(board: Board, broken: Callable[[], bool], private: bool) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Else any site could read the console, by pointing a name of its own at loopback.
        if private and not _asks_for_loopback(request):
            raise web.HTTPForbidden(text="ask for localhost, or start the console with --host\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def fleet(request: web.Request) -> web.Response:
        try:
            view = msgspec.convert(dict(request.query), View, strict=False)
        except msgspec.ValidationError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from error
        return web.Response(text=overview(board, view), content_type="text/html")

    async def incident(request: web.Request) -> web.Response:
        page = incident_page(board, request.query.get("id", ""))
        return web.Response(text=page, content_type="text/html")

    async def file(request: web.Request) -> web.Response:
        name = request.path.removeprefix("/")
        return web.Response(text=TEMPLATES.get_template(name).render(), content_type=_FILES[name])

    async def health(_: web.Request) -> web.Response:
        return web.Response(status=503) if broken() else web.Response(text="alive\n")

    app = web.Application(middlewares=[guard])
    routes = {"": fleet, "incident": incident, "healthz": health} | dict.fromkeys(_FILES, file)
    app.add_routes(web.get(f"/{path}", handler) for path, handler in routes.items())
    return app


def _asks_for_loopback(request: web.Request) -> bool:
    try:
        return _is_loopback(request.url.host or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
