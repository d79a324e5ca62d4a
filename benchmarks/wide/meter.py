"""Times the part of a case that matters, and watches the event loop meanwhile."""

import asyncio
import contextlib
import itertools
import resource
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks import profiling
from hellig.engine.service.engine import Engine

_TICK = 0.005


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    unit: str
    work: Callable[[Meter, int], Coroutine[Any, Any, None]]


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Meter:
    def __init__(self) -> None:
        self.figures: dict[str, float] = {}

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        profiling.discard_warm_up()
        wall, cpu = time.perf_counter(), _cpu_seconds()
        yield
        self.figures |= {"wall": time.perf_counter() - wall, "cpu": _cpu_seconds() - cpu}

    @contextlib.asynccontextmanager
    async def watching(self, engine: Engine) -> AsyncIterator[None]:
        """Time the block and the work that it leaves the engine with."""
        await engine.idle()
        ticks = [(time.perf_counter(), time.thread_time())]
        loop = asyncio.get_running_loop()
        alarm: asyncio.TimerHandle

        def tick() -> None:
            nonlocal alarm
            ticks.append((time.perf_counter(), time.thread_time()))
            alarm = loop.call_later(_TICK, tick)

        alarm = loop.call_later(_TICK, tick)
        with self.timing():
            yield
            await engine.idle()
        alarm.cancel()
        ticks.append((time.perf_counter(), time.thread_time()))
        # The loop's own CPU in the gap tells its work from a wait for the disk or for a core.
        gaps = ((b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(ticks))
        self.figures["stall"], self.figures["stall_cpu"] = max(gaps)
