"""The engine's only source of time, so that tests can move it."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now(self) -> float:
        """Return Unix time."""
        return time.time()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        """Return when the event is set, setting it once the time has passed."""
        alarm = self.call_later(seconds, event.set)
        try:
            await event.wait()
        finally:
            alarm.cancel()

    async def sleep(self, seconds: float) -> None:
        if seconds > 0:
            await self.wait(asyncio.Event(), seconds)
