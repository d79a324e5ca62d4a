"""Joins the parts of a message that arrive by webhook.

Telegram sends a chat's next update only after the previous one is acknowledged, and to any
replica. So the first parts are buffered in the store, where they also survive a crash.
"""

import asyncio
import json
import time
from collections.abc import Callable

import msgspec

from hellig.chat import Inbox, contains_secret
from hellig_telegram.api import Json
from hellig_telegram.grouping import PartBuffer
from hellig_telegram.intake import Intake

STATE_NAME = "webhook-parts"
MAX_RECENT_IDS = 200


class _State(PartBuffer):
    completed: list[list[Json]] = msgspec.field(default_factory=list)
    """Messages that can gain no further part, and may not have reached the inbox yet."""
    recent_ids: list[int] = msgspec.field(default_factory=list)
    """The inbox knows a joined message by its first part, so it cannot deduplicate the others."""


class StoredParts:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._lock = asyncio.Lock()  # `Inbox.exclusively` excludes only other replicas.

    async def store_update(self, inbox: Inbox, update: Json) -> bool:
        """Make `update` durable. Return whether it went through the buffer."""
        state, update_id = await _load_state(inbox), update.get("update_id")
        is_buffered = (
            state.completed or state.should_buffer(update) or update_id in state.recent_ids
        )
        # The buffer stores an update as it came, so one with a credential goes to be refused.
        if not (is_buffered and isinstance(update_id, int)) or contains_secret(str(update)):
            await self._intake.store_updates(inbox, [[update]])
            return False

        def add_update(state: _State) -> None:
            if update_id not in state.recent_ids:
                state.recent_ids = [*state.recent_ids, update_id][-MAX_RECENT_IDS:]
                state.completed += state.add_update(update, time.time())

        await self._modify_state(inbox, add_update)
        return True

    async def flush(self, inbox: Inbox, not_before: float = 0) -> list[float]:
        """Store the messages that fell due since `not_before`; return the others' due times."""

        def complete_due(state: _State) -> None:
            state.completed += state.pop_due(time.time(), not_before)

        state = await _load_state(inbox)
        complete_due(state)
        if state.completed:  # Only then is the lock worth taking.
            state = await self._modify_state(inbox, complete_due)
        return [group.due_at for group in state.groups.values() if group.due_at >= not_before]

    async def _modify_state(self, inbox: Inbox, modify: Callable[[_State], None]) -> _State:
        state = _State()

        async def apply_change() -> None:
            nonlocal state
            state = await _load_state(inbox)
            modify(state)
            await _save_state(inbox, state)
            if state.completed:
                await self._intake.store_updates(inbox, state.completed)
                state.completed = []
                await _save_state(inbox, state)

        async with self._lock:
            await inbox.exclusively(STATE_NAME, apply_change)
        return state


# The standard library's JSON, because msgspec's rejects the lone surrogates that a text may hold.
async def _load_state(inbox: Inbox) -> _State:
    data = await inbox.load_state(STATE_NAME)
    return msgspec.convert(json.loads(data), _State) if data else _State()


async def _save_state(inbox: Inbox, state: _State) -> None:
    await inbox.save_state(STATE_NAME, json.dumps(msgspec.to_builtins(state)).encode())
