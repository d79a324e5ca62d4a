"""Cancels the tasks of a Python flow without interrupting their cleanup."""

import ast
import asyncio
import functools
import itertools
import linecache
from typing import Any

from hellig.engine.runs.event_loop import FlowTask
from hellig.engine.runs.flow_loop import FlowLoop


@functools.lru_cache(maxsize=256)
def _find_cleanup_lines(path: str, is_cancelled: bool) -> frozenset[int]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:  # The file has been edited since it was imported.
        return frozenset()
    blocks = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.TryStar):
            blocks.append(node.finalbody)
        elif is_cancelled and isinstance(node, ast.ExceptHandler) and _catches_cancellation(node):
            blocks.append(node.body)
    return frozenset(
        line
        for body in blocks
        if body
        for line in range(body[0].lineno, (body[-1].end_lineno or 0) + 1)
    )


def _catches_cancellation(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "BaseException"
    return "CancelledError" in caught or "BaseException" in caught


def is_in_cleanup(task: asyncio.Task[Any]) -> bool:
    """Return whether `task` waits in a `finally`, a cancellation handler or an `__aexit__`."""
    coroutine: Any = task.get_coro()
    is_cancelled = task.cancelling() > 0
    while frame := getattr(coroutine, "cr_frame", None):
        code = frame.f_code
        if not frame.f_globals.get("__name__", "").startswith(("asyncio.", "hellig.")) and (
            code.co_name == "__aexit__"
            or frame.f_lineno in _find_cleanup_lines(code.co_filename, is_cancelled)
        ):
            return True
        coroutine = coroutine.cr_await
    return False


def _list_ancestor_paths(task: FlowTask) -> list[str]:
    """Return the path of `task`, and those of the tasks that it descends from."""
    return list(itertools.accumulate(f"{part}." for part in task.path.split(".")[:-1]))


class Teardown:
    """Ends a flow's tasks: the root at an interrupt, and the others once the root is done."""

    def __init__(self, loop: FlowLoop) -> None:
        self._loop = loop
        self.is_interrupt_pending = self.is_interrupted = False
        self.errors: list[BaseException] = []  # From the cleanup of tasks that nothing awaits.
        self._cancelled: set[FlowTask] = set()
        self._watched: set[FlowTask] = set()

    def cancel_tasks(self) -> None:
        """Cancel what can be cancelled by now. Call it whenever the loop is idle."""
        loop = self._loop
        if self.is_interrupt_pending and (
            loop.abort_error or not any(map(is_in_cleanup, loop.tasks))
        ):
            self.is_interrupt_pending, self.is_interrupted = False, True
            if loop.abort_error:  # No withheld step may outlive the cancellation.
                for _, future in list(loop.pending.values()):
                    future.cancel()
            loop.resume_steps()
            self._watch_tasks()
            loop.root.cancel()
            loop.run_until_idle()
        # As in asyncio.run, the other tasks end with the main one.
        while loop.root.done() and loop.tasks and (tasks := self._list_cancellable_tasks()):
            self._cancelled.update(tasks)
            for task in tasks:
                task.cancel()
            loop.run_until_idle()

    def defer_await_errors(self) -> None:
        """During cleanup, a missing `await` fails the run at its end, so that later steps run."""
        loop = self._loop
        if (
            loop.discarded_calls
            and not loop.abort_error
            and (self.is_interrupted or loop.root.done() or any(map(is_in_cleanup, loop.tasks)))
        ):
            self.errors += loop.pop_discarded_errors()

    def _watch_tasks(self) -> None:
        for task in self._loop.tasks:
            if task not in self._watched and task is not self._loop.root:
                self._watched.add(task)
                task.add_done_callback(self._collect_error)

    def _collect_error(self, task: asyncio.Task[Any]) -> None:
        if task.cancelling() and not task.cancelled() and (error := task.exception()):
            self.errors.append(error)

    def _list_cancellable_tasks(self) -> list[FlowTask]:
        """Leave out busy tasks, their ancestors, which would cancel them, and cleanup subtasks."""
        loop = self._loop
        self._watch_tasks()
        busy = [task for task in loop.tasks if is_in_cleanup(task)]
        cleanup_paths = {task.path for task in busy}
        if not self.is_interrupted:  # An interrupt has waited for the running tools already.
            busy += filter(loop.is_awaiting_tool, loop.tasks)
        spared_paths = {path for task in busy for path in _list_ancestor_paths(task)}
        return [
            task
            for task in loop.tasks
            if task not in self._cancelled
            and task.path not in spared_paths
            and cleanup_paths.isdisjoint(_list_ancestor_paths(task))
        ]
