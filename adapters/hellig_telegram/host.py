"""Attaches to a python-telegram-bot `Application`.

Its `Updater` acknowledges an update once `update_queue.put` returns, by polling and by webhook.
So Hellig stores its own updates inside that call; a handler would run after the acknowledgement.
"""

import asyncio
import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, override

from cachetools import LRUCache
from telegram import Update
from telegram.ext import Application, InvalidCallbackData

from hellig.chat import Inbox
from hellig.chat.hosts import Declined, HostedInbox, HostService, Preview
from hellig_telegram import backlog, webhook
from hellig_telegram.adapter import TelegramAdapter
from hellig_telegram.api import Json
from hellig_telegram.config import Config

log = logging.getLogger("hellig.telegram")

type App = Application[Any, Any, Any, Any, Any, Any]

RETRY_SECONDS = 1.0


def attach_host(app: object, service: HostService) -> ApplicationHost | None:
    if not isinstance(app, Application):
        return None
    service.protect_secret(app.bot.token)
    return ApplicationHost(app, service)


class HostedAdapter(TelegramAdapter):
    is_attached = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.limits = dataclasses.replace(self.limits, backlog_seconds=webhook.BACKLOG_TIMEOUT)
        self._connected = asyncio.Event()

    @override
    async def listen(self, inbox: Inbox) -> None:
        await self._intake.connect(inbox, self._bot_user)
        self._connected.set()
        if await backlog.wait_until_drained(self._client, self.limits.backlog_seconds):
            inbox.caught_up()
        await asyncio.Event().wait()

    @override
    def webhooks(self, inbox: Inbox) -> Mapping[str, Any]:
        return {}

    async def claim_update(self, inbox: HostedInbox, update: Json) -> bool:
        """Store `update` if it is Hellig's, and return whether it is."""
        async with asyncio.timeout(webhook.STARTUP_TIMEOUT):
            await self._connected.wait()
        try:
            return await self._intake.store_update(inbox, update)
        except Declined:
            return False


class ApplicationHost:
    name = "telegram"
    is_blocking = False

    def __init__(self, app: App, service: HostService) -> None:
        self._app, self._service = app, service
        config = Config.read({"TELEGRAM_BOT_TOKEN": app.bot.token})
        self._config = dataclasses.replace(
            config, method_url=app.bot.base_url, file_url=app.bot.base_file_url
        )
        self._adapter: HostedAdapter
        self._queued = LRUCache[int, bool](10_000)  # Ids of updates that were declined in `put`.
        self._hook_queue()
        self._hook_application()

    def create_adapter(self) -> HostedAdapter:
        self._adapter = HostedAdapter(self._config)
        return self._adapter

    def _hook_queue(self) -> None:
        put = self._app.update_queue.put

        async def claim_or_put(update: object) -> None:
            if isinstance(update, Update) and self._may_claim(update):
                if await self._claim_update(update):
                    return
                self._queued[update.update_id] = True
            await put(update)

        self._app.update_queue.put = claim_or_put  # type: ignore[method-assign, assignment]

    def _hook_application(self) -> None:
        """An `Application` takes no new attribute, and calls `post_init` only in `run_*`."""
        host, service = self, self._service

        class AttachedApplication(type(self._app)):  # type: ignore[misc]
            __slots__ = ()

            async def initialize(self) -> None:
                await super().initialize()
                await asyncio.wrap_future(service.start())

            async def start(self) -> None:
                await super().start()
                await asyncio.wrap_future(service.start())

            async def stop(self) -> None:
                await super().stop()
                await asyncio.wrap_future(service.stop())

            async def shutdown(self) -> None:
                if not self.running:
                    await asyncio.wrap_future(service.stop())
                await super().shutdown()

            async def process_update(self, update: object) -> None:
                """A custom webhook may call this itself, bypassing the queue."""
                if not (
                    isinstance(update, Update)
                    and not (self.updater and self.updater.running)
                    and not host._queued.pop(update.update_id, False)
                    and host._may_claim(update)
                    and await host._claim_update(update)
                ):
                    await super().process_update(update)

        self._app.__class__ = AttachedApplication

    def _may_claim(self, update: Update) -> bool:
        if preview := _get_preview(update):
            return self._service.may_claim(*preview)
        if update.message:
            return self._service.is_running
        return self._service.may_own_token(_get_token(update))

    async def _claim_update(self, update: Update) -> bool:
        while self._service.is_running:
            try:
                return await self._service.run(self._store_update(update))
            except Exception as error:
                # Raising would make the poller fetch its whole batch again, for the host too.
                if not (self._app.updater and self._app.updater.running):
                    raise
                log.warning("Could not store an update, so it waits unacknowledged: %r", error)
                await asyncio.sleep(RETRY_SECONDS)
        return False

    async def _store_update(self, update: Update) -> bool:
        inbox = await self._service.get_inbox()
        if (preview := _get_preview(update)) and not await inbox.is_candidate(preview):
            return False
        if not (query := update.callback_query):
            return await self._adapter.claim_update(inbox, _encode_update(update))
        token = _get_token(update)
        if not (query.message and await inbox.owns_token(str(query.message.chat.id), token)):
            return False
        data = _encode_update(update)
        data["callback_query"]["data"] = token
        return await self._adapter.claim_update(inbox, data)


def _get_preview(update: Update) -> Preview | None:
    """Summarize a message. Return None for a group's migration, and for any other update."""
    message = update.message
    if not message or message.migrate_to_chat_id or message.migrate_from_chat_id:
        return None
    text = message.text or message.caption or ""
    return Preview(str(message.chat.id), "", text, message.date.timestamp())


def _encode_update(update: Update) -> Json:
    """Return the update as Telegram sent it. The SDK adds `False` for some absent fields."""

    def drop_false(data: Json) -> Json:
        return {
            key: drop_false(value) if isinstance(value, dict) else value
            for key, value in data.items()
            if value is not False
        }

    return drop_false(update.to_dict())


def _get_token(update: Update) -> str:
    data: object = update.callback_query and update.callback_query.data
    if isinstance(data, InvalidCallbackData):  # The host has `arbitrary_callback_data`.
        data = data.callback_data
    return data if isinstance(data, str) else ""
