"""The one HTTP server: webhooks, flow starts, probes and metrics. Off unless configured."""

import contextlib
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

lazy from aiohttp import web

from hellig.chat import SupportsHttpRoutes, TakesWebhooks
from hellig.engine.observer import log
from hellig.engine.service.engine import Engine
from hellig.errors import ConfigError
lazy from hellig.http.asgi import AsgiApp
lazy from hellig.http.server import create_application, listen

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8080

_ADDRESS = re.compile(
    r"(?:(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})", re.ASCII
)


def serve_http(
    engine: Engine, settings: Mapping[str, str], asgi_app: AsgiApp | None = None
) -> AbstractAsyncContextManager[None]:
    """Serve the routes while the block runs: through `asgi_app`, or else on a port if needed."""
    routes = _collect_adapter_routes(engine)
    if asgi_app:
        return asgi_app.serve_routes(create_application(engine, routes, settings))
    has_console = bool(settings.get("HELLIG_CONSOLE_TOKEN"))
    if not (address := settings.get("HELLIG_HTTP", "")) and not (routes or has_console):
        if settings.get("HELLIG_HTTP_TOKEN"):
            log.warning("HELLIG_HTTP_TOKEN has no effect until you set HELLIG_HTTP to a port.")
        return contextlib.nullcontext()
    host, port = read_address(address or str(DEFAULT_PORT))
    return listen(create_application(engine, routes, settings), host, port)


def _collect_adapter_routes(engine: Engine) -> list[web.RouteDef]:
    routes: list[web.RouteDef] = []
    for inbox in engine.inboxes.values():
        adapter = inbox.platform.adapter
        if isinstance(adapter, TakesWebhooks):
            routes += (web.post(*route) for route in adapter.webhooks(inbox).items())
        if isinstance(adapter, SupportsHttpRoutes):
            routes += adapter.get_http_routes(inbox)
    return routes


def read_address(text: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text)
    if not found or int(found["port"]) > 65535:
        raise ConfigError(
            f"HELLIG_HTTP is {text[:80]!r}. Set it to a port, such as 8080, which listens on "
            "loopback only, or to HOST:PORT, such as 0.0.0.0:8080."
        )
    return found["ipv6"] or found["host"] or LOOPBACK, int(found["port"])
