"""Passes updates to the inbox, whichever transport received them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from hellig.chat import Inbox, Message
from hellig_telegram.api import BotApi, Json
from hellig_telegram.ids import build_command_menu, get_person_id
from hellig_telegram.parsing import CallbackQuery, Migration, UpdateParser
from hellig_telegram.posts import truncate_text

log = logging.getLogger("hellig.telegram")

# Always sent: Telegram remembers an earlier value.
ALLOWED_UPDATES = '["message","callback_query"]'
MAX_COMMAND_COUNT = 100


class Intake:
    def __init__(self, api: BotApi) -> None:
        self._api = api
        self._background_tasks: set[asyncio.Task[None]] = set()
        self._parser: UpdateParser

    async def connect(self, inbox: Inbox, bot_user: Json) -> None:
        """Report a connection to `inbox`. Call it before `store_updates`."""
        self._parser = UpdateParser(bot_user, inbox.commands)
        # Telegram redelivers what was sent during downtime, and has no history to backfill from.
        await inbox.connected(get_person_id(bot_user), missed=False)

    async def close(self) -> None:
        for task in self._background_tasks:
            task.cancel()
        await asyncio.gather(*self._background_tasks, return_exceptions=True)

    async def store_updates(self, inbox: Inbox, groups: Iterable[Sequence[Json]]) -> None:
        """Store each group: one update, or all the parts of one message."""
        events: list[Message | CallbackQuery] = []
        for updates in groups:
            event = self._parser.parse_updates(updates)
            if isinstance(event, Migration):
                await self._store_by_chat(inbox, events)
                await inbox.moved(event.old_chat, event.new_chat)
                events = []
            elif event is not None:
                events.append(event)
        await self._store_by_chat(inbox, events)

    async def store_update(self, inbox: Inbox, update: Json) -> bool:
        """Store one update for a host. Return whether it was a message or a click."""
        event = self._parser.parse_updates([update])
        if isinstance(event, Migration):
            await inbox.moved(event.old_chat, event.new_chat)
        elif event is not None:
            await self._store_in_order(inbox, [event])
            return True
        return False

    async def _store_by_chat(self, inbox: Inbox, events: list[Message | CallbackQuery]) -> None:
        """Keep each chat's order, while letting chats share a commit."""
        clicked_chats = {e.click.chat for e in events if isinstance(e, CallbackQuery) and e.click}
        if not clicked_chats:
            return await self._store_in_order(inbox, events)
        queues: defaultdict[str, list[Message | CallbackQuery]] = defaultdict(list)
        for event in events:
            source = event.address if isinstance(event, Message) else event.click
            queues[source.chat if source and source.chat in clicked_chats else ""].append(event)
        writes = (self._store_in_order(inbox, queue) for queue in queues.values())
        for error in await asyncio.gather(*writes, return_exceptions=True):
            if error is not None:
                raise error

    async def _store_in_order(self, inbox: Inbox, events: list[Any]) -> None:
        for event_type, group in groupby(events, type):
            if event_type is Message:
                await inbox.accept(*group)
                continue
            for query_id, click in group:
                notice = await inbox.click(click) if click else None
                text = notice and truncate_text(notice, 200)
                params = {"callback_query_id": query_id, "text": text}
                self._call_in_background("answerCallbackQuery", params)

    def register_commands(self, inbox: Inbox) -> None:
        commands = [
            {"command": name, "description": truncate_text(entry.description.strip() or name, 256)}
            for name, entry in build_command_menu(inbox.commands).items()
        ]
        if len(commands) > MAX_COMMAND_COUNT:
            log.warning("Telegram lists %d commands; the rest work when typed.", MAX_COMMAND_COUNT)
        self._call_in_background("setMyCommands", {"commands": commands[:MAX_COMMAND_COUNT]})

    def _call_in_background(self, method: str, params: Json) -> None:
        """Make a request that intake neither waits for nor depends on."""

        def log_failure(task: asyncio.Task[None]) -> None:
            self._background_tasks.discard(task)
            if not task.cancelled() and task.exception():
                log.warning("Telegram's %s failed: %s", method, task.exception())

        task = asyncio.create_task(self._api.call(method, params))
        self._background_tasks.add(task)
        task.add_done_callback(log_failure)
