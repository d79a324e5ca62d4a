"""Erases a chat, once the runs that touched it have been cancelled and have cleaned up."""

from hellig.engine.batch import Batch
from hellig.engine.dispatch.completion import cancel_run
from hellig.locales import define_message
from hellig.state.runs import Run, get_run_id
from hellig.store import queries, retention


def _find_open_runs(batch: Batch, chat: str) -> list[Run]:
    keys = queries.find_open_run_keys(batch.unit, chat=chat) + queries.find_visitor_keys(
        batch.unit, chat
    )
    return list(filter(None, map(batch.get_open_run, dict.fromkeys(keys))))


def request_forgetting(batch: Batch, chat: str) -> tuple[str, bool]:
    """Return the chat's canonical id, and whether anything is stored about it."""
    batch.unit.lock(chat := batch.unit.get_alias(chat)[0])
    for run in _find_open_runs(batch, chat):
        cancel_run(batch, run, "operator", define_message("Cancelled by an operator."))
        assert run.ending
        run.ending.forgotten_chats.append(chat)
    batch.forgotten_chats[chat] = None
    return chat, retention.is_chat_stored(batch.unit.connection, chat)


def is_pending(batch: Batch, chat: str) -> bool:
    return any(
        run.ending and chat in run.ending.forgotten_chats for run in _find_open_runs(batch, chat)
    )


def erase_chats(batch: Batch) -> None:
    """Call last in a batch: the rows that it has loaded are not written again."""
    for chat in batch.forgotten_chats:
        batch.unit.lock(chat)
        if not is_pending(batch, chat):
            for run in _find_open_runs(batch, chat):  # Those that began after the request.
                cancel_run(batch, run, "operator", define_message("Cancelled by an operator."))
                assert run.ending
                run.ending.forgotten_chats.append(chat)
                batch.postponed_keys[run.key] = None
        if not is_pending(batch, chat):
            visitor_ids = list(map(get_run_id, queries.find_visitor_keys(batch.unit, chat)))
            batch.unit.flush()
            retention.delete_chat(batch.unit.connection, chat, visitor_ids)
