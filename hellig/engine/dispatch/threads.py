"""Consumes a thread's inbox, and decides what the thread needs next."""

from hellig.chat import Click, Message
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.dispatch import claims, commands, intake, role_checks, signals, starts
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads import answers, backfill, deadlines, membership, outbox, questions
from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.engine.threads.routing import Route
from hellig.locales import define_message, translate
from hellig.state.threads import InboxItem, Wait

_NEVER = float("inf")
_NOT_AWAITED = define_message(
    "I was not waiting for an answer. If that is for me, mention me and send it again."
)


def process_thread(batch: Batch, programs: ProgramDriver, key: str) -> None:
    if not (context := find_thread(batch, key)):
        return
    if not (batch.is_serving and context.platform):
        if not batch.is_serving:
            batch.handed_off_keys[key] = None
        return
    thread = context.thread
    if batch.app.locales.is_auto:
        batch.app.locales.activate(thread.locale)
    if thread.inbox and not context.needs_backfill and not _consume_inbox(context, programs):
        batch.schedule(key)
    elif thread.waits:
        deadlines.check_waits(context, batch.now)
        questions.post_queued_question(context)
    elif not thread.inbox:  # Closing its last question scheduled it again.
        batch.pending_threads.pop(key, None)


def _consume_inbox(context: ThreadContext, programs: ProgramDriver) -> bool:
    """Consume what can be consumed now. Return False if a run must advance before the rest."""
    thread, batch, index = context.thread, context.batch, 0
    warned: set[str] = set()
    while index < len(thread.inbox):
        item, wait_count = thread.inbox[index], len(thread.waits)
        if item.not_before > batch.now or item.is_held:
            break
        if item.message and _is_late(thread.waits, item):
            deadlines.check_waits(context, item.at)
            if len(thread.waits) != wait_count:
                return False
        if batch.app.locales.is_auto and (event := item.message or item.click):
            batch.app.locales.activate(event.locale)
        holder_key = thread.run_key
        if _consume_item(context, programs, item, warned):
            del thread.inbox[index]
            if len(thread.waits) != wait_count or thread.run_key != holder_key:
                return not thread.inbox and not thread.waits
        elif not item.is_held:
            index += 1
    return True


def _is_late(waits: list[Wait], item: InboxItem) -> bool:
    for wait in waits:  # noqa: SIM110  # A generator would cost several times as much.
        if wait.deadline < item.at:
            return True
    return False


def _consume_item(
    context: ThreadContext, programs: ProgramDriver, item: InboxItem, warned: set[str]
) -> bool:
    thread, message, batch = context.thread, item.message, context.batch
    if item.click:
        return _consume_click(context, item, item.click)
    if message is None:
        is_free = not (batch.get_open_run(thread.run_key) or context.has_blocking_wait)
        if is_free and item.start:
            starts.start_queued(context, programs, item.start)
        return is_free
    if _is_late(thread.waits, item):
        return False
    for wait in thread.waits:
        is_posting = not (wait.is_shown or wait.is_remote) and wait.post_key
        if is_posting and (context.has_blocking_wait or any(p.tried_at for p in thread.outbox)):
            return False  # It may answer a question whose send has yet to be recorded.
    has_dynamic_roles = batch.app.access.dynamic_roles
    if has_dynamic_roles and membership.hold_item(
        context, item, membership.list_question_roles(context, thread.waits)
    ):
        return False
    if thread.waits and answers.apply_message(context, item, message, warned):
        return True
    holder = batch.get_open_run(thread.run_key)
    if item.is_answer_only:
        intake.turn_away(batch, Route(context.key, context), message)
    elif holder and thread.keeps_unread and (thread.is_listening or not thread.address.direct):
        if not context.push_unread(item) and (thread.is_listening or message.addressed):
            context.notify(
                translate("Too many messages are unread here. Send that again later."), message
            )
        batch.schedule(holder.key)
    elif holder and (
        holder.checkpoint or not (thread.address.direct and batch.app.starts_flow(message.text))
    ):
        return context.has_blocking_wait and not message.addressed
    elif has_dynamic_roles and (roles := role_checks.list_start_roles(batch.app, message)):
        # With the questions' roles, or each look-up would leave the other's missing.
        if membership.hold_item(
            context, item, roles + membership.list_question_roles(context, thread.waits)
        ):
            return False
        if role_checks.is_start_unverified(context, message, roles):
            context.notify(translate(membership.LOOKUP_FAILED), message)
        else:
            _start_turn(context, programs, message, warned)
    else:
        _start_turn(context, programs, message, warned)
    return True


