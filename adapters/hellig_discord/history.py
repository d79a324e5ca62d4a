"""Reads from channel history what the gateway did not deliver."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from itertools import batched

from hellig.chat import Address, Message
from hellig_discord.directory import Channel, Directory
from hellig_discord.errors import THREAD_UNAVAILABLE_CODES, Rejected
from hellig_discord.incoming import MessageParser
from hellig_discord.rest import PAGE_SIZE, Json, Rest


class HistoryReader:
    def __init__(self, rest: Rest, directory: Directory, parser: MessageParser) -> None:
        self._rest = rest
        self._directory = directory
        self._parser = parser

    async def read_conversation(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        if to.thread:
            self._directory.thread_parents[to.thread] = to.chat
        chat = Channel(to) if to.direct else await self._directory.get_guild_channel(to.chat)
        thread_messages: list[Message] = []
        if to.thread:
            # Until the thread shows that the bot posts in it, answers may be channel replies.
            is_thread_only = to.thread == to.chat or chat.is_forum
            thread = chat._replace(address=to)
            try:
                async for page in self._rest.read_pages(to.thread, after - 1):
                    is_thread_only = is_thread_only or any(
                        int(payload["id"]) == after or self._parser.is_from_self(payload)
                        for payload in page
                    )
                    thread_messages += await self._parse_page(page, thread, after)
                    if is_thread_only and thread_messages:
                        yield thread_messages
                        thread_messages = []
            except Rejected as error:
                if is_thread_only or error.code not in THREAD_UNAVAILABLE_CODES:
                    raise
            if is_thread_only:
                return
        elif chat.is_forum:
            return
        async for page in self._rest.read_pages(to.chat, max(after, int(to.thread or 0))):
            messages = await self._parse_page(page, chat, after)
            while thread_messages and (
                len(page) < PAGE_SIZE or thread_messages[0].order < int(page[-1]["id"])
            ):
                messages.append(thread_messages.pop(0))
            if messages:
                yield sorted(messages, key=lambda message: message.order)

    async def read_mentions(self, chat_id: str, after: int) -> AsyncIterator[Sequence[Message]]:
        """Yield what addresses the bot in a channel and its active threads, oldest first."""
        chat = await self._directory.get_guild_channel(chat_id)
        mentions = [] if chat.is_forum else await self._find_mentions(chat, after)
        threads = []
        if chat.guild_id and not chat.address.thread:
            with contextlib.suppress(Rejected):
                threads = await self._directory.fetch_active_threads(chat)
        for thread in threads:
            if int(thread.get("last_message_id") or 0) > after:
                with contextlib.suppress(Rejected):  # It may have been deleted since the listing.
                    mentions += await self._find_mentions(
                        self._directory.add_channel(thread), after
                    )
        mentions.sort(key=lambda message: message.order)
        for page in batched(mentions, PAGE_SIZE, strict=False):
            yield page

    async def _find_mentions(self, channel: Channel, after: int) -> list[Message]:
        parser, address = self._parser, channel.address
        return [
            await parser.parse_message(payload, channel)
            async for page in self._rest.read_pages(address.thread or address.chat, after)
            for payload in page
            if parser.is_from_person(payload) and await parser.is_addressed(payload, channel)
        ]

    async def _parse_page(self, page: list[Json], channel: Channel, after: int) -> list[Message]:
        return [
            await self._parser.parse_message(payload, channel)
            for payload in page
            if self._parser.is_from_person(payload) and int(payload["id"]) > after
        ]
