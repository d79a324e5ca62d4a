"""A timeout for frequent waits. `asyncio.timeout` sets and cancels a timer for each."""

import asyncio
from typing import Any


class SharedTimeout:
    """`with timeout:` raises `TimeoutError` after `seconds`. Many tasks share it; none nests it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        # Each task's deadline, earliest first, and its count of cancellations on entry.
        self._waits: dict[asyncio.Task[Any], tuple[float, int]] = {}
        self._expired: dict[asyncio.Task[Any], int] = {}
        self._timer_loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task
        loop = task.get_loop()
        self._waits[task] = loop.time() + self.seconds, task.cancelling()
        if self._timer_loop is not loop:
            self._timer_loop = loop
            loop.call_later(self.seconds, self._expire_waits, loop)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        task = asyncio.current_task()
        if task and not self._waits.pop(task, None) and task in self._expired:
            is_only_cause = task.uncancel() <= self._expired.pop(task)
            if is_only_cause and isinstance(error, asyncio.CancelledError):
                raise TimeoutError from error

    def _expire_waits(self, loop: asyncio.AbstractEventLoop) -> None:
        for task, (deadline, cancel_count) in list(self._waits.items()):
            if deadline > loop.time():
                loop.call_at(deadline, self._expire_waits, loop)
                return
            del self._waits[task]
            self._expired[task] = cancel_count
            task.cancel()
        self._timer_loop = None
