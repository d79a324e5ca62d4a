"""Threads for blocking tools, agents and custom ops.

anyio's pool starts each thread on the event loop, which a burst of calls then stalls, and
`ThreadPoolExecutor` cannot abandon a thread.
"""

import asyncio
import collections
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any

MAX_THREAD_COUNT = 1_000
_MAX_IDLE_COUNT, _IDLE_SECONDS = 128, 10
_RESULTS_PER_ITERATION = 64

type _Result = tuple[Any, BaseException | None]
type _Call = tuple[asyncio.Future[_Result], contextvars.Context, Callable[[], Any]]


class Pool:
    """It serves one event loop, which keeps the counts, so that threads seldom share a lock."""

    def __init__(self) -> None:
        self._backlog = collections.deque[_Call]()
        self._calls = queue.SimpleQueue[_Call | None]()  # None ends a thread.
        self._results = collections.deque[tuple[asyncio.Future[_Result], _Result]]()
        self._call_count = 0  # Those that have left the backlog, and are not reported yet.
        self._is_reporting = False
        self._lock = threading.Lock()  # For the next two.
        self._thread_count, self._is_starting = 0, False

    async def call[T](self, function: Callable[[], T]) -> T:
        """Call `function` in a daemon thread, which a cancellation abandons."""
        self._loop = asyncio.get_running_loop()
        future: asyncio.Future[_Result] = self._loop.create_future()
        self._backlog.append((future, contextvars.copy_context(), function))
        self._dispatch_calls()
        result: T
        result, error = await future
        if error is not None:
            raise error
        return result

    def _dispatch_calls(self) -> None:
        while self._backlog and self._call_count < MAX_THREAD_COUNT:
            self._call_count += 1
            self._calls.put(self._backlog.popleft())
        self._start_thread()

    def _start_thread(self) -> None:
        """Start one thread if a call lacks it. That thread starts the next."""
        with self._lock:
            if self._is_starting or self._thread_count >= self._call_count:
                return
            self._thread_count, self._is_starting = self._thread_count + 1, True
        try:
            threading.Thread(target=self._serve_calls, name="hellig-call", daemon=True).start()
        except RuntimeError as error:  # The system refuses more threads, so one call fails.
            with self._lock:
                self._thread_count, self._is_starting = self._thread_count - 1, False
            with contextlib.suppress(queue.Empty):
                if call := self._calls.get_nowait():
                    self._add_result(call[0], (None, error))
                else:
                    self._calls.put(None)

    def _remove_thread(self, max_idle_count: int) -> bool:
        """Return whether one thread is to end, which then no longer counts."""
        with self._lock:
            is_excess = self._thread_count - self._call_count > max_idle_count
            self._thread_count -= is_excess
        return is_excess

    def _serve_calls(self) -> None:
        with self._lock:
            self._is_starting = False
        self._start_thread()
        while self._serve_call():
            pass

    def _serve_call(self) -> bool:
        """Run the next call. Return False to end the thread."""
        try:
            if not (call := self._calls.get(timeout=_IDLE_SECONDS)):
                return False
        except queue.Empty:
            return not (self._loop.is_closed() or self._remove_thread(max_idle_count=0))
        future, context, function = call
        try:
            result: _Result = None if future.cancelled() else context.run(function), None
        except BaseException as error:
            result = None, error
        self._add_result(future, result)
        return True

    def _add_result(self, future: asyncio.Future[_Result], result: _Result) -> None:
        self._results.append((future, result))
        if not self._is_reporting:
            self._is_reporting = True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._report_results)

    def _report_results(self) -> None:
        self._is_reporting = False
        for _ in range(min(len(self._results), _RESULTS_PER_ITERATION)):
            future, result = self._results.popleft()
            self._call_count -= 1
            if not future.cancelled():
                future.set_result(result)
        self._dispatch_calls()
        while self._remove_thread(_MAX_IDLE_COUNT):
            self._calls.put(None)
        if self._results:
            self._is_reporting = True
            self._loop.call_soon(self._report_results)
