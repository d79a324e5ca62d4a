"""Steps Python flows in a worker thread, so that a flow that blocks delays no other."""

import collections
import contextlib
import ctypes
import queue
import sys
import threading
import time
from dataclasses import dataclass, field

from msgspec import Struct

from hellig.engine import limits
from hellig.engine.runs.blocked_flows import (
    BlockedFlowError,
    create_blocked_error,
    find_blocked_call,
)
from hellig.engine.runs.coroutines import Activation, CoroutineDriver
from hellig.engine.runs.journal import Outcome

CACHED_DRIVER_COUNT = 500
WAIT_SECONDS = 0.012  # How long a transaction waits for its flows.


class StepTask(Struct):
    driver: CoroutineDriver
    activation: Activation | None  # None evicts the driver.
    thread_id: int = 0  # Set once it has started.
    outcome: Outcome | None = None
    is_interrupted: bool = False

    def interrupt_if_blocked(self) -> None:
        """Raise in a flow that has passed the time limit, and abandon it if that fails."""
        overdue = time.monotonic() - self.driver.progressed_at - limits.BLOCKED_FLOW_SECONDS
        if overdue > 0 and not self.is_interrupted:
            self.is_interrupted = True
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.thread_id), ctypes.py_object(BlockedFlowError)
            )
        elif overdue > 1 and self.outcome is None:  # It is inside a blocking call.
            loop, frame = self.driver.loop, sys._current_frames().get(self.thread_id)
            loop.is_evicted, call = True, find_blocked_call(loop, frame)
            while frame and frame.f_code.co_filename != loop.flow.path:
                frame = frame.f_back
            error = create_blocked_error(loop, frame.f_lineno if frame else loop.flow.line)
            self.outcome = Outcome(is_finished=True, error=error, blocked_call=call)


@dataclass(slots=True)
class _Worker:
    tasks: queue.SimpleQueue[list[StepTask]] = field(default_factory=queue.SimpleQueue)
    finished: queue.SimpleQueue[None] = field(default_factory=queue.SimpleQueue)
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_retired: bool = False

    def serve(self) -> None:
        with contextlib.suppress(BlockedFlowError):  # It may arrive just after its flow has ended.
            while not self.is_retired:
                for task in self.tasks.get():
                    with self.lock:
                        if self.is_retired:
                            return
                        task.thread_id = threading.get_ident()
                    driver, activation = task.driver, task.activation
                    task.outcome = driver.advance(activation) if activation else driver.evict()
                self.finished.put(None)


class DriverCache(collections.OrderedDict[str, CoroutineDriver]):
    """Drivers by run id, least recently used first."""

    def __init__(self) -> None:
        super().__init__()
        self.evicted: list[CoroutineDriver] = []  # Until their tasks have been cancelled.

    def add_driver(self, run_id: str, driver: CoroutineDriver) -> None:
        if self.get(run_id) is not driver:  # A batch that was rolled back adds it again.
            self.discard(run_id)
        self[run_id] = driver
        if len(self) > CACHED_DRIVER_COUNT:
            self.evicted.append(self.popitem(last=False)[1])

    def discard(self, run_id: str) -> None:
        if not (driver := self.pop(run_id, None)):
            return
        if driver.loop.tasks:
            self.evicted.append(driver)
        else:
            driver.loop.release_cycles()


class Stepper:
    def __init__(self) -> None:
        self.drivers = DriverCache()
        self._worker: _Worker | None = None

    def run_tasks(self, tasks: list[StepTask], timeout: float | None = None) -> None:
        """Run `tasks` in order, until the timeout. A task that is running by then goes on alone."""
        evictions = [StepTask(driver, None) for driver in self.drivers.evicted]
        if not (tasks or evictions):
            return
        if (worker := self._worker) is None:
            worker = self._worker = _Worker()
            threading.Thread(target=worker.serve, name="hellig-flows", daemon=True).start()
        worker.tasks.put(tasks + evictions)
        try:
            worker.finished.get(timeout=timeout or WAIT_SECONDS)
        except queue.Empty:
            self._retire_worker()
        self.drivers.evicted = [task.driver for task in evictions if not task.thread_id]

    def _retire_worker(self) -> None:
        if worker := self._worker:
            with worker.lock:
                worker.is_retired = True
            worker.tasks.put([])
            self._worker = None

    def close(self) -> None:
        for run_id in list(self.drivers):
            self.drivers.discard(run_id)
        self.run_tasks([], timeout=limits.BLOCKED_FLOW_SECONDS)
        self._retire_worker()
