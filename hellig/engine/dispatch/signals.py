"""Signals and relayed messages: inputs that a run takes only when it is waiting for one."""

import msgspec

from hellig.actions import compute_digest
from hellig.chat import Message
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.state.runs import JournalEntry, Run, Step
from hellig.store import queries, tables

LOCK = "signals"


class QueueFullError(ValueError):
    """The request is valid, but too many like it are stored."""


def send_signal(batch: Batch, topic: str, value: bytes, idempotency_key: str) -> bool:
    """Store a signal and wake its waiters. Return False if `idempotency_key` has been used."""
    unit = batch.unit
    if idempotency_key and unit.get_key(LOCK, idempotency_key):
        return False
    if (run_keys := queries.add_signal(unit, topic, value, limits.STORED_SIGNALS)) is None:
        raise QueueFullError(f"{limits.STORED_SIGNALS:,} signals are stored. Try again later.")
    if idempotency_key:
        unit.put_key(LOCK, idempotency_key, limits.START_KEY_SECONDS)
    batch.postponed_keys |= dict.fromkeys(run_keys)
    return True


def deliver_next(batch: Batch, run: Run, until: float) -> bool:
    """Resolve one step with a signal or a message from before `until`. Return whether one was.

    One at a time, because the flow may cancel its other steps, which would lose what they took.
    """
    return any(
        _redeliver(batch, run, id, step)
        or (_deliver_signal if step.kind == "signal" else _deliver_message)(
            batch, run, id, step, until
        )
        for id, step in list(run.steps.items())
        if step.kind in ("signal", "message")
    )


def _redeliver(batch: Batch, run: Run, step_id: str, step: Step) -> bool:
    """Resolve `step` with one of `run.unconsumed`, which precede all others."""
    for index, old in enumerate(run.unconsumed):
        if (old.kind, old.name, old.digest) == (step.kind, step.name, step.digest):
            run.unconsumed = [*run.unconsumed[:index], *run.unconsumed[index + 1 :]]
            entry = batch.resolve_step(run, step_id, "completed")
            entry.result, entry.people, entry.names = old.result, old.people, old.names
            return True
    return False


def _deliver_signal(batch: Batch, run: Run, step_id: str, step: Step, until: float) -> bool:
    unit, topic = batch.unit, step.name
    unit.lock(LOCK, wait=True)
    row = queries.read_next_signal(unit, topic, run.signal_cursors.get(topic, run.last_signal_id))
    is_found = row is not None and row[2] <= until
    unit.get_rows(tables.SIGNAL_WAITS).put(
        (topic, run.key), None if is_found else (step.started_at,)
    )
    if row and is_found:
        run.signal_cursors = {**run.signal_cursors, topic: row[0]}
        batch.resolve_step(run, step_id, "completed").result = bytes(row[1])
    return is_found


def _deliver_message(batch: Batch, run: Run, step_id: str, step: Step, until: float) -> bool:
    context = find_thread(batch, step.thread_key)
    item = context.peek_unread() if context else None
    if not (context and item and item.message and item.at <= until):
        return False
    context.drop_unread()
    _record_message(batch, batch.resolve_step(run, step_id, "completed"), item.message)
    return True


def keep_early_message(context: ThreadContext, message: Message) -> bool:
    """Copy a DM's message to the runs that have posted there and may yet listen, if any."""
    batch, is_kept = context.batch, False
    keys = queries.find_open_run_keys(batch.unit, chat=context.chat)
    keys += queries.find_visitor_keys(batch.unit, context.chat)
    for run in filter(None, map(batch.get_open_run, dict.fromkeys(keys))):
        if run.flow not in batch.app.listening_flows or not run.post_count or run.ending:
            continue
        for chat, key in ({"": run.thread_key} | run.threads).items():
            if key == context.key and len(run.unconsumed) < limits.EARLY_DM_MESSAGES:
                entry = JournalEntry(
                    "", "completed", batch.now, "message", "", compute_digest(chat)
                )
                _record_message(batch, entry, message)
                run.unconsumed = [*run.unconsumed, entry]
                is_kept = True
    return is_kept


def _record_message(batch: Batch, entry: JournalEntry, message: Message) -> None:
    attachments = msgspec.to_builtins(list(message.attachments))
    entry.result = batch.app.values.dump((message.text, attachments), [])
    entry.people, entry.names = [message.sender], [message.sender_name]
