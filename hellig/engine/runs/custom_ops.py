"""Custom ops, which run in a thread. A long one is kept suspended, so that its cost is linear."""

import queue
from collections.abc import Callable

from cachetools import LRUCache

from hellig.engine.runs.attempt import Attempt
from hellig.engine.runs.journal import Outcome
from hellig.state.runs import JournalEntry

REPEATED_STEP_COUNT = 32  # Up to this many steps, an op is repeated from the top instead.
_SUSPENDED_OP_COUNT = 100


class CustomOp:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.activation_id = 0
        self.is_suspended = self.is_aborted = False
        self.on_outcome: Callable[[Outcome], None] = lambda _: None
        self._resumptions = queue.SimpleQueue[list[JournalEntry] | None]()

    def execute(self) -> None:
        self.attempt.pause = self._suspend
        outcome = self.attempt.execute(is_inline=False)
        self.attempt.pause = None
        self.on_outcome(outcome)

    def _suspend(self) -> bool:
        attempt = self.attempt
        if attempt.step_count <= REPEATED_STEP_COUNT or self.is_aborted:
            return False
        outcome, attempt.outcome = attempt.outcome, Outcome(unmerged=attempt.outcome.unmerged)
        self.is_suspended = True
        self.on_outcome(outcome)
        if (entries := self._resumptions.get()) is not None:
            attempt.add_entries(entries)
        return entries is not None

    def resume(self, entries: list[JournalEntry]) -> None:
        self.is_suspended = False
        self._resumptions.put(entries)

    def abort(self) -> None:
        """Unwind the op at its next step, or at once if it is suspended."""
        self.is_aborted = True
        self._resumptions.put(None)


class SuspendedOps(LRUCache[str, CustomOp]):
    """By run id."""

    def __init__(self) -> None:
        super().__init__(_SUSPENDED_OP_COUNT)

    def popitem(self) -> tuple[str, CustomOp]:
        run_id, op = super().popitem()
        op.abort()
        return run_id, op

    def discard(self, run_id: str) -> None:
        if op := self.pop(run_id, None):
            op.abort()
