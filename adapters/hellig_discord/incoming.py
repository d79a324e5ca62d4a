"""Parses Discord's message payloads, live or from history, into Hellig's messages."""

import asyncio
import logging
import re

import aiohttp
from cachetools import LRUCache, TTLCache

from hellig.chat import Address, Attachment, Message, Refused, RetryLater, define_message
from hellig_discord.attachments import download_attachment, parse_attachments
from hellig_discord.content import extract_text, format_stickers, get_parts, replace_tags
from hellig_discord.directory import Channel, Directory, format_server_id, get_display_name
from hellig_discord.errors import Rejected
from hellig_discord.rest import Json, Rest
from hellig_discord.snowflakes import get_timestamp

log = logging.getLogger("hellig.discord")

IN_THREAD = "thread"  # The anchor of a message in a thread. In the open channel it is its id.
DEFAULT, REPLY = 0, 19
# Pins, joins, boosts and the like, which Discord writes under a person's name.
SYSTEM_MESSAGE_TYPES = {*range(1, 19), *range(20, 33), *range(36, 40), 44, 46, 55}
CHANNEL_TAG = re.compile(r"<#(\d{1,20})>")
ROLE_TAG = re.compile(r"<@&(\d{1,20})>")
MAX_CHANNEL_LOOKUPS = 10  # Per text, since anyone can type made-up ids.
PASTE_FILENAME = "message.txt"
MAX_PASTE_BYTES = 1_000_000
STICKER_NOTICE = define_message("I can't read stickers. Please type your message instead.")
UNREADABLE_NOTICE = define_message("I can't read that kind of message. Please type it as text.")


