"""The adapter inside a discord.py client, which owns the gateway connection."""

import asyncio
from typing import override

from discord import Client
from discord.http import Route

from hellig.chat import Inbox
from hellig.chat.hosts import Declined, HostedInbox, Preview
from hellig_discord.adapter import DiscordAdapter
from hellig_discord.commands import register_commands
from hellig_discord.interactions import COMMAND, check_permissions, find_command, format_receipt
from hellig_discord.rest import Json
from hellig_discord.settings import Settings

LOGIN_POLL_SECONDS = 0.02
DIRECTORY_EVENTS = ("CHANNEL_UPDATE", "THREAD_UPDATE", "GUILD_ROLE_UPDATE")
"""What makes the adapter's cache stale. It fetches anything new on demand."""


class HostedAdapter(DiscordAdapter):
    is_attached = True

    def __init__(self, client: Client) -> None:
        super().__init__({"DISCORD_BOT_TOKEN": "unknown-before-login"})
        self._client = client
        self._opened = asyncio.Event()
        self._gap = asyncio.Event()  # Set until the host's new session is reported to the inbox.
        self._gap_lock = asyncio.Lock()
        self._registration_lock = asyncio.Lock()
        self._has_registered = False

    @override
    async def open(self) -> None:
        client = self._client
        while not (client.user and client.http.token):
            await asyncio.sleep(LOGIN_POLL_SECONDS)
        settings = Settings({"DISCORD_BOT_TOKEN": client.http.token, "DISCORD_API_URL": Route.BASE})
        self._rest.configure(settings, proxy=client.http.proxy, proxy_auth=client.http.proxy_auth)
        self._directory.has_content_intent = client.intents.message_content
        self._directory.bot_id = str(client.user.id)
        self._identity = f"{client.user.name} (discord:{client.user.id})"
        self._opened.set()

    @override
    async def listen(self, inbox: Inbox) -> None:
        while True:
            await self._gap.wait()
            await self._report_gap(inbox)

    def note_new_session(self, inbox: HostedInbox) -> None:
        self._gap.set()
        if not self._has_registered:
            self.register_flows(inbox)

    def register_flows(self, inbox: HostedInbox) -> None:
        """The built-in commands stay unregistered: from most people, they are the host's."""

        async def register() -> None:
            await self._opened.wait()
            async with self._registration_lock:
                await register_commands(self._rest, inbox, inbox.flow_commands)

        self._has_registered = True
        self._tasks.start("register slash commands (typed ones still work)", register())

    def update_directory(self, payload: Json) -> None:
        if "role" in payload:
            self._directory.add_role(payload["role"])
        else:
            self._directory.add_channel(payload)

    async def claim_message(self, inbox: HostedInbox, payload: Json, preview: Preview) -> bool:
        """Store a message if it is Hellig's, and return whether it is."""
        await self._opened.wait()
        if not preview.chat:
            address = (await self._directory.get_event_channel(payload)).address
            preview = preview._replace(chat=address.chat, thread=address.thread or preview.thread)
        if not (self._parser.is_from_person(payload) and await inbox.is_candidate(preview)):
            return False
        await self._report_gap(inbox)
        try:
            await inbox.accept(await self._parser.parse_message(payload))
        except Declined:
            return False
        return True

    async def claim_interaction(self, inbox: HostedInbox, event: Json) -> bool:
        """Store and answer an interaction if it is Hellig's, and return whether it is."""
        await self._opened.wait()
        await self._report_gap(inbox)
        interactions = self._interactions
        if event["type"] != COMMAND:
            chat = (await interactions.get_channel(event)).address.chat
            if is_claimed := await inbox.owns_token(chat, event["data"]["custom_id"]):
                self._tasks.start("respond to a click", interactions.handle_click(event, inbox))
            return is_claimed
        if not (command := find_command(event, inbox.commands)):
            return False
        if not (refusal := check_permissions(event, inbox)):
            try:
                await inbox.accept(await interactions.parse_command(event, command))
            except Declined:
                return False
        elif command not in inbox.flow_commands:
            return False
        notice = refusal or format_receipt(event, inbox)
        self._tasks.start("respond to a command", interactions.send_response(event, notice))
        return True

    async def _report_gap(self, inbox: Inbox) -> None:
        async with self._gap_lock:
            if self._gap.is_set():
                await inbox.connected(self._identity)
                self._gap.clear()
