"""Token rotation. A refresh token is single-use, so one process at a time exchanges it."""

import asyncio
import time

import msgspec
import stamina
from slack_sdk.errors import SlackTokenRotationError
from slack_sdk.oauth.installation_store import Bot
from slack_sdk.oauth.token_rotation.async_rotator import AsyncTokenRotator

from hellig.chat import RetryLater
from hellig_slack.api import ApiClient, call_sdk
from hellig_slack.oauth.records import Credentials, RecordStore
from hellig_slack.oauth.settings import OAuthSettings

REFRESH_MARGIN_SECONDS = 7200  # Of a token's 12 hours.
REQUEST_TIMEOUT_SECONDS = 10
LOCK_TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.1


def is_expiring(credentials: Credentials, margin: float = REFRESH_MARGIN_SECONDS) -> bool:
    return credentials.expires_at is not None and credentials.expires_at <= time.time() + margin


class Rotator:
    def __init__(self, records: RecordStore, api: ApiClient, settings: OAuthSettings) -> None:
        self._records, self._api, self._settings = records, api, settings
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def rotate_token(self, old: Credentials) -> None:
        """Return once the store no longer holds `old`. Cancelling this loses no token."""
        if not (task := self._tasks.get(old.id)):
            task = self._tasks[old.id] = asyncio.create_task(self._rotate_under_lock(old))
            task.add_done_callback(lambda _: self._tasks.pop(old.id))
        await asyncio.wait([task])
        task.result()

    async def close(self) -> None:
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=LOCK_TIMEOUT_SECONDS)
            for task in tasks:
                task.cancel()

    async def _is_current(self, credentials: Credentials) -> bool:
        record = await self._records.load_record(credentials.id)
        return record is not None and record.credentials == credentials

    async def _rotate_under_lock(self, old: Credentials) -> None:
        registry, lock_name = self._records.registry, f"rotation {old.id}"
        while not await registry.acquire_lock(lock_name, LOCK_TIMEOUT_SECONDS):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if not await self._is_current(old):
                return
        try:
            if await self._is_current(old):
                new = await self._exchange_token(old)
                # Until this commits, the only valid refresh token is in this process's memory.
                retry = stamina.AsyncRetryingCaller(attempts=None, timeout=None, wait_max=2)
                await retry(Exception, self._records.replace_credentials, old, new)
        finally:
            await registry.release_lock(lock_name)

    async def _exchange_token(self, old: Credentials) -> Credentials:
        rotator = AsyncTokenRotator(
            client_id=self._settings.client_id,
            client_secret=self._settings.client_secret,
            client=self._api.sdk,
        )
        bot = Bot(
            bot_token=old.token,
            bot_id=old.bot_id,
            bot_user_id=old.bot_user_id,
            bot_refresh_token=old.refresh_token,
            bot_token_expires_at=1,  # The caller has decided; Slack may expire a token early.
            installed_at=old.installed_at,
        )

        async def request_rotation() -> Bot | None:
            try:
                async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                    return await rotator.perform_bot_token_rotation(bot=bot)
            except SlackTokenRotationError as error:
                raise error.api_error from None

        try:
            if not (rotated := await call_sdk(request_rotation())):
                raise RetryLater("the response has no bot token")
        except Exception as error:
            # Whatever the cause, the request that needs the token has not been sent.
            reason = f"the token of {old.id} could not be refreshed: {error}"
            if str(error) == "invalid_refresh_token":
                reason += ". Reinstall the app in that workspace"
            raise RetryLater(reason, getattr(error, "after", None)) from None
        return msgspec.structs.replace(
            old,
            token=rotated.bot_token,
            refresh_token=rotated.bot_refresh_token,
            expires_at=rotated.bot_token_expires_at,
        )
