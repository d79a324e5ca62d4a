"""Helpers for concurrent tasks."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger("hellig.discord")


async def run_concurrently(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run `coroutines` until one fails, and raise its own error rather than a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class BackgroundTasks:
    """Tasks that outlive a connection, and whose errors are only logged."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def start(self, action: str, coroutine: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        def finish_task(task: asyncio.Task[object]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.warning("Could not %s on Discord: %s", action, error)

        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(finish_task)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
