"""Tracks the tasks and unsaved results of each job, and finishes a job after its last."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

from hellig.engine.dispatch.events import Event
from hellig.engine.observer import log
from hellig.engine.workers.recorder import Recorder
from hellig.engine.workers.services import Services
from hellig.store import StoreError


class WorkerGroup:
    """What the jobs of one engine share."""

    def __init__(self, services: Services) -> None:
        self.dispatcher, self.queue = services.dispatcher, services.store.jobs
        self.recorder = Recorder(services.dispatcher, services.clock)
        self.context = contextvars.Context()
        self.context.run(services.app.locales.activate, "")
        self.tasks: dict[asyncio.Task[Any], bool] = {}  # Whether a stop may interrupt each.
        self.is_abandoned = False

    def interrupt_reads(self) -> None:
        for task, is_interruptible in self.tasks.items():
            if is_interruptible:
                task.cancel()

    def abandon_jobs(self) -> list[asyncio.Task[Any]]:
        """Start no more tasks, and return the running ones. Their jobs are left for recovery."""
        self.is_abandoned = True
        return list(self.tasks)


class RunningJob:
    """It counts as one pending part itself, until its creator calls `release`."""

    __slots__ = ("_group", "_id", "_pending_count", "has_lease", "starts_eagerly")

    def __init__(self, group: WorkerGroup, id: int | None, has_lease: Callable[[], bool]) -> None:
        self._group, self.has_lease = group, has_lease
        self._id = id  # None if it has no row, or must be left for recovery.
        self._pending_count, self.starts_eagerly = 1, False

    def start_task(self, work: Coroutine[Any, Any, Any], is_interruptible: bool = False) -> None:
        group = self._group
        if group.is_abandoned:
            self._id = None
            return work.close()
        self._pending_count += 1
        task = asyncio.Task(work, context=group.context.copy(), eager_start=self.starts_eagerly)
        if task.done():
            return self._on_task_done(task)
        group.tasks[task] = is_interruptible
        task.add_done_callback(self._on_task_done, context=group.context)

    def record_result(
        self,
        key: str,
        function: Callable[..., None],
        *arguments: Any,
        is_urgent: bool = True,
        is_interruptible: bool = False,
    ) -> None:
        """Have `function` applied under `key`'s lock. No task waits for that commit."""
        self._pending_count += 1
        event = Event(function, arguments, key, None, self, is_interruptible=is_interruptible)
        self._group.dispatcher.queue_event(event, is_urgent)

    def on_event_done(self, event: Event, error: Exception | None) -> None:
        if isinstance(error, StoreError):
            retry_record = self._group.recorder.retry_record
            retrying = retry_record(error, event.key, event.function, *event.arguments)
            self.start_task(retrying, event.is_interruptible)
            error = None
        self.release(error)

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._group.tasks.pop(task, None)
        self.release(asyncio.CancelledError() if task.cancelled() else task.exception())

    def release(self, error: BaseException | None = None) -> None:
        if error is not None:
            self._id = None
            if not isinstance(error, asyncio.CancelledError | StoreError):
                log.error(
                    "A worker failed. Its work is taken up again at the next start.", exc_info=error
                )
        self._pending_count -= 1
        if not self._pending_count and self._id is not None:
            self._group.queue.finish(self._id)
