"""A question to the store on behalf of callers who need no token."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hellig.engine.observer import log

T = TypeVar("T")


class SingleFlightQuery[T]:
    """Requests that overlap share one query, so that a flood of them cannot load the store."""

    def __init__(self, query: Callable[[], Awaitable[T]], seconds: float) -> None:
        self._query, self._seconds = query, seconds
        self._task: asyncio.Task[T | None] | None = None

    async def get_result(self) -> T | None:
        """Return the result, or None if the store failed or took too long."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._ask())
        return await asyncio.shield(self._task)

    async def _ask(self) -> T | None:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._query()
        except Exception as error:
            log.debug("The store did not answer a probe: %r", error)
            return None
