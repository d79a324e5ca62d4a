"""Reads what a batch will probably need in as few statements as it can."""

import itertools
from collections.abc import Iterable

from hellig.engine.batch import Batch
from hellig.engine.dispatch.events import Event
from hellig.engine.threads import rate_limits
from hellig.engine.threads.outbox import record_delivery
from hellig.state.runs import get_run_id, is_run_key
from hellig.state.threads import Thread, get_chat_id
from hellig.store import tables
from hellig.store.base import Row

_MAX_HINT_COUNT = 2_000


def _list_run_keys(thread: Thread) -> list[str]:
    return [thread.run_key, *(wait.run_key for wait in thread.waits[:1])]


def _select_locked(batch: Batch, keys: Iterable[str]) -> tuple[list[Row], list[Row]]:
    """Return the primary keys of the locked threads among `keys`, and those of the runs."""
    locked = [key for key in keys if "|" in key and batch.unit.is_locked(key)]
    return (
        [(key,) for key in locked if not is_run_key(key)],
        [(get_run_id(key),) for key in locked if is_run_key(key)],
    )


def _list_routes(events: list[Event]) -> list[Row]:
    return [(get_chat_id(event.key), id) for event in events for id in event.route_ids]


def prefetch_routes(batch: Batch, events: list[Event]) -> None:
    """On SQLite, the record cache has most of the other rows."""
    if len(events) > 1:
        batch.unit.prefetch({batch.unit.routes: _list_routes(events)})


class Prefetcher:
    """For a shared store, where each statement is a round trip."""

    def __init__(self) -> None:
        self._run_keys: dict[str, list[str]] = {}  # By thread key, as last seen. Only a hint.

    def prefetch_records(self, batch: Batch, events: list[Event]) -> None:
        unit, inputs = batch.unit, [event for event in events if event.route_ids]
        chats = [get_chat_id(event.key) for event in inputs]
        routes = _list_routes(inputs)
        channels = [chat for chat, e in zip(chats, inputs, strict=True) if not e.key.endswith("|")]
        hinted = [key for event in inputs for key in self._run_keys.get(event.key, ())]
        threads, runs = _select_locked(batch, [*(event.key for event in events), *hinted])
        rate_names = [
            name
            for event in inputs
            # Only a DM's: a channel that has moved is locked under its first id, later.
            if event.key.endswith("|") and (platform := batch.platforms.find(event.key))
            for name in rate_limits.list_names(platform, event.key, get_chat_id(event.key))
        ]
        unit.prefetch(
            {
                unit.get_rows(tables.CHAT_ALIASES): zip(channels),
                unit.routes: routes,
                unit.threads: threads,
                unit.runs: runs,
                unit.sessions: [(chat, "") for chat in chats],
                unit.get_rows(tables.RATE_LIMITS): zip(rate_names),
            }
        )
        # What those rows point to. The record of a send seldom needs its thread's run.
        keys = [event.key for event in events if event.function is not record_delivery]
        threads, _ = _select_locked(batch, [*keys, *itertools.starmap(unit.get_route, routes)])
        unit.prefetch({unit.threads: threads})
        found = filter(None, itertools.starmap(unit.threads.get, threads))
        _, runs = _select_locked(batch, [key for t in found for key in _list_run_keys(t)])
        unit.prefetch({unit.runs: runs})

    def note_runs(self, batch: Batch) -> None:
        if len(self._run_keys) > _MAX_HINT_COUNT:
            self._run_keys.clear()
        for key, context in batch.touched_threads.items():
            self._run_keys[key] = _list_run_keys(context.thread)
