"""An event that awaits its batch, and the locks that it needs."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from hellig.state.threads import get_chat_id
from hellig.store.unit_of_work import UnitOfWork


class Listener(Protocol):
    def on_event_done(self, event: Event, error: Exception | None) -> None:
        """Called on the event loop, once `event` is on disk or has failed."""


class Event(Struct):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    key: str  # A chat id, a thread key or a run key. It names the lock, and is prefetched.
    future: asyncio.Future[Any] | None
    listener: Listener | None = None  # In place of `future`.
    route_ids: Sequence[str] = ()  # To prefetch.
    extra_locks: tuple[str, ...] = ()
    postponement_count: int = 0
    result: Any = None
    is_interruptible: bool = False  # It records a read, which recovery can repeat after a stop.


def acquire_locks(unit: UnitOfWork, events: list[Event]) -> tuple[list[Event], list[Event]]:
    """Split `events` into those whose locks this transaction has, and those that must wait."""
    chats = [get_chat_id(event.key) for event in events]
    if len(events) == 1 and chats[0] and not events[0].postponement_count:
        unit.lock_optimistically(chats[0])  # No other event would be rolled back with it.
        return events, []
    unavailable = set(
        unit.try_locks({*chats, *(name for e in events for name in e.extra_locks)} - {""})
    )
    ready, postponed = [], []
    for chat, event in zip(chats, events, strict=True):
        if chat in unavailable or not unavailable.isdisjoint(event.extra_locks):
            unavailable.add(chat)  # The chat's later events keep their order.
            event.postponement_count += 1
            postponed.append(event)
        else:
            ready.append(event)
    return ready, postponed
