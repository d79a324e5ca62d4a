"""Wakes threads and runs when they fall due, and takes over the jobs that no process is doing."""

import asyncio
from collections.abc import Awaitable, Callable

from hellig.engine.batch import Batch
from hellig.engine.clock import Clock
from hellig.engine.dispatch.dispatcher import Dispatcher
from hellig.engine.observer import log
from hellig.engine.platform import Platforms
from hellig.store import Store, StoreError, queries
from hellig.store.base import Job, Row

_POLL_SECONDS = 1  # Other processes write to the store too.


class Timers:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        platforms: Platforms,
        clock: Clock,
        recover_job: Callable[[Job, bool], None],
    ) -> None:
        self._store, self._dispatcher, self._platforms = store, dispatcher, platforms
        self._clock, self._recover_job = clock, recover_job
        self._changed = asyncio.Event()
        self._next_poll_at = 0.0

    def expect(self, due: float = 0) -> None:
        """Note a time that was just stored; by default, poll at once."""
        if due < self._next_poll_at:
            self._next_poll_at = due
            self._changed.set()

    async def run(
        self, after_poll: Callable[[], Awaitable[None]], on_error: Callable[[StoreError], None]
    ) -> None:
        while True:
            self._changed.clear()
            self._next_poll_at = self._clock.now() + _POLL_SECONDS
            try:
                await self.poll()
                await after_poll()
            except StoreError as error:
                on_error(error)
            if (delay := self._next_poll_at - self._clock.now()) > 0:
                await self._clock.wait(self._changed, max(delay, 0.001))
            else:  # The time came during the poll.
                await asyncio.sleep(0)

    async def poll(self) -> set[object]:
        """Wake what is due, a page at a time. Return a token for each thing that was woken."""
        woken: set[object] = set()
        while jobs := await self._store.jobs.fetch():
            for job in jobs:
                self._recover_job(job, True)
                woken.add(job.id)
        await self._wake_due(False, woken)
        await self._wake_due(True, woken)
        return woken

    async def _wake_due(self, of_runs: bool, woken: set[object]) -> None:
        now = self._clock.now()
        position: Row = (-1.0, "")
        while True:
            rows = await self._store.read(lambda db: queries.read_due_keys(db, of_runs, position))  # noqa: B023
            due = [(at, key) for at, _, key in rows if at <= now and self._is_ours(key)]
            woken.update(due)
            wakes = (self._dispatcher.submit(key, Batch.schedule, key) for _, key in due)
            results = await asyncio.gather(*wakes, return_exceptions=True)
            for (_, key), result in zip(due, results, strict=True):
                if isinstance(result, StoreError):
                    raise result
                if result:
                    log.error("Could not process %s; it will be tried again.", key, exc_info=result)
            if later := [at for at, *_ in rows if at > now]:
                self._next_poll_at = min(self._next_poll_at, later[0])
            if later or len(rows) < queries.PAGE_SIZE:
                return
            position = rows[-1][:2]

    def _is_ours(self, key: str) -> bool:
        """Without history, only the receiving replica knows whether an answer is on its way."""
        platform = self._platforms.find(key)
        if platform is None or not (platform.connect_attempted or platform.standby_count):
            return False
        return bool(platform.online or platform.history or not platform.standby_count)