class MessageParser:
    def __init__(self, rest: Rest, directory: Directory) -> None:
        self._rest = rest
        self._directory = directory
        self._starter_texts: TTLCache[str, str] = TTLCache(1000, ttl=60)
        self._logged_warnings: LRUCache[tuple[object, ...], bool] = LRUCache(1000)

    def is_from_person(self, payload: Json) -> bool:
        author = payload.get("author")
        if not author or author.get("bot") or author.get("system") or payload.get("webhook_id"):
            return False
        message_type = payload.get("type", DEFAULT)
        if message_type in (DEFAULT, REPLY):
            return True
        if message_type not in SYSTEM_MESSAGE_TYPES:
            self._warn_once("Discord messages of the unknown type %r are ignored.", message_type)
        return False

    def is_from_self(self, payload: Json) -> bool:
        return str((payload.get("author") or {}).get("id")) == self._directory.bot_id

    def is_from_other_bot(self, payload: Json) -> bool:
        is_bot = (payload.get("author") or {}).get("bot") or payload.get("webhook_id")
        return bool(is_bot) and not self.is_from_self(payload)

    async def log_bot_mention(self, payload: Json) -> None:
        """Warn, once per sender, if this message from a bot or webhook mentions the bot."""
        if await self._has_bot_mention(payload, payload.get("guild_id", "")):
            self._warn_once(
                "Ignored a Discord mention from the %s %s: only people start conversations. "
                "A program can use bot.start or the HTTP API.",
                "webhook" if payload.get("webhook_id") else "bot",
                payload.get("webhook_id") or payload["author"]["id"],
            )

    async def is_addressed(self, payload: Json, channel: Channel) -> bool:
        """Return whether `payload` is a DM, a reply to the bot or a mention of it."""
        if channel.address.direct:
            return True
        if payload.get("message_snapshots"):  # Its mentions were written for other readers.
            return False
        if (replied := payload.get("referenced_message")) and self.is_from_self(replied):
            return True
        return await self._has_bot_mention(payload, payload.get("guild_id") or channel.guild_id)

    async def parse_message(self, payload: Json, channel: Channel | None = None) -> Message:
        directory, id = self._directory, str(payload["id"])
        channel = channel or await directory.get_event_channel(payload)
        address, guild_id = channel.address, payload.get("guild_id") or channel.guild_id
        addressed = await self.is_addressed(payload, channel)
        is_forward = bool(payload.get("message_snapshots"))

        text = await self._read_text(payload, guild_id, remove_bot_mention=not is_forward)
        attachments = parse_attachments(payload)
        if attachments and attachments[-1].name == PASTE_FILENAME:
            text = "\n".join(filter(None, (text, await self._read_paste(attachments[-1]))))
        notice = ""
        if stickers := format_stickers(get_parts(payload)):
            # A sticker's name alone would be bound as if it were the answer.
            if text:
                text = "\n".join((text, *stickers))
            elif not attachments:
                notice = STICKER_NOTICE
        elif not (text or attachments or payload.get("content")):
            notice = self._report_empty_message(payload, addressed)

        loose = not address.direct and not address.thread
        reference = None if is_forward else payload.get("message_reference")
        reply_to = str(reference.get("message_id", "")) if reference else ""
        quote = ""
        if not is_forward and (replied := payload.get("referenced_message")):
            quote = await self._format_quote(replied, guild_id)
        elif addressed and reply_to and "referenced_message" not in payload:  # Null: deleted.
            quote = await self._fetch_quote(payload["channel_id"], reply_to, guild_id)
        elif addressed and address.thread not in ("", id, address.chat):
            quote = await self._get_starter_text(address, guild_id)
        if loose and addressed:
            directory.thread_titles[id] = text[:100]
        return Message(
            id=id,
            order=int(id),
            address=Address(address.chat, id) if loose else address,
            sender=f"discord:{payload['author']['id']}",
            text=text,
            addressed=addressed,
            loose=loose,
            reply_to=reply_to if loose else "",
            anchor=id if loose else IN_THREAD if address.thread else "",
            sender_name=get_display_name(payload["author"], payload.get("member")),
            chat_name=await directory.get_chat_name(channel),
            server=format_server_id(guild_id),
            attachments=attachments,
            sent_at=get_timestamp(int(id)),
            quote=quote,
            notice=notice,
        )

    async def _has_bot_mention(self, payload: Json, guild_id: str) -> bool:
        directory, content = self._directory, payload.get("content") or ""
        bot_id = directory.bot_id
        if any(str(user["id"]) == bot_id for user in payload.get("mentions") or ()):
            return True
        if "<@" not in content:
            return False
        if f"<@{bot_id}>" in content or f"<@!{bot_id}>" in content:
            return True
        role_ids = ROLE_TAG.findall(content)
        await directory.fetch_roles(guild_id, role_ids)
        return any((role := directory.roles.get(id)) and role.bot_id == bot_id for id in role_ids)

    async def _read_text(self, payload: Json, guild_id: str, *, remove_bot_mention: bool) -> str:
        directory, parts = self._directory, get_parts(payload)
        text = "\n".join(filter(None, map(extract_text, parts)))
        if "<" not in text:
            return text
        # A resumed session starts with empty caches.
        await directory.fetch_roles(guild_id, ROLE_TAG.findall(text))
        for channel_id in CHANNEL_TAG.findall(text)[:MAX_CHANNEL_LOOKUPS] if guild_id else ():
            await directory.get_guild_channel(channel_id)
        users = [user for part in parts for user in part.get("mentions") or ()]
        return replace_tags(text, users, directory, remove_bot_mention=remove_bot_mention)

    async def _read_paste(self, attachment: Attachment) -> str:
        """Read the file that Discord's apps make of a message too long to send."""
        try:
            async with asyncio.timeout(5):
                data = await download_attachment(self._rest, attachment, MAX_PASTE_BYTES)
        except (Refused, RetryLater, OSError, aiohttp.ClientError) as error:
            log.warning("A long paste stays an attachment (%s).", type(error).__name__)
            return ""
        return data.decode("utf-8-sig", "replace")

    def _report_empty_message(self, payload: Json, addressed: bool) -> str:
        """Log a message in which no known field has content, and return its notice."""
        if not (addressed or self._directory.has_content_intent):
            return ""  # Discord has removed the content.
        fields = ", ".join(sorted(key for key, value in payload.items() if value))
        self._warn_once("A Discord message has no readable content; its fields are %s.", fields)
        return UNREADABLE_NOTICE

    async def _format_quote(self, payload: Json, guild_id: str) -> str:
        lines = [await self._read_text(payload, guild_id, remove_bot_mention=False)]
        lines += format_stickers(parts := get_parts(payload))
        lines += (
            f"[file: {file['filename']}]" for part in parts for file in part.get("attachments", ())
        )
        return "\n".join(filter(None, lines))

    async def _fetch_quote(self, channel_id: str, message_id: str, guild_id: str) -> str:
        try:
            payload = await self._rest.get(f"/channels/{channel_id}/messages/{message_id}")
        except Rejected:  # It is deleted, or the bot lacks Read Message History.
            return ""
        return await self._format_quote(payload, guild_id)

    async def _get_starter_text(self, address: Address, guild_id: str) -> str:
        if (text := self._starter_texts.get(address.thread)) is None:
            # The starter has the thread's id. In a forum it is inside the thread.
            parent = await self._directory.get_guild_channel(address.chat)
            channel_id = address.thread if parent.is_forum else address.chat
            text = await self._fetch_quote(channel_id, address.thread, guild_id)
            if parent.is_forum and (thread := self._directory.channels.get(address.thread)):
                text = f"{thread.name}\n{text}".strip()
            self._starter_texts[address.thread] = text
        return text

    def _warn_once(self, template: str, *arguments: object) -> None:
        if not self._logged_warnings.get(key := (template, *arguments)):
            self._logged_warnings[key] = True
            log.warning(template, *arguments)
