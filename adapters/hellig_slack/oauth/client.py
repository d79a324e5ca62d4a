"""The Web API client of one installation, whose token comes from the store."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import override

import aiohttp
from multidict import CIMultiDict

from hellig.chat import RetryLater, Unreachable
from hellig_slack.api import ApiClient, Json
from hellig_slack.oauth.records import Credentials, RecordStore
from hellig_slack.oauth.rotation import Rotator, is_expiring

log = logging.getLogger("hellig.slack")

CACHE_TTL_SECONDS = 60
TOKEN_ERROR_CODES = ("account_inactive", "invalid_auth", "token_expired", "token_revoked")


class InstallationClient(ApiClient):
    """Another replica may replace the token at any time, so a rejected one is loaded again."""

    records: RecordStore
    rotator: Rotator
    on_load: Callable[[Credentials], None]

    def __init__(self, id: str, app_api: ApiClient, base_url: str, static_token: str = "") -> None:
        super().__init__(static_token, base_url)
        self.id, self._app_api, self._static_token = id, app_api, static_token
        self.sdk_logger = app_api.sdk_logger
        self._credentials: Credentials | None = None
        self._loaded_until = self._rotate_after = 0.0  # On the monotonic clock.
        self._lock = asyncio.Lock()  # It is FIFO, so events keep their order while one loads.

    @property
    @override
    def session(self) -> aiohttp.ClientSession:
        return self._app_api.session

    def invalidate_cache(self) -> None:
        self._loaded_until = 0

    async def is_installed(self) -> bool:
        async with self._lock:
            if time.monotonic() >= self._loaded_until:
                await self._load_credentials()
        return bool(self._credentials or self._static_token)

    @override
    async def authorize(self) -> None:
        if await self.is_installed() and (current := self._credentials) and is_expiring(current):
            is_expired = is_expiring(current, margin=0)
            if is_expired or time.monotonic() >= self._rotate_after:
                self._rotate_after = time.monotonic() + CACHE_TTL_SECONDS
                try:
                    await self._rotate_token(current)
                except RetryLater as error:
                    if is_expired:
                        raise
                    log.warning("slack: %s. The current one is still valid.", error)
        if not (self._credentials or self._static_token):
            raise Unreachable(f"the app is not installed in {self.id or 'a default workspace'}")

    @override
    async def _send_request(self, method: str, headers: CIMultiDict[str], text: str) -> Json:
        await self.authorize()
        used = self._credentials
        try:
            return await super()._send_request(method, headers, text)
        except RetryLater as error:
            if str(error) not in TOKEN_ERROR_CODES:
                raise
            self.invalidate_cache()
            if await self.is_installed() and self._credentials == used:
                if not (used and used.refresh_token and str(error) == "token_expired"):
                    raise
                await self._rotate_token(used)
        await self.authorize()
        return await super()._send_request(method, headers, text)

    async def _rotate_token(self, current: Credentials) -> None:
        try:
            await self.rotator.rotate_token(current)
        except RetryLater:
            raise
        except Exception as error:
            raise RetryLater(f"the token of {self.id} could not be refreshed: {error}") from None
        finally:
            self.invalidate_cache()
        await self.is_installed()

    async def _load_credentials(self) -> None:
        try:
            record = await self.records.load_record(self.id) if self.id else None
        except Exception as error:  # Unclassified, it would count as a send of unknown outcome.
            raise RetryLater(f"the token of {self.id} could not be loaded: {error}") from None
        self._credentials = record.credentials if record else None
        self.set_token(record.credentials.token if record else self._static_token)
        if record:
            self.on_load(record.credentials)
        # A miss is not cached: another replica may be completing the installation.
        is_found = record or self._static_token
        self._loaded_until = time.monotonic() + CACHE_TTL_SECONDS if is_found else 0
