"""Group commit: events from many chats are applied in one transaction, and share its sync."""

import asyncio
import collections
import contextvars
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, Concatenate

from hellig.engine.batch import Batch
from hellig.engine.clock import Clock
from hellig.engine.dispatch.events import Event, acquire_locks
from hellig.engine.dispatch.prefetching import Prefetcher, prefetch_routes
from hellig.engine.dispatch.settling import settle_batch
from hellig.state.records import create_job_id
from hellig.state.threads import get_chat_id
from hellig.store.base import Connection, Job, LockUnavailableError, Store, StoreError
from hellig.store.unit_of_work import UnitOfWork

_MAX_BATCH_SIZE = 256
_SLICE_SIZE = 32
_BUSY_BATCH_SIZE = 6
_JOB_KEY_COUNT = 500


class Dispatcher:
    linger_seconds = 0.01
    """How long an event that nobody waits for may wait for a commit to share."""
    gather_seconds = 0.005
    """After a commit that several events shared, how long the next waits for more."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        create_batch: Callable[[UnitOfWork], Batch],
        process_batch: Callable[[Batch], None],
    ) -> None:
        self._store, self._clock = store, clock
        self._create_batch, self._process_batch = create_batch, process_batch
        self.on_commit: Callable[[Batch, Callable[[], bool]], None] = lambda *_: None
        self.on_failure: Callable[[StoreError, Job | None], None] = lambda *_: None
        self._events = collections.deque[Event]()
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._urgent_count, self._prefetcher = 0, Prefetcher()
        self._expects_results = False  # The latest batch that started work started several pieces.
        self._batch: Batch | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._events or self._task)

    def submit[**P, T](
        self,
        key: str,
        function: Callable[Concatenate[Batch, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> asyncio.Future[T]:
        """Apply `function` under `key`'s lock. The future is done once that is on disk."""
        return self.submit_event(key, function, args)

    def submit_event(
        self,
        key: str,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        route_ids: Sequence[str] = (),
    ) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self.queue_event(Event(function, arguments, key, future, None, route_ids), True)
        return future

    def queue_event(self, event: Event, is_urgent: bool) -> None:
        self._events.append(event)
        self._urgent_count += is_urgent
        if self._task and not self._task.done():
            return
        if is_urgent or not (self.linger_seconds and self._expects_results):
            self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self.linger_seconds, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._task and self._task.done():  # A closing loop cancelled it before its first step.
            self._task = None
        if self._events and not self._task:
            # A fresh context: the submitter may be a tool, whose run must not leak into others.
            self._task = asyncio.create_task(self._drain(), context=contextvars.Context())

    async def close(self) -> None:
        self.flush()
        if self._task:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        try:
            while self._events:
                count = min(len(self._events), _MAX_BATCH_SIZE)
                is_busy, self._urgent_count = self._urgent_count >= _BUSY_BATCH_SIZE, 0
                postponed = await self._commit([self._events.popleft() for _ in range(count)])
                self._events.extendleft(reversed(postponed))
                if len(postponed) == count:
                    await asyncio.sleep(0.002 * min(postponed[0].postponement_count, 25))
                elif is_busy and len(self._events) < _MAX_BATCH_SIZE and not postponed:
                    await asyncio.sleep(self.gather_seconds)
                else:  # The work that it started gets an iteration of the event loop to itself.
                    await asyncio.sleep(0)
                    await asyncio.sleep(0)
        finally:
            self._task = None

    async def _commit(self, events: list[Event]) -> list[Event]:
        """Apply `events`, and return those that wait for time or for another replica's lock."""
        self._batch = None
        try:
            postponed = await self._store.write(lambda connection: self._apply(connection, events))
        except StoreError as error:
            # The commit may have happened all the same, and then nobody has started its work.
            batch = self._batch
            self.on_failure(error, Job(batch.job_id, list(batch.job_keys)) if batch else None)
            for event in events:
                _fail_event(event, error)
                if event.future and not event.future.cancelled():
                    event.future.exception()  # It is logged, even if the submitter was cancelled.
            return []
        except Exception as error:
            if len(events) > 1:
                return await self._commit_separately(events)
            if not isinstance(error, LockUnavailableError):
                _fail_event(events[0], error)
                return []
            events[0].extra_locks += (error.name,)
            events[0].postponement_count += 1
            return events
        assert self._batch
        if self._batch.work:
            self._expects_results = len(self._batch.work) > 1
        self.on_commit(self._batch, self._has_lease)
        if postponed:
            postponed_ids = set(map(id, postponed))
            events = [event for event in events if id(event) not in postponed_ids]
        for event in events:
            if event.listener:
                event.listener.on_event_done(event, None)
            elif event.future and not event.future.done():
                event.future.set_result(event.result)
        self._batch = None
        return postponed

    async def _commit_separately(self, events: list[Event]) -> list[Event]:
        postponed: list[Event] = []
        for event in events:
            if any(get_chat_id(other.key) == get_chat_id(event.key) for other in postponed):
                postponed.append(event)
            else:
                postponed += await self._commit([event])
        return postponed

    def _apply(self, connection: Connection, events: list[Event]) -> list[Event]:
        unit = UnitOfWork(connection, self._clock.now())
        try:
            batch = self._create_batch(unit)
            if connection.is_shared:  # This is not the event loop's thread.
                ready, postponed = acquire_locks(unit, events)
                self._prefetcher.prefetch_records(batch, ready)
                self._apply_events(batch, ready)
                self._prefetcher.note_runs(batch)
            else:
                postponed = self._apply_within_budget(batch, events)
            settle_batch(batch)
            batch.touched_threads.clear()  # They refer back to the batch.
            unit.write_files(batch.new_files)
            unit.flush()
            unit.cache_records()
            _defer_jobs(connection, batch)
            for _ in range(unit.unreadable_count):
                batch.observer.failure("unreadable")
        finally:
            unit.close()
        self._batch, self._has_lease = batch, self._store.jobs.get_lease()
        return postponed

    def _apply_events(self, batch: Batch, events: Sequence[Event]) -> None:
        is_auto = batch.app.locales.is_auto
        for event in events:
            if is_auto:
                batch.activate_locale(event.key)
            event.result = event.function(batch, *event.arguments)
        self._process_batch(batch)

    def _apply_within_budget(self, batch: Batch, events: list[Event]) -> list[Event]:
        """Apply slices of `events` while the batch has time for another, and return the rest."""
        for start in range(0, len(events), _SLICE_SIZE):
            started_at = time.perf_counter()
            prefetch_routes(batch, sliced := events[start : start + _SLICE_SIZE])
            self._apply_events(batch, sliced)
            slice_seconds = (now := time.perf_counter()) - started_at
            if now + slice_seconds > batch.deadline:
                return events[start + _SLICE_SIZE :]
        return []


def _fail_event(event: Event, error: Exception) -> None:
    if event.listener:
        event.listener.on_event_done(event, error)
    elif event.future and not event.future.done():
        event.future.set_exception(error)


def _defer_jobs(connection: Connection, batch: Batch) -> None:
    if not batch.is_serving or batch.is_stopping:
        batch.handed_off_keys |= batch.postponed_keys
        batch.postponed_keys = {}
    batch.job_keys |= batch.postponed_keys
    if batch.job_keys:
        connection.defer_job(Job(batch.job_id, list(batch.job_keys)), is_local=True)
    for keys in itertools.batched(batch.handed_off_keys, _JOB_KEY_COUNT, strict=False):
        connection.defer_job(Job(create_job_id(), keys), is_local=False)
