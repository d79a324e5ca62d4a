"""Where the engine reports what it does: the log, and an observer for metrics."""

import logging
from contextvars import ContextVar

log = logging.getLogger("hellig")

run_id: ContextVar[str] = ContextVar("hellig_run_id", default="")
"""The run that the current code works for, for log formatters."""


class Observer:
    """Does nothing; metrics override it."""

    def message(self, platform: str) -> None: ...

    def step(self, kind: str, seconds: float) -> None: ...

    def send(self, platform: str, seconds: float) -> None: ...

    def failure(self, kind: str) -> None: ...

    def tokens(self, count: int) -> None: ...

    def forward_to(self, target: Observer) -> None:
        """Pass each report on to `target`, which can be set after the engine is built."""
        for name in ("message", "step", "send", "failure", "tokens"):
            setattr(self, name, getattr(target, name))
