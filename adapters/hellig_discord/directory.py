"""A cache of channels and roles, filled from events where possible and else on demand."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from cachetools import LRUCache

from hellig.chat import Address
from hellig_discord.errors import Rejected, RequestRejected
from hellig_discord.rest import Json, Rest

DM_TYPES = (1, 3)
PUBLIC_THREAD_TYPES = (10, 11)
PRIVATE_THREAD_TYPE = 12
FORUM_TYPES = (15, 16)  # Forum and media channels hold only threads.


class Channel(NamedTuple):
    address: Address
    name: str = ""
    guild_id: str = ""
    is_forum: bool = False


class Role(NamedTuple):
    name: str
    bot_id: str  # The bot that Discord made this role for, if any.


def get_display_name(user: Json, member: Json | None = None) -> str:
    nick = member.get("nick") if member else None
    return str(nick or user.get("global_name") or user.get("username", ""))


def format_server_id(guild_id: str | None) -> str:
    return f"discord:{guild_id}" if guild_id else ""


class Directory:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self.bot_id = ""
        self.has_content_intent = True
        self.channels: LRUCache[str, Channel] = LRUCache(5000)
        self.roles: LRUCache[str, Role] = LRUCache(5000)
        self.role_guild_ids: LRUCache[str, str] = LRUCache(5000)
        # Names for threads that are not yet created, by the id of their starter message.
        self.thread_titles: LRUCache[str, str] = LRUCache(1000)
        # Parent ids by thread id, as the store has them.
        self.thread_parents: LRUCache[str, str] = LRUCache(5000)

    def add_guild(self, guild: Json) -> None:
        for channel in *(guild.get("channels") or ()), *(guild.get("threads") or ()):
            self.add_channel(channel, guild.get("id", ""))
        for role in guild.get("roles") or ():
            self.add_role(role)
            if guild_id := guild.get("id"):
                self.role_guild_ids[str(role["id"])] = str(guild_id)

    def add_role(self, role: Json) -> None:
        bot_id = (role.get("tags") or {}).get("bot_id", "")
        self.roles[str(role["id"])] = Role(role.get("name", ""), str(bot_id))

    def add_channel(self, payload: Json, guild_id: str = "") -> Channel:
        id, channel_type, name = str(payload["id"]), payload.get("type"), payload.get("name") or ""
        if channel_type in DM_TYPES:
            address = Address(id, direct=True)
            name = name or ", ".join(map(get_display_name, payload.get("recipients", ())))
        elif channel_type in PUBLIC_THREAD_TYPES:
            address = Address(str(payload.get("parent_id") or id), id)
        else:
            address = Address(id, id if channel_type == PRIVATE_THREAD_TYPE else "")
        guild_id = str(payload.get("guild_id") or guild_id)
        channel = self.channels[id] = Channel(address, name, guild_id, channel_type in FORUM_TYPES)
        return channel

    async def get_channel(self, id: str) -> Channel:
        if channel := self.channels.get(id):
            return channel
        payload = await self._rest.get(f"/channels/{id}")
        if "type" not in (payload or ()):
            raise RequestRejected(f"Discord did not describe the channel {id}")
        return self.add_channel(payload)

    async def get_guild_channel(self, id: str) -> Channel:
        """A channel with no known parent counts as a chat of its own, so no Session is shared."""
        try:
            return await self.get_channel(id)
        except Rejected:
            parent_id = self.thread_parents.get(id)
            return Channel(Address(parent_id, id) if parent_id else Address(id))

    async def get_event_channel(self, event: Json) -> Channel:
        id = str(event["channel_id"])
        if event.get("guild_id"):
            return await self.get_guild_channel(id)
        return self.channels.get(id) or Channel(Address(id, direct=True))

    async def get_chat_name(self, channel: Channel) -> str:
        """Return the name of `channel`, or of its parent if it is a public thread."""
        address = channel.address
        if address.thread and address.thread != address.chat:
            return (await self.get_guild_channel(address.chat)).name
        return self.channels.get(address.chat, channel).name

    async def fetch_roles(self, guild_id: str, role_ids: Iterable[str]) -> None:
        if guild_id and not all(id in self.roles for id in role_ids):
            with contextlib.suppress(Rejected):
                self.add_guild({"roles": await self._rest.get(f"/guilds/{guild_id}/roles")})

    async def fetch_active_threads(self, channel: Channel) -> list[Json]:
        """Return the public threads of `channel` that are not archived."""
        response = await self._rest.get(f"/guilds/{channel.guild_id}/threads/active")
        return [
            thread
            for thread in response.get("threads") or ()
            if str(thread.get("parent_id")) == channel.address.chat
            and thread.get("type") in PUBLIC_THREAD_TYPES
        ]