def _consume_click(context: ThreadContext, item: InboxItem, click: Click) -> bool:
    """Apply a click that outlasted its platform's deadline for a private reply."""
    if wait := answers.find_clicked_wait(context, click):
        if membership.hold_item(context, item, membership.list_question_roles(context, [wait])):
            return False
        if notice := answers.apply_click(context, wait, click, None):
            intake.notify_clicker(context, click, str(notice))
    return True


def _start_turn(
    context: ThreadContext, programs: ProgramDriver, message: Message, warned: set[str]
) -> None:
    is_attached, app = context.platform and context.platform.claims, context.batch.app
    is_kept = (
        app.listening_flows
        and context.thread.address.direct
        and not app.starts_flow(message.text)
        and signals.keep_early_message(context, message)
    )
    if is_attached and not claims.names_chat_flow(context.batch.app, message.text):
        # It was taken as an answer, so it is no request for the compiler or for the help text.
        context.notify(translate(answers.STALE), message)
    elif not message.addressed:
        if message.sender not in warned:
            warned.add(message.sender)
            context.notify(translate(_NOT_AWAITED), message)
    elif not (starts.start_from_message(context, programs, message) or is_kept):
        context.notify(commands.format_help(context, message.sender), message)


def settle_thread(context: ThreadContext) -> None:
    """Start the thread's next send and its backfill, and store when it is next due."""
    batch, thread, platform = context.batch, context.thread, context.platform
    due = _NEVER
    if not thread.job_id and (thread.outbox or thread.overflow != (0, 0)):
        if _is_active(context):
            outbox.start_delivery(context)
        if not thread.job_id:
            context.refill_outbox(1)
            if thread.outbox:
                due = thread.outbox[0].not_before or batch.now
    if not (thread.waits or thread.job_id or thread.run_key or thread.inbox or thread.outbox):
        # The row of a DM or a channel stays, to be backfilled after downtime.
        has_history = platform is None or (
            platform.history if thread.address.direct else platform.mentions
        )
        is_known = thread.address.direct or context.is_channel_marker
        if not (is_known and has_history and thread.backfill_cursor):
            return batch.unit.threads.put((context.key,), None)
    if context.needs_backfill:
        if _may_start_reads(context):
            backfill.start_backfill(context)
        if thread.backfill_not_before or thread.inbox or thread.generation < 0:
            due = min(due, thread.backfill_not_before or batch.now)
    may_be_resolving = thread.inbox or (batch.app.access.dynamic_roles and thread.waits)
    if may_be_resolving and membership.has_held_events(thread):
        if _may_start_reads(context):
            membership.start_lookup(context)
        due = min(due, batch.now + (limits.ROLE_SECONDS if _is_active(context) else 0))
    else:
        for wait in thread.waits:
            if not wait.original_key:
                if wait.deadline < due:
                    due = wait.deadline
                if wait.remind_at and wait.remind_at < due:
                    due = wait.remind_at
    if thread.inbox:
        due = min(due, _get_inbox_due(context))
    thread.due = None if due == _NEVER else batch.update_due(thread.due, due)


def _is_active(context: ThreadContext) -> bool:
    return bool(context.batch.is_serving and context.platform and context.platform.is_open)


def _may_start_reads(context: ThreadContext) -> bool:
    return _is_active(context) and not context.batch.is_stopping


def _get_inbox_due(context: ThreadContext) -> float:
    if context.batch.is_serving and context.platform is None:
        return context.now  # For a process that has the platform's token.
    deferred = (item.not_before for item in context.thread.inbox if item.not_before > context.now)
    return next(deferred, _NEVER)
