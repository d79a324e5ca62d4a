"""Cached look-ups of users and channels, which Slack's events identify only by id."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from hellig_slack.api import ApiClient
from hellig_slack.cache import LookupCache
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.parse import Identity, User, get_display_name, parse_user

log = logging.getLogger("hellig.slack")

USER_TTL_SECONDS = 300  # The longest that a demoted member keeps access.
CHANNEL_TTL_SECONDS = 3600
CACHE_SIZE = 5000
MAX_NAME_COUNT = 20
NAME_TIMEOUT_SECONDS = 1


class Directory:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self.me = Identity()
        self.users = LookupCache(self._fetch_user, max_size=CACHE_SIZE, ttl=USER_TTL_SECONDS)
        self._channel_names = LookupCache(
            self._fetch_channel_name, max_size=CACHE_SIZE, ttl=CHANNEL_TTL_SECONDS
        )

    async def get_name(self, id: str) -> str:
        """Return the name of a user or chat, or `id` if Slack refuses the look-up."""
        if id.startswith("D"):
            return "direct message"
        if id.startswith(("C", "G")):
            return await self._channel_names.get(id)
        return (await self.users.get(id)).name

    async def get_names(self, ids: Collection[str]) -> dict[str, str]:
        """Return the names that resolve within `NAME_TIMEOUT_SECONDS`: Slack awaits an ack."""
        names = {self.me.user: self.me.name}
        if not ids:
            return names

        async def add_name(id: str) -> None:
            with suppress(*TRANSIENT_ERRORS):
                names[id] = await asyncio.wait_for(self.get_name(id), NAME_TIMEOUT_SECONDS)

        if missing_ids := [id for id in ids if id not in names]:
            await asyncio.gather(*map(add_name, islice(missing_ids, MAX_NAME_COUNT)))
        return names

    def close(self) -> None:
        self.users.cancel_pending()
        self._channel_names.cancel_pending()

    async def _fetch_user(self, id: str) -> User:
        try:
            response = await self._api.get("users.info", user=id, include_locale="true")
        except PERMANENT_ERRORS as error:
            fix = " Add the scope users:read." if str(error) == "missing_scope" else ""
            log.warning("slack: %s is not a member: users.info failed (%s).%s", id, error, fix)
            return User(id, prefix=self.me.prefix)
        return parse_user({"id": id} | (response.get("user") or {}), self.me)

    async def _fetch_channel_name(self, id: str) -> str:
        try:
            response = await self._api.get("conversations.info", channel=id)
        except PERMANENT_ERRORS:
            return id
        return get_display_name(response.get("channel") or {}) or id
