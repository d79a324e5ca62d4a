"""Passes gateway events to the inbox, in order. It does not depend on how they are received."""

import asyncio
import logging
import time
from collections import deque
from itertools import islice, takewhile
from typing import Literal, NamedTuple

import stamina

from hellig.chat import Inbox, Message
from hellig_discord.directory import Directory
from hellig_discord.errors import is_transient
from hellig_discord.incoming import MessageParser
from hellig_discord.interactions import (
    CLICK,
    COMMAND,
    RESPONSE_TIMEOUT,
    SUBMISSION,
    Interactions,
    check_permissions,
    find_command,
    format_receipt,
)
from hellig_discord.rest import Json
from hellig_discord.snowflakes import get_timestamp
from hellig_discord.tasks import BackgroundTasks

log = logging.getLogger("hellig.discord")

BATCH_SIZE = 200
MAX_STORE_ATTEMPTS = 3
LOOKUP_TIMEOUT = 600
MALFORMED_PAYLOAD_ERRORS = (LookupError, TypeError, ValueError, AttributeError)


class Position(NamedTuple):
    """Identifies an event in the gateway's stream."""

    session_id: str
    sequence: int


class Entry(NamedTuple):
    kind: Literal["identified", "resuming", "resumed", "message", "command"]
    payload: Json
    position: Position


def _has_message(entry: Entry) -> bool:
    return entry.kind in ("message", "command")


