"""Attaches to a Bolt `App` or `AsyncApp`, as a global middleware."""

import asyncio
import inspect
import logging
import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, override

from slack_bolt import App, BoltRequest, BoltResponse
from slack_bolt.async_app import AsyncApp
from slack_bolt.middleware import Middleware
from slack_bolt.middleware.async_middleware import AsyncMiddleware
from slack_bolt.request.async_request import AsyncBoltRequest

from hellig.chat import ConfigError
from hellig.chat.hosts import HostService
from hellig_slack.api import Json
from hellig_slack.hosted import HostedAdapter, get_preview, get_token

log = logging.getLogger("hellig.slack")

# A web framework that mounts the app gives no sign of starting. This lets its module finish.
AUTOSTART_SECONDS = 1.0
CLAIM_TIMEOUT_SECONDS = 10


def attach_host(app: object, service: HostService) -> BoltHost | None:
    if not isinstance(app, App | AsyncApp):
        return None
    if app.installation_store or not app.client.token:
        raise ConfigError(
            "bot.attach_app(app) needs a Bolt app with one bot token, as in App(token=...). "
            "An app with OAuth or `authorize` has no token for timers and catch-up to use."
        )
    service.protect_secret(app.client.token)
    return BoltHost(app, service)


class BoltHost(Middleware, AsyncMiddleware):
    name = "slack"

    def __init__(self, app: App | AsyncApp, service: HostService) -> None:
        self._app, self._service = app, service
        self.is_blocking = isinstance(app, App)
        self._adapter = HostedAdapter(app.client)  # This validates the token and the URL.
        self._has_started = False
        self._socket_clients: set[object] = set()
        app.use(self)
        self._hook_socket_mode()
        self._hook_server()
        service.start_after(AUTOSTART_SECONDS)

    def create_adapter(self) -> HostedAdapter:
        self._adapter, self._has_started = HostedAdapter(self._app.client), True
        return self._adapter

    @override
    def process(
        self, *, req: BoltRequest, resp: BoltResponse, next: Callable[[], BoltResponse]
    ) -> BoltResponse:
        if self._may_claim(req.body):
            claim = self._service.submit(self._claim_payload(req.body))
            if response := claim.result(2 * CLAIM_TIMEOUT_SECONDS):
                return response
        return next()

    @override
    async def async_process(
        self,
        *,
        req: AsyncBoltRequest,
        resp: BoltResponse,
        next: Callable[[], Awaitable[BoltResponse]],
    ) -> BoltResponse:
        if self._may_claim(req.body) and (
            response := await self._service.run(self._claim_payload(req.body))
        ):
            return response
        return await next()

    def _may_claim(self, payload: Json) -> bool:
        service = self._service
        if not self._has_started:
            service.start()
        if preview := get_preview(payload):
            return service.may_claim(*preview)
        if event := payload.get("event"):
            return event.get("type") == "channel_id_changed" and service.is_running
        return service.may_own_token(get_token(payload))

    async def _claim_payload(self, payload: Json) -> BoltResponse | None:
        try:
            inbox = await self._service.get_inbox()
        except Exception:  # The engine has logged why it did not start.
            return None
        try:
            async with asyncio.timeout(CLAIM_TIMEOUT_SECONDS):
                body = await self._adapter.claim_payload(inbox, payload)
        except Exception as error:
            log.warning("slack: an event was not stored, so not acknowledged: %r", error)
            return BoltResponse(status=503, body="not stored")
        return None if body is None else BoltResponse(status=200, body=body or "")

    def _hook_socket_mode(self) -> None:
        """A Socket Mode handler asks the app's client for a URL at each connection."""
        open_connection, service = self._app.client.apps_connections_open, self._service

        async def note_socket() -> None:
            self._adapter.note_new_socket()

        async def open_connection_async(**arguments: Any) -> Any:
            # The SDK would retry an exception for ever. The engine logs its own failure.
            await asyncio.wait([asyncio.wrap_future(service.start())])
            if service.is_running:
                await service.run(note_socket())
            return await open_connection(**arguments)  # type: ignore[misc]

        @wraps(open_connection)
        def open_and_start(**arguments: Any) -> Any:
            # Bolt gives the app no reference to its handler, so take the caller's.
            self._hook_close(sys._getframe(1).f_locals.get("self"))
            service.protect_secret(arguments.get("app_token") or "")
            if not self.is_blocking:
                return open_connection_async(**arguments)
            service.start().result()
            service.submit(note_socket())
            return open_connection(**arguments)

        self._app.client.apps_connections_open = open_and_start  # type: ignore[method-assign]

    def _hook_close(self, client: Any) -> None:
        if not hasattr(client, "socket_mode_request_listeners") or client in self._socket_clients:
            return
        self._socket_clients.add(client)
        close = client.close

        def stop_service() -> Any:
            self._socket_clients.discard(client)
            return None if self._socket_clients else self._service.stop()

        def close_and_stop() -> None:
            close()
            if stopped := stop_service():
                stopped.result()

        async def close_and_stop_async() -> None:
            await close()
            if stopped := stop_service():
                await asyncio.wrap_future(stopped)

        client.close = (
            close_and_stop_async if inspect.iscoroutinefunction(close) else close_and_stop
        )

    def _hook_server(self) -> None:
        """Follow Bolt's own HTTP servers: `App.start`, and `AsyncApp.start` or `web_app`."""
        app, service = self._app, self._service
        if isinstance(app, App):
            start = app.start

            @wraps(start)
            def start_with_service(*arguments: Any, **keywords: Any) -> None:
                service.start().result()
                try:
                    start(*arguments, **keywords)
                finally:
                    service.stop().result()

            app.start = start_with_service  # type: ignore[method-assign]
            return
        get_server = app.server

        async def run_service(_: object) -> Any:
            await asyncio.wrap_future(service.start())
            yield
            await asyncio.wrap_future(service.stop())

        @wraps(get_server)
        def get_server_with_service(*arguments: Any, **keywords: Any) -> Any:
            server = get_server(*arguments, **keywords)
            if run_service not in server.web_app.cleanup_ctx:
                server.web_app.cleanup_ctx.append(run_service)
            return server

        app.server = get_server_with_service  # type: ignore[method-assign]
