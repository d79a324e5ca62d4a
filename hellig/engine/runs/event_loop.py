"""A deterministic event loop: no I/O, no threads, and time that moves only with the journal."""

import asyncio
import collections
import contextvars
import itertools
import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NoReturn

_IO_METHODS = """
    add_reader add_writer add_signal_handler call_soon_threadsafe connect_read_pipe
    connect_write_pipe create_connection create_datagram_endpoint create_server
    create_unix_connection create_unix_server getaddrinfo getnameinfo run_in_executor
    sock_accept sock_connect sock_recv sock_recv_into sock_recvfrom sock_sendall sock_sendto
    start_tls subprocess_exec subprocess_shell
""".split()  # noqa: SIM905


class Callback:
    """Stands in for `asyncio.Handle` and `asyncio.TimerHandle`."""

    __slots__ = ("arguments", "context", "function", "is_cancelled", "on_cancel")

    def __init__(
        self, function: Callable[..., object], arguments: Any, context: contextvars.Context | None
    ) -> None:
        self.function, self.arguments = function, arguments
        self.context = contextvars.copy_context() if context is None else context
        self.is_cancelled = False
        self.on_cancel: Callable[[], object] | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.on_cancel:
            self.on_cancel()

    def cancelled(self) -> bool:
        return self.is_cancelled


class FlowTask(asyncio.Task[Any]):
    """Its step ids are its path and a counter, so that no other task can renumber them."""

    __slots__ = ("child_count", "index", "is_retrieved", "location", "path", "step_count")

    def __init__(
        self, coroutine: Any, path: str, index: int, location: str, **options: Any
    ) -> None:
        self.path, self.index, self.location = path, index, location
        self.step_count = self.child_count = 0
        self.is_retrieved = False  # Something has awaited it, or asked for its outcome.
        super().__init__(coroutine, **options)

    def __await__(self) -> Generator[Any, None, Any]:
        self.is_retrieved = True
        return super().__await__()

    def result(self) -> Any:
        self.is_retrieved = True
        return super().result()

    def exception(self) -> BaseException | None:
        self.is_retrieved = True
        return super().exception()

    # asyncio.wait returns sets, so an id()-based hash would make the replay order vary.
    def __hash__(self) -> int:
        return self.index


class FlowFuture(asyncio.Future[Any]):
    __slots__ = ("index", "sequence", "step_id")
    index: int
    step_id: str  # Empty unless it is a step's.
    sequence: int  # For a step: that of the last entry that was delivered before it opened.

    def cancel(self, msg: Any = None) -> bool:
        """Report a step before the done callbacks. Being one would slow every step."""
        if self.step_id and not self.done():
            loop: Any = self.get_loop()
            loop.call_soon(loop.on_step_cancelled, self.step_id)
        return super().cancel(msg)

    def __hash__(self) -> int:
        return self.index


def _is_in_finalizer() -> bool:
    """The collector runs any object's `__del__` in any thread. Its task would renumber steps."""
    frame: Any = sys._getframe(2)
    while frame and frame.f_code.co_name != "__del__":
        frame = frame.f_back
    return frame is not None


def _find_as_completed_arguments() -> Any:
    """Return the argument of `asyncio.as_completed`, if that is what is creating a task."""
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals is vars(asyncio.tasks):
        if frame.f_code is asyncio.as_completed.__code__:
            return frame.f_locals["fs"]
        frame = frame.f_back
    return None


# Its stubs mark every I/O method abstract, and those are set below.
_AbstractEventLoop: Any = asyncio.AbstractEventLoop


class DeterministicLoop(_AbstractEventLoop):  # type: ignore[misc]
    """A subclass turns timers into steps, and explains the refusal of I/O."""

    # Past 30 other attributes, CPython gives each instance a slower dictionary of its own.
    __slots__ = ("_indexes", "_precreated_tasks", "_ready", "_root_counter", "now", "tasks")

    def __init__(self, now: float) -> None:
        self.now = now
        self.tasks: dict[FlowTask, None] = {}
        self._ready: collections.deque[Callback] = collections.deque()
        self._indexes = itertools.count()
        self._root_counter = itertools.count()
        self._precreated_tasks: dict[object, FlowTask] = {}

    def run_until_idle(self) -> None:
        ready = self._ready
        while ready:
            callback = ready.popleft()
            if not callback.is_cancelled:
                callback.context.run(callback.function, *callback.arguments)

    def allocate_step_id(self) -> str:
        if isinstance(task := asyncio.current_task(self), FlowTask):
            task.step_count += 1
            return f"{task.path}{task.step_count}"
        return f"callback.{next(self._root_counter)}"

    def find_location(self) -> str:
        raise NotImplementedError

    def refuse_io(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError

    def refuse_unordered_coroutines(self) -> NoReturn:
        raise NotImplementedError

    def on_step_cancelled(self, step_id: str) -> None:
        raise NotImplementedError

    def on_task_done(self, task: FlowTask) -> None:
        del self.tasks[task]

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:
        self._ready.append(handle := Callback(callback, args, context))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return self.call_at(self.now + delay, callback, *args, context=context)

    def time(self) -> float:
        return self.now

    def create_future(self) -> FlowFuture:
        future = FlowFuture(loop=self)
        future.index, future.step_id = next(self._indexes), ""
        return future

    def create_task(self, coro: Coroutine[Any, Any, Any], **options: Any) -> FlowTask:
        if _is_in_finalizer():
            coro.close()
            raise RuntimeError("A finalizer cannot start a task on a flow's event loop.")
        location = self.find_location()
        # asyncio.as_completed iterates over a set of its coroutines, whose order varies by address.
        if not self._precreated_tasks and (siblings := _find_as_completed_arguments()):
            if not isinstance(siblings, list | tuple):
                coro.close()
                self.refuse_unordered_coroutines()
            coroutines = filter(asyncio.iscoroutine, dict.fromkeys(siblings))
            self._precreated_tasks = {c: self.start_task(c, location, {}) for c in coroutines}
        return self._precreated_tasks.pop(coro, None) or self.start_task(coro, location, options)

    def start_task(self, coro: Any, location: str, options: dict[str, Any]) -> FlowTask:
        if isinstance(parent := asyncio.current_task(self), FlowTask):
            parent.child_count += 1
            path = f"{parent.path}{parent.child_count}."
        else:
            path = f"task.{next(self._root_counter)}." if self.tasks else ""
        options.pop("eager_start", None)
        task = FlowTask(coro, path, next(self._indexes), location, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.on_task_done)
        return task

    def get_task_factory(self) -> None:
        return None

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Stay silent: asyncio calls this from the garbage collector, once for each replay."""


for _name in _IO_METHODS:
    setattr(DeterministicLoop, _name, lambda self, *_, **__: self.refuse_io())
