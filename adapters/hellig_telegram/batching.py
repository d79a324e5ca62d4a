"""Which polled updates are ready to store, and which offset is then safe to acknowledge.

Buffered parts stay unacknowledged, so they survive a crash. Other updates overtake them.
"""

from hellig_telegram.api import Json
from hellig_telegram.grouping import PartBuffer

BATCH_SIZE = 100


class PollBuffer:
    def __init__(self) -> None:
        self.offset: int | None = None
        """For the next poll, once all that `add_batch` returned is stored."""
        self._parts = PartBuffer()
        self._joined_ranges: list[tuple[int, int]] = []  # First and last update id of each.
        self._last_update_id = -1

    @property
    def has_parts(self) -> bool:
        return bool(self._parts.groups)

    def add_batch(self, batch: list[Json], now: float) -> list[list[Json]]:
        """Return each message that is complete, as its updates."""
        completed: list[list[Json]] = []
        batch = [u for u in batch if isinstance(u, dict) and isinstance(u.get("update_id"), int)]
        for update in batch:
            if update["update_id"] > self._last_update_id:
                self._last_update_id = update["update_id"]
                completed += self._parts.add_update(update, now)
        # A full batch hides what follows it, which may be more parts: only a poll can tell.
        is_full = len(batch) >= BATCH_SIZE
        if not is_full:
            completed += self._parts.pop_due(now)
        self._record_ranges(completed)
        while is_full and self.has_parts and self._get_safe_offset() <= batch[0]["update_id"]:
            completed.append(self._parts.pop_oldest())  # It blocks everyone's updates.
            self._record_ranges(completed[-1:])
        if batch or self.has_parts:
            self.offset = self._get_safe_offset()
        else:  # After an idle week, update ids restart at random.
            self.offset, self._last_update_id = None, -1
        return sorted(completed, key=lambda updates: updates[0]["update_id"])

    def _record_ranges(self, groups: list[list[Json]]) -> None:
        self._joined_ranges += [(g[0]["update_id"], g[-1]["update_id"]) for g in groups if g[1:]]

    def _get_safe_offset(self) -> int:
        first_ids = (group.updates[0]["update_id"] for group in self._parts.groups.values())
        offset: int = min(first_ids, default=self._last_update_id + 1)
        # After a crash, an offset inside a stored message would redeliver its tail as a new one.
        for first_id, last_id in sorted(self._joined_ranges, reverse=True):
            if first_id < offset <= last_id:
                offset = first_id
        self._joined_ranges = [ids for ids in self._joined_ranges if ids[1] >= offset]
        return offset
