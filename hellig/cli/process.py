"""The event loop and the stop signals, on every operating system."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run[T](work: Coroutine[Any, Any, T], *stores: str, fast: bool = False) -> T:
    """Like `asyncio.run`, in a loop that suits these stores.

    `fast` takes uvloop where it is installed. That leaves a terminal that it reads non-blocking.
    """
    new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
    if sys.platform == "win32" and any("://" in store for store in stores):
        new_loop = asyncio.SelectorEventLoop  # psycopg cannot use Windows' default loop.
    elif fast:
        with suppress(ImportError):
            from uvloop import new_event_loop as new_loop
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


def exit_on_signal() -> None:
    """For start-up, when there is nothing to finish."""
    _on_signal(lambda _: os._exit(0))


def stop_on_signal(stop: Callable[[], object]) -> None:
    """Call `stop` in the loop at the first signal, and exit at the second."""
    loop = asyncio.get_running_loop()

    def first(_: int) -> None:
        abort_on_signal()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    _on_signal(first)


def abort_on_signal() -> None:
    _on_signal(lambda number: os._exit(128 + number))


def _on_signal(handle: Callable[[int], object]) -> None:
    # Not `loop.add_signal_handler`: Windows lacks it, and a blocked loop would never run it.
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: handle(number))
