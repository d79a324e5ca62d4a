"""The engine's own effects, which both drivers record like a tool's."""

import asyncio
from typing import Any

import msgspec

from hellig.chat import Attachment, Refused
from hellig.engine.access import Access
from hellig.engine.platform import Platforms, crosses_installations
from hellig.engine.roles import create_listing_error, resolve_role
from hellig.frame import Effect
from hellig.values import File

_CONCURRENT_LOOKUPS = 8


def create_download(platforms: Platforms, sender: str, described: dict[str, Any]) -> Effect:
    """Its result is the file, or None if the platform refuses it."""
    attachment, platform = msgspec.convert(described, Attachment), platforms.find(sender)

    async def download() -> File | None:
        try:
            return await platform.download(attachment) if platform else None
        except Refused:
            return None

    return Effect("download", "", attachment.ref, download, False, retry_safe=True)


def create_name_lookup(platforms: Platforms, id: str, *, is_chat: bool = False) -> Effect:
    async def look_up() -> str:
        if not (platform := platforms.find(id)):
            return id
        return await (platform.get_chat_name(id) if is_chat else platform.get_person_name(id))

    return Effect("name", id, "", look_up, False, retry_safe=True)


def create_member_lookup(platforms: Platforms, access: Access, role: str, origin: str) -> Effect:
    """Its result is an id and a name for each member, by preference on `origin`'s platform."""

    async def look_up() -> list[tuple[str, str]]:
        limiter = asyncio.Semaphore(_CONCURRENT_LOOKUPS)

        async def get_person(id: str) -> tuple[str, str]:
            async with limiter:
                return id, await create_name_lookup(platforms, id).call()

        members = await resolve_role(access, platforms, role, origin=origin)
        if members.error or members.unlisted_groups:
            raise create_listing_error(role, members)
        aliases = access.get_aliases(members.identities)
        ids = (platforms.choose_id(aliases.get(ids[0], ids), origin) for ids in members.identities)
        own_ids = [id for id in dict.fromkeys(ids) if not crosses_installations(id, origin)]
        return await asyncio.gather(*map(get_person, own_ids))

    return Effect("members", role, "", look_up, False, retry_safe=True)
