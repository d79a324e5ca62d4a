"""Updates by webhook. An update is stored first, and acknowledged by the response."""

import asyncio
import hmac
import json
import time
from contextlib import suppress

lazy from aiohttp import web

from hellig.chat import BadFormat, ConfigError, Inbox, Refused
from hellig_telegram.api import BotApi, Json
from hellig_telegram.backlog import wait_until_drained
from hellig_telegram.config import Config
from hellig_telegram.errors import UnlistedError
from hellig_telegram.intake import ALLOWED_UPDATES, Intake
from hellig_telegram.stored_parts import StoredParts

BACKLOG_TIMEOUT = 130.0  # Telegram retries a failed delivery after at most 120 s.
STARTUP_TIMEOUT = 15.0
SWEEP_INTERVAL = 5.0  # For parts that a replica buffered before it crashed.


class Webhook:
    def __init__(self, api: BotApi, config: Config, intake: Intake) -> None:
        self._api = api
        self._config = config
        self._intake = intake
        self._parts = StoredParts(intake)
        self._connected = asyncio.Event()
        self._flush_requested = asyncio.Event()

    async def listen(self, inbox: Inbox, bot_user: Json) -> None:
        await self._register_webhook()
        await self._intake.connect(inbox, bot_user)
        self._connected.set()
        self._intake.register_commands(inbox)
        drain = asyncio.create_task(wait_until_drained(self._api, BACKLOG_TIMEOUT))
        drain.add_done_callback(lambda _: self._flush_requested.set())
        try:
            await self._flush_parts(inbox, drain)
        finally:
            drain.cancel()

    async def _flush_parts(self, inbox: Inbox, drain: asyncio.Task[bool]) -> None:
        connected_at, catching_up = time.time(), True
        while True:
            self._flush_requested.clear()
            is_drain_done = drain.done()
            # The backlog may hold the rest of a message that was buffered before the downtime.
            due_times = await self._parts.flush(inbox, 0 if is_drain_done else connected_at)
            if catching_up and is_drain_done and drain.result() and not due_times:
                catching_up = False
                inbox.caught_up()
            delay = min([SWEEP_INTERVAL, *(due_at - time.time() for due_at in due_times)])
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flush_requested.wait(), delay)

    async def _register_webhook(self) -> None:
        params = {
            "url": self._config.webhook_url,
            "secret_token": self._config.webhook_secret,
            "allowed_updates": ALLOWED_UPDATES,
        }
        try:
            await self._api.call("setWebhook", params)
        except (Refused, BadFormat, UnlistedError) as error:
            reason = str(error).lower()
            if "temporary" in reason or not ("webhook" in reason or "url" in reason):
                raise
            raise ConfigError(
                f"Telegram refused TELEGRAM_WEBHOOK_URL ({error}). "
                "It must be a public https:// address, on port 443, 80, 88 or 8443."
            ) from None

    async def handle_request(self, inbox: Inbox, request: web.Request) -> web.Response:
        received = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
        expected = self._config.webhook_secret
        if not hmac.compare_digest(received.encode(errors="replace"), expected.encode()):
            return web.Response(status=401, text="Wrong secret token.")
        try:
            update = json.loads(await request.read())
        except ValueError, RecursionError:
            update = None
        if not isinstance(update, dict):
            return web.Response(status=400, text="Expected an update, as a JSON object.")
        try:
            async with asyncio.timeout(STARTUP_TIMEOUT):
                await self._connected.wait()
        except TimeoutError:
            return web.Response(status=503, text="Still starting.")
        if await self._parts.store_update(inbox, update):
            self._flush_requested.set()
        return web.Response()
