"""A TTL cache for async look-ups."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from cachetools import FIFOCache


class LookupCache[K, V]:
    """Concurrent requests for one key share one call of `load`. Failures are not cached."""

    def __init__(
        self, load: Callable[[K], Coroutine[Any, Any, V]], *, max_size: int, ttl: float
    ) -> None:
        self._load, self._ttl = load, ttl
        # Each with its expiry. `TTLCache` takes several times as long for a hit.
        self._values: FIFOCache[K, tuple[V, float]] = FIFOCache(max_size)
        self._pending: dict[K, asyncio.Task[V]] = {}

    def get_cached(self, key: K) -> V | None:
        try:
            value, expires_at = self._values[key]
        except KeyError:
            return None
        return value if time.monotonic() < expires_at else None

    async def get(self, key: K) -> V:
        if (value := self.get_cached(key)) is not None:
            return value
        if not (task := self._pending.get(key)):
            task = self._pending[key] = asyncio.create_task(self._load(key))
            task.add_done_callback(partial(self._store_result, key))
        # A caller's timeout must not cancel the shared task. `asyncio.wait` costs more.
        waiter = task.get_loop().create_future()
        task.add_done_callback(lambda _: None if waiter.done() else waiter.set_result(None))
        await waiter
        return task.result()

    def cancel_pending(self) -> None:
        for task in self._pending.values():
            task.cancel()

    def _store_result(self, key: K, task: asyncio.Task[V]) -> None:
        del self._pending[key]
        if not task.cancelled() and task.exception() is None:
            self._values[key] = task.result(), time.monotonic() + self._ttl
