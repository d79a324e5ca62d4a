"""The stacked bar chart of runs by outcome."""

import asyncio
import math
import time
from dataclasses import dataclass

from hellig.engine.limits import DAY, HOUR
from hellig.engine.service.operations import Operations

PERIODS = frozendict({"day": (HOUR, 24), "month": (DAY, 30)})
"""The seconds per bar and the bar count, by name."""

# A result is reused for this multiple of its query's duration, which bounds the load on the store.
_REUSE_FACTOR = 100


@dataclass(frozen=True, slots=True)
class Bar:
    started_at: float
    counts: dict[str, int]  # By status.


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]
    totals: dict[str, int]
    scale: int  # The count at the top of the axis.


class ChartCache:
    def __init__(self) -> None:
        self._charts: dict[str, tuple[Chart, float]] = {}
        self._lock = asyncio.Lock()

    async def get_chart(self, operations: Operations, period: str, now: float) -> Chart:
        async with self._lock:
            chart, expires_at = self._charts.get(period) or (None, 0)
            if chart is None or time.monotonic() >= expires_at:
                started_at = time.monotonic()
                chart = await _build_chart(operations, period, now)
                duration = time.monotonic() - started_at
                self._charts[period] = chart, started_at + duration * _REUSE_FACTOR
            return chart


async def _build_chart(operations: Operations, period: str, now: float) -> Chart:
    seconds, bar_count = PERIODS[period]
    end = (now // seconds + 1) * seconds
    edges = [end - index * seconds for index in range(bar_count, -1, -1)]
    counts = await operations.count_outcomes(edges)
    bars = [
        Bar(edge, {status: counts[status][index] for status in counts})
        for index, edge in enumerate(edges[:-1])
    ]
    highest = max(2, *(sum(bar.counts.values()) for bar in bars))
    step = max(2, 10 ** int(math.log10(highest)))
    totals = {status: sum(values) for status, values in counts.items()}
    return Chart(bars, totals, math.ceil(highest / step) * step)
