"""Deletes what is no longer needed, a little at a time."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.dispatch.dispatcher import Dispatcher
from hellig.store import Store, queries, retention, tables
from hellig.store.base import Connection, Row


async def prune(store: Store, dispatcher: Dispatcher, now: float) -> None:
    async def write[T](function: Callable[[Connection], T], chat: str = "") -> T:
        await asyncio.sleep(0.005)
        return await dispatcher.submit(chat, lambda batch: function(batch.unit.connection))

    for table in (tables.ROUTES, tables.IDEMPOTENCY_KEYS, tables.RATE_LIMITS):
        position: Row = ("",) * len(table.key)
        while position:
            position = await write(
                partial(retention.delete_expired, table=table, after=position, now=now)
            )
    for status in ("done", "cancelled", "expired", "failed"):
        before = now - limits.ENDED_RUN_SECONDS
        while await write(partial(retention.delete_ended_runs, status=status, before=before)):
            pass
    await write(partial(retention.delete_orphans, now=now))
    position = (int(now - limits.KNOWN_DM_SECONDS), "")
    while rows := await store.read(partial(queries.read_active_threads, before=position)):
        await asyncio.gather(
            *(dispatcher.submit(key, _delete_idle_thread, key) for _, key, _ in rows)
        )
        position = rows[-1][:2]
    unchecked: dict[str, Any] = await store.read(
        partial(retention.read_unchecked_files, before=now - limits.DAY)
    )
    for chat, ids in unchecked.items():
        await write(partial(retention.delete_unused_files, chat=chat, copy_ids=ids, now=now), chat)


def _delete_idle_thread(batch: Batch, key: str) -> None:
    thread = batch.unit.get_thread(key)
    is_old = thread and thread.active_at < batch.now - limits.KNOWN_DM_SECONDS
    if thread and is_old and not (thread.run_key or thread.waits or thread.inbox or thread.outbox):
        batch.unit.threads.put((key,), None)
