"""Attaches to a discord.py client: each event reaches either Hellig or the host."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any

from discord import Client, Thread
from discord.ext import commands

from hellig.chat.hosts import HostedInbox, HostService, Preview
from hellig_discord.hosted import DIRECTORY_EVENTS, HostedAdapter
from hellig_discord.interactions import COMMAND
from hellig_discord.rest import Json
from hellig_discord.sdk_events import Parse, intercept_event
from hellig_discord.snowflakes import get_timestamp
from hellig_discord.tasks import BackgroundTasks

log = logging.getLogger("hellig.discord")

type Claim = Callable[[HostedInbox], Awaitable[bool]]

MAX_LOCATION_COUNT = 50_000
RETRY_DELAYS = (0.5, 2, 5, 0)
# What a callable `command_prefix` is likely to return: punctuation, or a mention.
ANY_PREFIX = re.compile(r"<@!?\d+>\s*|[^\w\s]+")


def attach_host(app: object, service: HostService) -> ClientHost | None:
    return ClientHost(app, service) if isinstance(app, Client) else None


class ClientHost:
    name = "discord"
    is_blocking = False

    def __init__(self, client: Client, service: HostService) -> None:
        self._client, self._service = client, service
        self._adapter: HostedAdapter
        self._tasks = BackgroundTasks()
        # A plain dict, because a cachetools look-up would double Hellig's cost per message.
        self._locations: dict[str, tuple[str, str]] = {}
        # By channel: a message must not overtake one whose owner is undecided.
        self._queues: dict[str, deque[tuple[Parse, Json, Claim | None]]] = {}
        intercept_event(client, "MESSAGE_CREATE", self._handle_message)
        intercept_event(client, "INTERACTION_CREATE", self._handle_interaction)
        intercept_event(client, "READY", self._handle_ready)
        for name in DIRECTORY_EVENTS:
            intercept_event(client, name, self._handle_update)
        self._hook_lifecycle()
        if isinstance(client, commands.bot.BotBase):
            self._hook_tree(client.tree)

    def create_adapter(self) -> HostedAdapter:
        self._adapter = HostedAdapter(self._client)
        return self._adapter

    def _hook_lifecycle(self) -> None:
        client, service = self._client, self._service
        login, close = client.login, client.close

        @wraps(login)
        async def start_and_login(token: str) -> None:
            service.protect_secret(str(token).strip())
            await asyncio.wrap_future(service.start())  # First: `setup_hook` may start a flow.
            try:
                await login(token)
            except BaseException:
                await asyncio.wrap_future(service.stop())
                raise

        @wraps(close)
        async def stop_and_close() -> None:
            try:
                await asyncio.wrap_future(service.stop())  # First: a running tool may use `client`.
                await self._tasks.close()
            finally:
                await close()

        client.login = start_and_login  # type: ignore[method-assign]
        client.close = stop_and_close  # type: ignore[method-assign]

    def _hook_tree(self, tree: Any) -> None:
        sync = tree.sync

        @wraps(sync)
        async def sync_and_register(*, guild: Any = None) -> Any:
            synced = await sync(guild=guild)
            if guild is None:  # It has replaced every global command, including the flows'.
                self._notify_adapter(lambda inbox: self._adapter.register_flows(inbox))
            return synced

        tree.sync = sync_and_register

    def _notify_adapter(self, function: Callable[[HostedInbox], None]) -> None:
        async def call_function() -> None:
            function(await self._service.get_inbox())

        if self._service.is_running:
            self._tasks.start("follow the host", self._service.run(call_function()))

    def _handle_ready(self, parse: Parse, payload: Json) -> None:
        self._notify_adapter(lambda inbox: self._adapter.note_new_session(inbox))
        parse(payload)

    def _handle_update(self, parse: Parse, payload: Json) -> None:
        self._notify_adapter(lambda _: self._adapter.update_directory(payload))
        parse(payload)

    def _handle_message(self, parse: Parse, payload: Json) -> None:
        """This runs for every message of the host, so it does as little as it can."""
        channel_id, text = payload["channel_id"], payload["content"]
        chat, thread = self._locations.get(channel_id) or self._locate_channel(payload)
        if not thread and "message_reference" in payload:
            thread = str((payload["message_reference"] or {}).get("message_id", ""))
        if not chat or self._service.may_claim(chat, thread, text):
            preview = Preview(chat, thread, text, get_timestamp(int(payload["id"])))
            if (
                (not chat or self._service.may_claim(*preview))
                and not payload["author"].get("bot")
                and not self._is_host_command(text)
            ):
                claim = partial(self._claim_message, payload, preview)
                return self._enqueue_message(parse, payload, claim)
        if channel_id in self._queues:
            return self._enqueue_message(parse, payload, None)
        return parse(payload)

    def _locate_channel(self, payload: Json) -> tuple[str, str]:
        """Return a message's chat and thread from the host's cache, or blanks if it lacks them."""
        channel_id = payload["channel_id"]
        location = channel_id, ""
        if guild_id := payload.get("guild_id"):
            guild = self._client.get_guild(int(guild_id))
            if not (channel := guild and guild.get_channel_or_thread(int(channel_id))):
                return "", ""
            if isinstance(channel, Thread):
                location = (
                    channel_id if channel.is_private() else str(channel.parent_id),
                    channel_id,
                )
        if len(self._locations) >= MAX_LOCATION_COUNT:
            self._locations.clear()
        self._locations[channel_id] = location
        return location

    def _handle_interaction(self, parse: Parse, event: Json) -> None:
        data = event.get("data") or {}
        if event.get("type") == COMMAND:
            may_claim = self._service.may_claim("", "", f"/{data.get('name')}")
        else:
            may_claim = self._service.may_own_token(data.get("custom_id", ""))
        if may_claim:  # It has three seconds, so it does not queue behind messages.
            claim = partial(self._claim_interaction, event)
            self._tasks.start("route an interaction", self._deliver_event(parse, event, claim))
        else:
            parse(event)

    def _claim_message(
        self, payload: Json, preview: Preview, inbox: HostedInbox
    ) -> Awaitable[bool]:
        return self._adapter.claim_message(inbox, payload, preview)

    def _claim_interaction(self, event: Json, inbox: HostedInbox) -> Awaitable[bool]:
        return self._adapter.claim_interaction(inbox, event)

    def _is_host_command(self, text: str) -> bool:
        """Return whether `text` is one of the host's commands, with a prefix other than ! or /."""
        client = self._client
        if not isinstance(client, commands.bot.BotBase) or text.startswith(("!", "/")):
            return False
        prefixes = client.command_prefix
        if callable(prefixes):
            prefixes = [match[0]] if (match := ANY_PREFIX.match(text)) else []
        return any(
            "".join(text.removeprefix(prefix).split()[:1]) in client.all_commands
            for prefix in ([prefixes] if isinstance(prefixes, str) else prefixes)
            if text.startswith(prefix)
        )

    def _enqueue_message(self, parse: Parse, payload: Json, claim: Claim | None) -> None:
        if (channel_id := payload["channel_id"]) not in self._queues:
            self._queues[channel_id] = deque()
            self._tasks.start("route a message", self._drain_queue(channel_id))
        self._queues[channel_id].append((parse, payload, claim))

    async def _drain_queue(self, channel_id: str) -> None:
        queue = self._queues[channel_id]
        try:
            while queue:
                await self._deliver_event(*queue.popleft())
        finally:
            del self._queues[channel_id]

    async def _deliver_event(self, parse: Parse, payload: Json, claim: Claim | None) -> None:
        async def call_claim(claim: Claim) -> bool:
            return await claim(await self._service.get_inbox())

        # Discord takes no acknowledgement, so the event waits here through a brief outage.
        for delay in RETRY_DELAYS:
            try:
                if (
                    claim
                    and self._service.is_running
                    and await self._service.run(call_claim(claim))
                ):
                    return
                break
            except Exception as error:
                log.warning("Could not store the Discord event %s: %r", payload.get("id"), error)
                await asyncio.sleep(delay)
        try:
            parse(payload)
        except Exception:
            log.exception("discord.py could not parse the event %s.", payload.get("id"))
