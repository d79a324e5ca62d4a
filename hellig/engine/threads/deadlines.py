"""Resolves open questions by time, once every answer that was sent in time has been read."""

from typing import Any

from hellig.engine import subjects
from hellig.engine.batch import Batch
from hellig.engine.threads import membership, prompts, questions
from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.engine.threads.eligibility import find_original, get_awaited, get_role
from hellig.errors import RunError
from hellig.locales import define_message, translate
from hellig.state.runs import Run
from hellig.state.threads import Wait

_DENIALS = frozenset({"deny", "denied", "no", "reject", "decline", "cancel", "stop", "abort"})


def is_backlog_pending(context: ThreadContext) -> bool:
    return bool(context.platform and context.platform.awaits_backlog(context.now))


def has_all_messages(context: ThreadContext, until: float) -> bool:
    """Return whether all that was sent here by `until` has been consumed. If not, start reading."""
    platform, thread = context.platform, context.thread
    if platform and platform.history and not platform.online and thread.backfilled_at < until:
        thread.generation = -1
    if context.needs_backfill or is_backlog_pending(context):
        return False
    return not any(
        item.at <= until and (item.not_before > context.now or item.is_held)
        for item in thread.inbox
    )


def has_all_answers(batch: Batch, key: str, run: Run, until: float) -> bool:
    """The same, for a thread and for the DMs that have copies of `run`'s questions there."""
    if not (context := find_thread(batch, key)):
        return True
    keys = [key for wait in context.thread.waits if wait.run_key == run.key for key in wait.copies]
    contexts = [context, *filter(None, (find_thread(batch, key) for key in keys))]
    return all([has_all_messages(other, until) for other in contexts])  # noqa: C419


def is_approval(wait: Wait, answer: str) -> bool:
    """Return whether `answer` may authorise something, and so must not count once it is stale."""
    is_gate = wait.quorum or (wait.choices and get_role(wait) and not wait.each)
    return bool(is_gate) and answer.casefold() not in _DENIALS


def reject_late_approval(
    context: ThreadContext, run: Run, wait: Wait, who: str, value: Any
) -> None:
    """Time the question out. A default applies only if it cannot contradict the answer."""
    default = context.batch.app.values.load(wait.default) if wait.default else None
    if default != value:
        context.post(
            translate(
                "I saw {name}'s answer only after the deadline, so it does not count.", name=who
            )
        )
        if is_approval(wait, str(default)):
            wait.default = None
    _time_out(context, run, wait)


def check_waits(context: ThreadContext, until: float) -> None:
    """Time out, complete and remind, for each question whose time has come by `until`."""
    batch = context.batch
    for wait in list(context.thread.waits):
        is_overdue = wait.deadline <= until
        if not (is_overdue or wait.answers or (wait.remind_at and wait.remind_at <= until)):
            continue
        run = batch.get_open_run(wait.run_key)
        if not (run and wait.step_id in run.steps and find_original(context, wait)):
            questions.close_wait(context, wait, define_message("No longer open."))
        elif wait.original_key:
            if is_overdue and wait.original_key not in batch.touched_threads:
                batch.schedule(wait.original_key)
        elif is_overdue:
            if has_all_answers(batch, context.key, run, wait.deadline) and not (
                wait.each and membership.await_members(context, wait)
            ):
                _time_out(context, run, wait)
        elif wait.each and complete_if_answered(context, run, wait):
            continue
        elif (
            wait.remind_at
            and wait.remind_at <= until
            and has_all_messages(context, until)
            and not membership.await_members(context, wait)
        ):
            prompts.remind(context, run, wait)


def complete_if_answered(context: ThreadContext, run: Run, wait: Wait) -> bool:
    if wait.members is None and wait.each in context.batch.app.access.dynamic_roles:
        return False  # The role was static when the question was asked.
    if is_complete := bool(wait.answers) and not get_awaited(context, wait):
        _complete_each(context, run, wait, define_message("Everyone has answered."))
    return is_complete


def _complete_each(context: ThreadContext, run: Run, wait: Wait, outcome: str) -> None:
    batch, answers = context.batch, dict(wait.answers)
    if wait.default:
        answers |= {ids[0]: ("", wait.default) for ids in get_awaited(context, wait)}
    loaded = {who: (name, batch.app.values.load(blob)) for who, (name, blob) in answers.items()}
    entry = batch.resolve_step(run, wait.step_id, "completed")
    entry.people, entry.names = list(wait.answers), [name for name, _ in wait.answers.values()]
    try:
        entry.result = batch.app.dump_value(loaded, subjects.ANSWERS, [])
    except RunError as error:
        entry.event, entry.detail = "rejected", f"{error.notice}\n{error.detail}"
    questions.close_wait(context, wait, outcome)


def _time_out(context: ThreadContext, run: Run, wait: Wait) -> None:
    questions.add_audit(context, run, wait, "timed out", "")
    if wait.each:
        return _complete_each(context, run, wait, define_message("Time is up."))
    entry = context.batch.resolve_step(
        run, wait.step_id, "completed" if wait.default else "expired"
    )
    entry.result = wait.default
    questions.close_wait(context, wait, define_message("Time is up."))
