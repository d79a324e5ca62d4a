"""A chat that changes its id, as a Telegram group does when it is upgraded."""

import msgspec

from hellig.engine.batch import Batch
from hellig.engine.observer import log
from hellig.engine.threads.context import find_thread
from hellig.store import queries, tables


def move_chat(batch: Batch, old_chat: str, new_bare_id: str, keeps_ids: bool) -> None:
    """Point a chat's threads at its new id. Its data stays under its first, canonical id."""
    unit, new_chat = batch.unit, f"{old_chat.partition(':')[0]}:{new_bare_id}"
    chat = unit.get_alias(old_chat)[0]
    unit.lock(chat)
    unit.get_rows(tables.CHAT_ALIASES).put((new_chat,), (chat, int(keeps_ids)))
    log.info("The chat %s is now %s.", chat, new_chat)
    for run in filter(None, map(batch.get_open_run, queries.find_open_run_keys(unit, chat=chat))):
        run.address = msgspec.structs.replace(run.address, chat=new_bare_id)
    for key in queries.find_thread_keys(unit, chat):
        context = find_thread(batch, key)
        if not context or context.thread.address.chat == new_bare_id:
            continue
        thread = context.thread
        thread.address = msgspec.structs.replace(thread.address, chat=new_bare_id)
        if keeps_ids:
            continue
        thread.anchor, thread.latest_order, thread.backfill_cursor = "", 0, 0
        for item in thread.inbox:
            item.message = item.message and msgspec.structs.replace(
                item.message, order=1, anchor=""
            )
        for post in thread.outbox:
            post.anchor = ""
        for wait in thread.waits:
            wait.answer_after_order, wait.post_id = 0, ""
