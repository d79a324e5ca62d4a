"""Serves a bot as a task of a host program, for the duration of a block."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

from hellig.engine.observer import log
from hellig.engine.service.engine import Engine

STARTUP_TIMEOUT = 10.0
_POLL_INTERVAL = 0.01


@contextlib.asynccontextmanager
async def serve_in_background(opening: AbstractAsyncContextManager[Engine]) -> AsyncIterator[None]:
    """Raise a start-up error on entry. Log a later one at once, and raise it on exit."""
    stop, started = asyncio.Event(), asyncio.get_running_loop().create_future()

    async def serve() -> None:
        try:
            async with opening as engine:
                waiting = asyncio.create_task(_wait_until_open(engine, started))
                try:
                    await engine.serve(stop)
                finally:
                    waiting.cancel()
        except Exception as error:
            if started.done():
                log.error("The bot has stopped, and its routes answer 503: %s", error)
            raise

    task = asyncio.create_task(serve())
    try:
        await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        yield
    finally:
        stop.set()
        await task


async def _wait_until_open(engine: Engine, started: asyncio.Future[None]) -> None:
    # A refused token fails the host's start-up. A platform's outage only delays it.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STARTUP_TIMEOUT):
            while not all(p.online or p.standby_count for p in engine.platforms.values()):
                await asyncio.sleep(_POLL_INTERVAL)
    started.set_result(None)
