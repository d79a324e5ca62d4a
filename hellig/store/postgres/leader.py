"""Work that one replica does at a time, under a session's advisory lock."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

import psycopg

from hellig.store.base import StoreError
from hellig.store.postgres.server import AsyncSession, Server, describe_error

PING_SECONDS = 0.5
# PostgreSQL ends a session that is idle for this long. The leader resigns two pings sooner.
IDLE_SESSION_SECONDS = 6.0
# After an outage the last leader goes first, since it may still have its platform's session.
STANDBY_DELAY_SECONDS = 3.0

_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(%s, 1))"


async def run_as_leader(server: Server, name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Wait for the lock, then run `work`. If the lock is lost, cancel it and raise `StoreError`."""
    session, pinged_at = await _acquire_lock(server, name)
    tasks = [asyncio.ensure_future(work()), asyncio.create_task(_keep_lock(session, pinged_at))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        next(task for task in tasks if task in done).result()
    finally:
        try:
            for task in tasks:  # The work ends first, so that it never overlaps its successor.
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
        finally:
            await session.close()


async def _acquire_lock(server: Server, name: str) -> tuple[AsyncSession, float]:
    settings = f"SET idle_session_timeout = '{IDLE_SESSION_SECONDS}s'"
    was_standby = False
    while True:
        with contextlib.suppress(psycopg.Error):
            async with contextlib.AsyncExitStack() as cleanup:
                session = await server.connect_async(IDLE_SESSION_SECONDS, settings)
                cleanup.push_async_callback(session.close)
                if was_standby:
                    await asyncio.sleep(STANDBY_DELAY_SECONDS)
                while True:
                    pinged_at = time.monotonic()
                    if await (await session.execute(_TRY_LOCK, [name])).fetchone() == (True,):
                        cleanup.pop_all()
                        return session, pinged_at
                    was_standby = True
                    await session.execute("SELECT wait_for_leader(%s, %s)", [name, PING_SECONDS])
        await asyncio.sleep(PING_SECONDS)


async def _keep_lock(session: AsyncSession, pinged_at: float) -> None:
    reason = "the event loop was blocked"
    try:
        while True:
            await asyncio.sleep(PING_SECONDS)
            deadline = pinged_at + IDLE_SESSION_SECONDS - 2 * PING_SECONDS
            if (pinged_at := time.monotonic()) >= deadline:
                break
            session.response_timeout = deadline - pinged_at
            await session.execute("SELECT 1")
    except psycopg.Error as error:
        reason = describe_error(error)
    raise StoreError(f"PostgreSQL: this replica lost the leader lock: {reason}")
