"""The routes, the rules that all of them share, and the socket."""

import asyncio
import contextlib
import errno
from collections.abc import AsyncIterator, Iterable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from hellig.engine.observer import log
from hellig.engine.service.engine import Engine
from hellig.errors import ConfigError
from hellig.http.metrics import Metrics
from hellig.http.probes import Readiness, alive
from hellig.http.triggers import TriggerRoutes
from hellig.store import StoreError
lazy from hellig.console import Authenticator, add_console

BODY_BYTES = 2**20
BODY_SECONDS = 10
_FINISH_SECONDS = 5


def create_application(
    engine: Engine, adapter_routes: Iterable[web.RouteDef], settings: Mapping[str, str]
) -> web.Application:
    app = web.Application(client_max_size=BODY_BYTES, middlewares=[_guard])
    engine.observer.forward_to(metrics := Metrics(engine))
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", Readiness(engine).handle)
    app.router.add_get("/metrics", metrics.handle)
    if token := settings.get("HELLIG_HTTP_TOKEN"):
        routes = TriggerRoutes(engine.triggers, engine.app.flows, token)
        app.router.add_post("/flows/{name}", routes.start_flow)
        app.router.add_post("/signals/{name}", routes.send_signal)
    if token := settings.get("HELLIG_CONSOLE_TOKEN"):
        add_console(app, lambda: engine, Authenticator(token))
    app.add_routes(adapter_routes)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.http_exception is None:
        await _read_body(request)
    try:
        return await handler(request)
    except StoreError:
        headers = {"Retry-After": "1"}
        raise web.HTTPServiceUnavailable(
            text="Not stored. Send it again.", headers=headers
        ) from None


async def _read_body(request: web.Request) -> None:
    """Read it within the limits, so that no handler can wait for a large or slow one."""
    if (request.content_length or 0) > BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(BODY_BYTES, request.content_length or 0)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            await request.read()
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    except ConnectionError, web.RequestPayloadError:
        raise web.HTTPBadRequest(text="The body is incomplete.") from None


@contextlib.asynccontextmanager
async def set_up_runner(app: web.Application) -> AsyncIterator[web.AppRunner]:
    # No platform compresses its requests, and a small compressed body can be a huge one.
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=_FINISH_SECONDS
    )
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def listen(app: web.Application, host: str, port: int) -> AsyncIterator[None]:
    async with set_up_runner(app) as runner:
        site = web.TCPSite(runner, host, port, backlog=1024)
        try:
            await site.start()
        except (OSError, UnicodeError) as error:
            busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
            raise ConfigError(
                f"Cannot listen on {host}:{port}: "
                f"{'another program is using that port' if busy else error}. "
                "Set HELLIG_HTTP to a free PORT, or to HOST:PORT with an address of this machine."
            ) from None
        paths = ", ".join(route.canonical for route in app.router.resources())
        log.info("HTTP: listening on %s:%d for %s.", host, runner.addresses[0][1], paths)
        yield
