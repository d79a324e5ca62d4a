"""Socket Mode: keeps one connection open, and replaces it without a gap when Slack asks."""

import asyncio
import logging
from functools import partial
from typing import Any, override

from slack_sdk.socket_mode.aiohttp import SocketModeClient

from hellig.chat import Inbox
from hellig_slack.api import Json, decode_json, encode_json
from hellig_slack.dispatcher import Dispatcher
from hellig_slack.workspace import Workspace

log = logging.getLogger("hellig.slack")

PING_INTERVAL_SECONDS = 5.0  # A pong that takes over half of this ends the connection.
PLANNED_REASONS = ("warning", "refresh_requested")


class Connection(SocketModeClient):
    """One socket."""

    def __init__(self, workspace: Workspace, dispatcher: Dispatcher, url: str) -> None:
        super().__init__(
            workspace.settings.app_token,
            logger=workspace.api.sdk_logger,
            web_client=workspace.api.sdk,
            auto_reconnect_enabled=False,
            ping_interval=PING_INTERVAL_SECONDS,
        )
        self.wss_uri = url
        self.ready = asyncio.Event()
        self._dispatcher = dispatcher
        self._loop = asyncio.get_running_loop()
        self._disconnect_reason: asyncio.Future[str] = self._loop.create_future()
        self._request_tasks: set[asyncio.Task[Any]] = set()

    @override
    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        """Leave reconnection to `listen`: the SDK closes the old socket first, leaving a gap."""

    async def wait_for_disconnect(self) -> str:
        """Wait until the socket is closed, silent or about to close, and return the reason."""
        reason = self._disconnect_reason
        # The SDK calls no listener when a connection drops.
        while not reason.done() and await self.is_connected():
            await asyncio.wait([reason], timeout=0.25)
        return reason.result() if reason.done() else "closed or silent"

    async def drain_and_close(self) -> None:
        try:
            if self._request_tasks:
                await asyncio.wait(self._request_tasks, timeout=2)
        finally:
            for task in self._request_tasks:
                task.cancel()
            await self.close()  # type: ignore[no-untyped-call]

    @override
    async def enqueue_message(self, message: str) -> None:
        """Handle a frame at once. The SDK's queue and listeners cost a tenth of a message's CPU."""
        try:
            envelope = decode_json(message)
            if envelope.get("type") == "disconnect" and not self._disconnect_reason.done():
                self._disconnect_reason.set_result(envelope.get("reason") or "no reason given")
            elif "envelope_id" not in envelope:
                return
            elif (is_ready := self.ready.is_set()) and not self._dispatcher.is_relevant(
                envelope["payload"]
            ):
                await self._acknowledge(envelope["envelope_id"])
            else:
                request = self._handle_request(envelope, is_ready)
                task = asyncio.Task(request, loop=self._loop, eager_start=True)
                self._request_tasks.add(task)
                task.add_done_callback(self._request_tasks.discard)
        except Exception as error:  # The SDK would pause the socket, and log nothing.
            log.warning("slack: a frame could not be handled: %r", error)

    async def _handle_request(self, envelope: Json, is_relevant: bool) -> None:
        try:
            if not is_relevant:  # It is unknown until the connection is ready.
                await self.ready.wait()
                is_relevant = self._dispatcher.is_relevant(envelope["payload"])
            acknowledge = partial(self._acknowledge, envelope["envelope_id"])
            if is_relevant:
                await self._dispatcher.dispatch(envelope["payload"], acknowledge)
            else:
                await acknowledge()
        except Exception as error:
            log.warning("slack: an event was not stored, so not acknowledged: %r", error)

    async def _acknowledge(self, envelope_id: str, body: Json | None = None) -> None:
        payload = f',"payload":{encode_json(body)}' if body else ""
        assert self.current_session
        try:  # noqa: SIM105
            await self.current_session.send_str(
                f'{{"envelope_id":{encode_json(envelope_id)}{payload}}}'
            )
        except ConnectionError:
            pass  # Slack will deliver it again.


async def listen(workspace: Workspace, inbox: Inbox, dispatcher: Dispatcher, url: str) -> None:
    loop = asyncio.get_running_loop()
    connections: list[Connection] = []  # Two while one replaces the other.
    try:
        while True:
            started_at = loop.time()
            current = Connection(workspace, dispatcher, url or await workspace.fetch_socket_url())
            connections.append(current)
            url = ""
            try:
                async with asyncio.timeout(PING_INTERVAL_SECONDS):
                    await current.connect()  # type: ignore[no-untyped-call]
            except TimeoutError:
                raise ConnectionError("could not open a socket to Slack") from None
            overlapped = len(connections) > 1 and await connections[0].is_connected()
            await inbox.connected(workspace.describe_identity(), missed=not overlapped)
            current.ready.set()
            if len(connections) > 1:
                await asyncio.sleep(1)  # For events that are in flight to the old socket.
                await connections.pop(0).drain_and_close()
            if (reason := await current.wait_for_disconnect()) not in PLANNED_REASONS:
                inbox.disconnected(f"the socket ended ({reason})")
                await connections.pop().drain_and_close()
                await asyncio.sleep(started_at + 1 - loop.time())
    finally:
        await asyncio.gather(*(connection.drain_and_close() for connection in connections))
