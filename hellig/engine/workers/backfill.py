"""Reads a platform's history, and wakes the threads that need it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

from hellig.chat import Message
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.platform import Platform
from hellig.engine.threads.backfill import Backfill
from hellig.engine.workers.services import Services
from hellig.store import StoreError, queries

type AcceptMessages = Callable[[Platform, Sequence[Message], str], Awaitable[object]]

_READ_SECONDS = 600
_FIRST_BURST = 20
_INSTALLATION_INTERVAL_SECONDS = 0.1
_MENTION_SECONDS = limits.ROUTE_SECONDS - 5 * limits.DAY  # An older one may have lost its route.


async def read_history(backfill: Backfill, accept_messages: AcceptMessages) -> None:
    """Take in what a thread missed, and leave the new cursor or the error in `backfill`."""
    platform, address = backfill.platform, backfill.address
    if not backfill.cursor:
        return
    if backfill.reads_mentions and platform.mentions:
        pages = platform.mentions.read_mentions(address.chat, backfill.cursor)
    else:
        assert platform.history
        pages = platform.history.history(address, backfill.cursor)
    oldest = backfill.started_at - _MENTION_SECONDS if backfill.reads_mentions else 0
    try:
        async with asyncio.timeout(_READ_SECONDS):
            async for page in pages:
                recent = [message for message in page if not 0 < message.sent_at < oldest]
                await accept_messages(platform, recent, backfill.key)
                backfill.cursor = max([backfill.cursor, *(message.order for message in page)])
    except StoreError:
        raise
    except Exception as error:
        backfill.error = error


async def sweep_threads(platform: Platform, services: Services) -> None:
    """Wake every thread that is behind, the most recently active first, at the platform's rate."""
    async with asyncio.TaskGroup() as tasks:
        if platform.installer:
            tasks.create_task(_sweep_installations(platform, services))
        count = 0
        async for key in _iterate_stale_keys(platform, services, f"{platform.name}:"):
            await _wake_thread(
                platform, services, key, is_paced=(count := count + 1) > _FIRST_BURST
            )


async def _sweep_installations(parent: Platform, services: Services) -> None:
    """Each installation has its own rate, so that one's Retry-After delays no other."""
    keys_by_name: dict[str, list[str]] = {}
    async for key in _iterate_stale_keys(parent, services, f"{parent.name}@"):
        keys_by_name.setdefault(key.partition(":")[0], []).append(key)

    async def wake_threads(platform: Platform, keys: list[str]) -> None:
        for index, key in enumerate(keys):
            await _wake_thread(platform, services, key, is_paced=index >= _FIRST_BURST)

    async with asyncio.TaskGroup() as tasks:
        for index, (name, keys) in enumerate(keys_by_name.items()):
            if index >= _FIRST_BURST:
                await services.clock.sleep(_INSTALLATION_INTERVAL_SECONDS)
            tasks.create_task(wake_threads(services.platforms[name], keys))


async def _iterate_stale_keys(
    platform: Platform, services: Services, prefix: str
) -> AsyncIterator[str]:
    position: tuple[int, str] = (2**40, "")
    while True:
        try:
            rows = await services.store.read(partial(queries.read_active_threads, before=position))
        except StoreError:
            await services.clock.sleep(1)
            continue
        for _, key, generation in rows:
            if key.startswith(prefix) and generation < platform.generation:
                yield key
        if len(rows) < queries.PAGE_SIZE:
            return
        position = rows[-1][:2]


async def _wake_thread(platform: Platform, services: Services, key: str, *, is_paced: bool) -> None:
    clock, interval = (
        services.clock,
        platform.limits.history_interval if platform.is_paced else 0.01,
    )
    if is_paced:
        await clock.sleep(max(interval, platform.backfill_not_before - clock.now()))
    while True:
        try:
            return await services.dispatcher.submit(key, Batch.schedule, key)
        except StoreError:
            await clock.sleep(1)
