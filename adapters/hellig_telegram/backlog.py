"""Detects that Telegram has delivered its backlog, without receiving any update."""

import asyncio
from contextlib import suppress

from hellig.chat import Refused, RetryLater
from hellig_telegram.api import BotApi
from hellig_telegram.errors import UnknownOutcomeError

CHECK_INTERVAL = 0.5


async def wait_until_drained(api: BotApi, timeout: float) -> bool:
    """Return True once no update is pending, or False after `timeout` seconds."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while True:
                with suppress(Refused, RetryLater, UnknownOutcomeError):
                    info = await api.call("getWebhookInfo", {})
                    if isinstance(info, dict) and info.get("pending_update_count") == 0:
                        return True
                await asyncio.sleep(CHECK_INTERVAL)
    return False
