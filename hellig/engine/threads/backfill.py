"""The rules for reading what was missed during downtime from the platform's history.

Each connection that may have missed messages starts a generation. A thread of an earlier one holds
its inbox until it is backfilled: at once if a message arrives, and otherwise in the background.
"""

from dataclasses import dataclass

from hellig.chat import Address, Message, Refused, RetryLater, Unreachable
from hellig.engine.batch import Batch
from hellig.engine.observer import log
from hellig.engine.platform import Platform
from hellig.engine.threads.context import ThreadContext, find_thread, open_thread

_ATTEMPTS_WITH_MESSAGE = 3
_ATTEMPTS = 20  # When rate-limited, or when no message is waiting.


@dataclass(slots=True)
class Backfill:
    """One attempt at one thread's history. It is idempotent, so it needs no fence."""

    platform: Platform
    key: str
    address: Address
    reads_mentions: bool
    generation: int
    cursor: int
    started_at: float
    error: Exception | None = None


def start_backfill(context: ThreadContext) -> None:
    thread, platform = context.thread, context.platform
    assert platform
    if context.key not in platform.backfilling and thread.backfill_not_before <= context.now:
        place = context.key, thread.address, context.is_channel_marker
        work = Backfill(platform, *place, platform.generation, thread.backfill_cursor, context.now)
        context.batch.add_work(context.key, work)


def record_backfill(batch: Batch, backfill: Backfill) -> None:
    backfill.platform.backfilling.discard(backfill.key)
    if not (context := find_thread(batch, backfill.key)):
        return
    thread, error = context.thread, backfill.error
    thread.backfill_cursor = max(thread.backfill_cursor, backfill.cursor)
    if error:
        thread.backfill_failure_count += 1
        after = error.after if isinstance(error, RetryLater) else None
        most = _ATTEMPTS_WITH_MESSAGE if after is None and thread.inbox else _ATTEMPTS
        if thread.backfill_failure_count < most and not isinstance(error, Refused | Unreachable):
            thread.backfill_not_before = batch.now + (after or thread.backfill_failure_count / 2)
            backfill.platform.backfill_not_before = thread.backfill_not_before
            return
        log.warning("Could not read the history of %s: %r. Going on without.", context.key, error)
    thread.generation = max(thread.generation, backfill.generation)
    thread.backfill_failure_count, thread.backfill_not_before = 0, 0
    thread.backfilled_at = backfill.started_at
    if not context.needs_backfill:
        thread.backfill_cursor = max(thread.backfill_cursor, thread.latest_order)
        thread.cancelled_before_order = {}
    batch.schedule(context.key)
    for wait in thread.waits:  # Their deadlines and timers may have been waiting for this.
        batch.schedule(wait.original_key or wait.run_key)


def note_mention(batch: Batch, chat: str, message: Message) -> None:
    """Remember a channel, so that its mentions are read after downtime."""
    context = open_thread(batch, f"{chat}|", Address(message.address.chat))
    # Routes drop what is read again, so the row need not be rewritten for every mention.
    if not context.thread.backfill_cursor or context.thread.active_at < batch.now - 60:
        context.note_message(message)