class EventDispatcher:
    """Discord takes no acknowledgement, so events stay queued here until they are stored.

    The queue outlives `deliver_events`: an outage of the store loses no new mention.
    """

    def __init__(
        self,
        directory: Directory,
        parser: MessageParser,
        interactions: Interactions,
        tasks: BackgroundTasks,
    ) -> None:
        self._directory = directory
        self._parser = parser
        self._interactions = interactions
        self._tasks = tasks
        self._queue: deque[Entry] = deque()
        self._queue_changed = asyncio.Event()
        self._pending_clicks: set[Position] = set()
        self._failure_count = 0
        self._state: Literal["disconnected", "replaying", "live"] = "disconnected"

    def mark_disconnected(self) -> None:
        self._state = "disconnected"

    def get_committed_sequence(self, latest: Position) -> int:
        """Return the sequence number up to which the session of `latest` needs no replay."""
        pending = *(entry.position for entry in self._queue), *self._pending_clicks
        return min(
            (sequence - 1 for session_id, sequence in pending if session_id == latest.session_id),
            default=latest.sequence,
        )

    def dispatch_event(self, inbox: Inbox, name: str, payload: Json, position: Position) -> None:
        """Handle one gateway event without blocking."""
        if self._state == "disconnected" and name != "READY":
            self._state = "replaying"  # Discord replays the gap before it sends RESUMED.
            self._enqueue(Entry("resuming", {}, position))
        try:
            self._route_event(inbox, name, payload, position)
        except MALFORMED_PAYLOAD_ERRORS:
            log.exception("Skipped a malformed Discord %s event.", name)

    async def deliver_events(self, inbox: Inbox, identity: str) -> None:
        """Store queued events until cancelled. It raises if the store does."""
        queue = self._queue = deque(filter(_has_message, self._queue))
        self._queue_changed.clear()
        await self._queue_changed.wait()
        # Another replica may have held the shard meanwhile, so even a resume counts as a gap.
        await inbox.connected(identity)
        queue.remove(next(entry for entry in queue if not _has_message(entry)))
        while True:
            if not queue:
                self._queue_changed.clear()
                await self._queue_changed.wait()
            elif _has_message(queue[0]):
                await self._store_batch(inbox)
            else:
                if queue[0].kind == "resumed":
                    inbox.caught_up()
                else:
                    await inbox.connected(identity, missed=queue[0].kind == "identified")
                queue.popleft()

    def _route_event(self, inbox: Inbox, name: str, payload: Json, position: Position) -> None:
        directory, parser = self._directory, self._parser
        match name:
            case "MESSAGE_CREATE":
                if parser.is_from_person(payload):
                    self._enqueue(Entry("message", payload, position))
                elif parser.is_from_other_bot(payload):
                    self._tasks.start("read a bot's message", parser.log_bot_mention(payload))
            case "INTERACTION_CREATE":
                self._route_interaction(inbox, payload, position)
            case "READY" | "RESUMED":
                self._state = "live"
                self._enqueue(Entry("identified" if name == "READY" else "resumed", {}, position))
                for guild in (payload or {}).get("guilds") or ():
                    directory.add_guild(guild)
            case "GUILD_CREATE":
                directory.add_guild(payload)
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                directory.add_channel(payload)
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
                directory.add_role(payload["role"])

    def _route_interaction(self, inbox: Inbox, event: Json, position: Position) -> None:
        interactions = self._interactions
        # Only a replayed event is judged by the local clock, which may be wrong.
        is_expired = (
            self._state == "replaying"
            and time.time() - get_timestamp(int(event["id"])) > RESPONSE_TIMEOUT
        )
        if event.get("type") in (CLICK, SUBMISSION):
            handle_click = interactions.store_click if is_expired else interactions.handle_click
            self._pending_clicks.add(position)
            task = self._tasks.start("respond to a click", handle_click(event, inbox))
            task.add_done_callback(lambda _: self._pending_clicks.discard(position))
        elif event.get("type") == COMMAND and find_command(event, inbox.commands):
            refusal = check_permissions(event, inbox)
            if not refusal:
                self._enqueue(Entry("command", event, position))
            if not is_expired:
                notice = refusal or format_receipt(event, inbox)
                self._tasks.start("respond to a command", interactions.send_response(event, notice))

    def _enqueue(self, entry: Entry) -> None:
        self._queue.append(entry)
        self._queue_changed.set()

    async def _store_batch(self, inbox: Inbox) -> None:
        entries = list(takewhile(_has_message, islice(self._queue, BATCH_SIZE)))
        batch = entries[:1] if self._failure_count else entries
        try:
            await self._accept_entries(batch, inbox)
        except Exception:
            self._failure_count += 1
            if self._failure_count < MAX_STORE_ATTEMPTS or len(entries) == 1:
                raise
            # If the next entry is stored, the fault lies with this one and not with the store.
            batch = entries[:2]
            if not await self._accept_entries(batch[1:], inbox):
                del self._queue[1]  # It was malformed, so it proves nothing about the store.
                raise
            log.exception("Gave up on storing Discord message %s.", batch[0].payload.get("id"))
        self._failure_count = 0
        for _ in batch:
            self._queue.popleft()

    async def _accept_entries(self, batch: list[Entry], inbox: Inbox) -> bool:
        """Store the messages in `batch`, and return whether there were any."""
        messages = []
        for entry in batch:
            try:
                try:
                    message = await self._parse_entry(entry, inbox)
                except Exception as error:  # The first attempt avoids stamina's set-up cost.
                    if not is_transient(error):
                        raise
                    message = await self._retry_parse_entry(entry, inbox)
            except Exception:
                log.exception("Skipped the Discord %s %s.", entry.kind, entry.payload.get("id"))
            else:
                messages += [message] if message else []
        if messages:
            await inbox.accept(*messages)
        return bool(messages)

    async def _retry_parse_entry(self, entry: Entry, inbox: Inbox) -> Message | None:
        """Wait out an outage of the REST API, which parsing needs for look-ups."""
        async for attempt in stamina.retry_context(
            is_transient, attempts=None, timeout=LOOKUP_TIMEOUT, wait_max=30, name="discord.parse"
        ):
            with attempt:
                message = await self._parse_entry(entry, inbox)
        return message

    async def _parse_entry(self, entry: Entry, inbox: Inbox) -> Message | None:
        if entry.kind == "message":
            return await self._parser.parse_message(entry.payload)
        command = find_command(entry.payload, inbox.commands)
        return await self._interactions.parse_command(entry.payload, command) if command else None
