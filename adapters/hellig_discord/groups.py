"""Holders of a server's role. They are not cached: a role is checked again at each answer."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence

from hellig.chat import Refused, UnlistableGroupError, define_message
from hellig_discord.directory import Directory
from hellig_discord.errors import MISSING_ACCESS, UNKNOWN_MEMBER, UNKNOWN_USER, Rejected
from hellig_discord.rest import Json, Rest

MEMBER_PAGE_SIZE = 1000
GUILD_PAGE_SIZE = 200
_ROLE = re.compile(r"discord:role:(\d+)")


class RoleReader:
    def __init__(self, rest: Rest, directory: Directory) -> None:
        self._rest, self._directory = rest, directory

    async def list_members(self, group: str) -> list[str]:
        guild_id, role_id = await self._locate_role(group)
        members = self._read_pages(
            f"/guilds/{guild_id}/members", MEMBER_PAGE_SIZE, lambda member: member["user"]["id"]
        )
        try:
            return [
                f"discord:{member['user']['id']}"
                async for member in members
                if _has_role(member, guild_id, role_id) and not member["user"].get("bot")
            ]
        except Rejected as error:
            if error.code != MISSING_ACCESS:
                raise
            raise UnlistableGroupError(define_message("the Server Members intent is off")) from None

    async def filter_members(self, group: str, people: Sequence[str]) -> list[str]:
        """Fetching one member needs no privileged intent."""
        guild_id, role_id = await self._locate_role(group)

        async def is_member(person: str) -> bool:
            try:
                path = f"/guilds/{guild_id}/members/{int(person.removeprefix('discord:'))}"
                return _has_role(await self._rest.get(path), guild_id, role_id)
            except Rejected as error:
                if error.code not in (UNKNOWN_MEMBER, UNKNOWN_USER):
                    raise
                return False

        results = await asyncio.gather(*map(is_member, people))
        return [person for person, result in zip(people, results, strict=True) if result]

    async def _locate_role(self, group: str) -> tuple[str, str]:
        """Return the guild id and the role id. No request finds a role without its guild."""
        if not (match := _ROLE.fullmatch(group)):
            raise Refused(f"{group} is not a role. Write it as discord:role:456.")
        role_id, guild_ids = match[1], self._directory.role_guild_ids
        if role_id not in guild_ids:
            guilds = self._read_pages("/users/@me/guilds", GUILD_PAGE_SIZE, lambda g: g["id"])
            for guild_id in [str(guild["id"]) async for guild in guilds]:
                roles = await self._rest.get(f"/guilds/{guild_id}/roles")
                self._directory.add_guild({"id": guild_id, "roles": roles})
                if role_id in guild_ids:
                    break
            else:
                raise Refused(
                    f"None of the bot's servers has {group}. With Developer Mode on, right-click "
                    "the role to copy its id."
                )
        return guild_ids[role_id], role_id

    async def _read_pages(
        self, path: str, page_size: int, get_id: Callable[[Json], str]
    ) -> AsyncIterator[Json]:
        after = "0"
        while True:
            page = await self._rest.get(f"{path}?limit={page_size}&after={after}")
            for item in page:
                yield item
            if len(page) < page_size:
                return
            after = get_id(page[-1])


def _has_role(member: Json, guild_id: str, role_id: str) -> bool:
    # @everyone has the guild's id, and is in no member's list.
    return role_id == guild_id or role_id in map(str, member.get("roles") or ())
