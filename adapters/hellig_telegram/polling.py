"""Long polling. An update is stored first, and acknowledged by the next poll's offset."""

import asyncio
import logging
import time
from contextlib import suppress

from hellig.chat import Inbox
from hellig_telegram import backlog
from hellig_telegram.api import BotApi, Json
from hellig_telegram.batching import BATCH_SIZE, PollBuffer
from hellig_telegram.config import Config
from hellig_telegram.errors import (
    ConflictError,
    MethodNotFoundError,
    UnknownOutcomeError,
    UnlistedError,
)
from hellig_telegram.intake import ALLOWED_UPDATES, Intake
from hellig_telegram.setup import WEBHOOK_CONFLICT, describe_webhook_removal

log = logging.getLogger("hellig.telegram")

BACKLOG_TIMEOUT = 60.0  # Covers a poll that times out, its retry, and thousands of updates.
LONG_POLL_SECONDS = 10
REQUEST_TIMEOUT = 15.0
REPOLL_INTERVAL = 0.55  # Asked for the same offset any sooner, Telegram returns one update only.
IDLE_INTERVAL = 0.05
POLLER_CONFLICT = (
    "Another program is polling with this TELEGRAM_BOT_TOKEN, and takes some of its messages. "
    "Stop it, or make a second bot with @BotFather."
)


class Poller:
    def __init__(self, api: BotApi, config: Config, intake: Intake) -> None:
        self._api = api
        self._config = config
        self._intake = intake

    async def listen(self, inbox: Inbox, bot_user: Json) -> None:
        try:
            await self._check_no_webhook()
            await self._intake.connect(inbox, bot_user)
            self._intake.register_commands(inbox)
            await self._poll_as_leader(inbox, bot_user)
        except ConflictError as conflict:
            reason = POLLER_CONFLICT
            if "webhook" in str(conflict).lower():
                reason = f"{WEBHOOK_CONFLICT} {describe_webhook_removal(self._config)}"
            log.error("Telegram answers 409 Conflict. %s", reason)
            raise

    async def _check_no_webhook(self) -> None:
        # If the check fails, the first poll reports the conflict.
        with suppress(MethodNotFoundError, UnlistedError, UnknownOutcomeError):
            info = await self._api.call("getWebhookInfo", {}, REQUEST_TIMEOUT)
            if isinstance(info, dict) and info.get("url"):
                raise ConflictError("a webhook is active")

    async def _poll_as_leader(self, inbox: Inbox, bot_user: Json) -> None:
        async def watch_leader() -> None:
            """A standby replica is caught up when the leader has acknowledged the backlog."""
            await asyncio.sleep(backlog.CHECK_INTERVAL)
            if await backlog.wait_until_drained(self._api, BACKLOG_TIMEOUT):
                inbox.caught_up()

        async def lead() -> None:
            if not watcher.cancel():  # A failover: there may be a new backlog.
                await self._intake.connect(inbox, bot_user)
            await self._poll(inbox)

        watcher = asyncio.create_task(watch_leader())
        try:
            await inbox.exclusively("polling", lead)
        finally:
            watcher.cancel()

    async def _poll(self, inbox: Inbox) -> None:
        buffer = PollBuffer()
        catching_up, previous_offset = True, None
        while True:
            offset = buffer.offset
            timeout = 0 if catching_up or buffer.has_parts else LONG_POLL_SECONDS
            params = {"offset": offset, "timeout": timeout, "allowed_updates": ALLOWED_UPDATES}
            batch = await self._api.call("getUpdates", params, REQUEST_TIMEOUT)
            await self._intake.store_updates(inbox, buffer.add_batch(batch, time.monotonic()))
            # With an unchanged offset, Telegram may return less than it has.
            is_last_batch = not batch or (len(batch) < BATCH_SIZE and offset != previous_offset)
            if catching_up and is_last_batch and not buffer.has_parts:
                catching_up = False
                inbox.caught_up()
            elif buffer.offset == offset:
                # Avoid a busy loop: a poll returns at once while anything is unacknowledged.
                await asyncio.sleep(REPOLL_INTERVAL if buffer.has_parts else IDLE_INTERVAL)
            previous_offset = offset
