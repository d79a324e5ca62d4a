"""The gateway's address and shard count, and the rate limits on IDENTIFY."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hellig.chat import Inbox
from hellig_discord.errors import Rejected
from hellig_discord.rest import Rest
from hellig_discord.settings import Settings

log = logging.getLogger("hellig.discord")

IDENTIFY_INTERVAL = 5.1  # Discord allows one per bucket per 5 s; the rest covers jitter.
# Discord resets a token that identifies 1,000 times in a day.
SUSTAINED_INTERVAL = 100.0
BURST_SIZE = 50


class IdentifyLimiter:
    def __init__(self, settings: Settings, rest: Rest) -> None:
        self._settings = settings
        self._rest = rest
        self.gateway_url = ""
        self.shard_count = 1
        self._bucket_count = 1
        self._bucket_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._next_identify_times: dict[int, float] = {}  # By bucket, on the monotonic clock.
        self._quota_delay = 0.0
        self._burst_refill_time = 0.0

    async def fetch_limits(self) -> None:
        settings = self._settings
        try:
            gateway = await self._rest.get("/gateway/bot") or {}
        except Rejected:
            gateway = {} if settings.gateway_url else await self._rest.get("/gateway")
        self.gateway_url = settings.gateway_url or gateway["url"]
        self.shard_count = settings.shard_count or gateway.get("shards") or 1
        quota = gateway.get("session_start_limit") or {}
        self._bucket_count = quota.get("max_concurrency") or 1
        # Discord's own count is the only one that sees a process in a crash loop.
        self._quota_delay = 0
        if (remaining := quota.get("remaining", 0)) < quota.get("total", 0) / 10:
            reset_after = quota.get("reset_after", 0) / 1000
            self._quota_delay = reset_after / max(remaining / self.shard_count, 1)

    @asynccontextmanager
    async def acquire(self, shard_id: int, inbox: Inbox) -> AsyncIterator[None]:
        """Wait until `shard_id` may identify. The block sends the IDENTIFY, or raises."""
        if self._quota_delay:
            log.warning("Discord's daily login quota is low; waiting %.0f s.", self._quota_delay)
        burst_duration = SUSTAINED_INTERVAL * (BURST_SIZE + self.shard_count - 1)
        burst_delay = self._burst_refill_time - burst_duration - time.monotonic()
        await asyncio.sleep(max(self._quota_delay, burst_delay))

        bucket = shard_id % self._bucket_count
        state_name = f"identify-{bucket}"  # In the store, so that it binds other processes too.
        async with self._bucket_locks[bucket]:
            await asyncio.sleep(self._next_identify_times.get(bucket, 0) - time.monotonic())
            previous = None
            while (latest := await inbox.load_state(state_name)) and latest != previous:
                previous = latest
                elapsed = max(time.time() - float(latest), 0)  # Replicas' clocks may differ.
                await asyncio.sleep(IDENTIFY_INTERVAL - elapsed)
            yield
            refill_time = max(self._burst_refill_time, time.monotonic())
            self._burst_refill_time = refill_time + SUSTAINED_INTERVAL
            self._next_identify_times[bucket] = time.monotonic() + IDENTIFY_INTERVAL
            try:
                await inbox.save_state(state_name, str(time.time()).encode())
            except Exception as error:  # Raising would discard the session that has just begun.
                log.debug("Could not save the time of the Discord login: %s", error)
