"""A clock that moves only when it is told to."""

import heapq
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hellig.engine.clock import Alarm, Clock


@dataclass(order=True)
class _Alarm:
    due: float
    order: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class ManualClock(Clock):
    """Starts at the Unix time `start`, or at the present, and stands still until `advance`."""

    def __init__(self, start: float | None = None) -> None:
        self._now = time.time() if start is None else start
        self._alarms: list[_Alarm] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm:
        alarm = _Alarm(self._now + seconds, next(self._order), callback)
        heapq.heappush(self._alarms, alarm)
        return alarm

    def advance(self, seconds: float) -> None:
        """Move on, ringing in order the alarms that fall due; the tasks they wake run later."""
        until = self._now + seconds
        while self._alarms and self._alarms[0].due <= until:
            alarm = heapq.heappop(self._alarms)
            if alarm.callback:
                self._now = max(self._now, alarm.due)
                alarm.callback()
        self._now = until
