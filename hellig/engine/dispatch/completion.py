"""The ways in which a run ends, and the retry of one that failed."""

import asyncio
import traceback
from functools import partial

from hellig.engine import limits, subjects
from hellig.engine.batch import Batch
from hellig.engine.dispatch import steps
from hellig.engine.observer import log
from hellig.engine.runs import history
from hellig.engine.runs.journal import Outcome, filter_received, plan_retry
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads.context import ThreadContext, find_thread, open_run_thread
from hellig.errors import ApprovalDenied, HaltError, RunError, WaitTimeoutError
from hellig.locales import define_message, translate
from hellig.secrets import redact
from hellig.state.records import NO_ITEMS, clean_text, create_job_id, encode_record
from hellig.state.runs import JournalEntry, Run, Status, Turn
from hellig.state.values import find_file_ids
from hellig.store import retention
from hellig.text import join

CANCELLED = define_message("Cancelled.")

_TRACEBACK_LENGTH = 20_000


def record_error(run: Run, error: BaseException) -> str:
    """Log why a run fails, and return its notice. The run's id leads from that to the log."""
    error = _unwrap_group(error)
    is_expected = isinstance(error, RunError)
    cause = str(error) if is_expected else f"{type(error).__name__}: {error}"
    lines = traceback.format_exception(error)
    if run.has_private_inputs:
        cause, lines = type(error).__name__, traceback.format_tb(error.__traceback__)
    run.error = clean_text(redact(cause))[:2000]
    run.traceback = clean_text(redact("".join(lines)))[-_TRACEBACK_LENGTH:]
    is_traced = is_expected or run.has_private_inputs or hasattr(error, "hellig_logged")
    log.error(
        "Run %s failed in %s: %s",
        run.id,
        run.thread_key,
        cause,
        exc_info=None if is_traced else error,
    )
    return (
        error.notice
        if isinstance(error, RunError)
        else translate("Something went wrong, so I stopped.")
    )


def _unwrap_group(error: BaseException) -> BaseException:
    """Return the exception of a `TaskGroup` that matters most."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    inner = [_unwrap_group(item) for item in error.exceptions]
    return min(inner, key=lambda item: _get_plain_ending(item) is not None)


def _get_plain_ending(error: BaseException) -> tuple[Status, str] | None:
    """Return how an exception that is no failure ends its run."""
    if isinstance(error, ApprovalDenied):
        return "done", error.notice
    if isinstance(error, HaltError):
        return "done", ""
    is_from_timeout = isinstance(error.__cause__, asyncio.CancelledError)
    if isinstance(error, WaitTimeoutError) and not hasattr(error, "hellig_logged"):
        return "expired", translate("Time ran out with no answer, so I stopped.")
    return (
        ("expired", translate("Time ran out, so I stopped."))
        if type(error) is TimeoutError and is_from_timeout
        else None
    )


class Completion:
    def __init__(self, programs: ProgramDriver) -> None:
        self._programs = programs

    def finish_run(self, batch: Batch, run: Run, outcome: Outcome) -> None:
        """End a run whose code has returned or raised."""
        error = outcome.error
        plain = _get_plain_ending(_unwrap_group(error)) if error else ("done", "")
        if error and not plain:
            last = run.journal_length - 1
            run.failed_sequence = (
                last if outcome.failed_sequence is None else outcome.failed_sequence
            )
            if outcome.failed_sequence is None and run.checkpoint:
                run.failed_sequence = run.journal_length
            self._end_run(batch, run, "failed", record_error(run, error))
        elif run.ending:
            self.apply_ending(batch, run)
        elif plain:
            self._end_run(batch, run, *plain)

    def apply_ending(self, batch: Batch, run: Run) -> None:
        """End a run as the engine decided."""
        assert run.ending
        notice = run.ending.notice.to_text()
        for step in run.steps.values():
            if notice and step.kind == "tool" and step.job_id:
                warning = translate(
                    "The tool {tool} had started, and may still finish.", tool=step.name
                )
                notice = join([notice, warning], " ")
        if run.ending.status == "cancelled":
            log.info("Run %s was cancelled by %s.", run.id, run.ending.person)
        elif not run.error:
            record_error(run, RunError(notice))
        if run.ending.status == "failed" and run.failed_sequence is None and run.checkpoint:
            run.failed_sequence = run.journal_length
        self._end_run(batch, run, run.ending.status, notice)

    def _end_run(self, batch: Batch, run: Run, status: Status, notice: str) -> None:
        unit, context = batch.unit, open_run_thread(batch, run, run.thread_key)
        unit.append_entries(run, run.inputs)
        for step_id in list(run.steps):
            outcome = CANCELLED if status == "cancelled" else define_message("No longer open.")
            steps.cancel_step(batch, run, step_id, outcome, run.ending.person if run.ending else "")
        if status == "done":
            _finalize_last_post(context, run)
        turn = Turn(run.source)
        if run.checkpoint and run.checkpoint.path:
            turn.path, turn.program = run.checkpoint.path, self._programs.find_program(batch, run)
            turn.program = history.hide_answers(batch.app.values, run, turn.program)
            if status == "done":
                turn.changes, dropped = self._programs.merge_variables(batch, run)
                if dropped:
                    context.notify(
                        translate(
                            "This chat holds too many variables, so I dropped the oldest: {names}.",
                            names=", ".join(dropped),
                        )
                    )
        if status == "failed":
            batch.observer.failure("run")
            notice = notice and join([notice, translate("(error {id})", id=run.id)], " ")
        elif status == "expired":
            log.info("Run %s timed out.", run.id)
        if notice or run.draft:
            context.post(notice or translate("(no reply)"), run)
        unit.append_turn(
            *(run.chat, run.thread_key, run.id, status, run.starter, batch.now),
            *(encode_record(history.get_transcript(run)), encode_record(turn)),
        )
        run.status, run.ended_at, run.inputs, run.job_id = status, batch.now, [], 0
        run.address = context.thread.address
        unit.runs.uncached_keys.add((run.id,))
        if run.ending:
            batch.forgotten_chats |= dict.fromkeys(run.ending.forgotten_chats)
        _release_thread(context, run)
        for key in run.addresses:
            if other := find_thread(batch, key):
                run.addresses[key] = other.thread.address
                _release_thread(other, run)
        if status == "failed" and run.failed_sequence is not None:
            run.due = batch.update_due(None, batch.now + limits.RETRY_SECONDS)
        else:
            self.erase_payloads(batch, run)

    def erase_payloads(self, batch: Batch, run: Run) -> None:
        """Drop what only replay needs, once a run can no longer be retried."""
        unit = batch.unit
        if run.checkpoint:
            loaded = self._programs.forget_input(run)
            unit.inputs.put((run.id,), None)
            if not loaded or loaded.shared_scope.snapshot_id or loaded.own_scope.snapshot_id:
                unit.after_flush[retention.delete_unused_snapshots, run.chat] = None
        if run.has_private_inputs or run.has_hidden_answers:
            entries = unit.read_journal(run)
            if run.has_private_answers:
                _delete_files(batch, run, entries)
            for entry in entries:
                entry.result, entry.digest = None, ""
            unit.replace_journal(run, entries)
        run.variables, run.transcript, run.private_texts, run.images = {}, [], (), ()
        run.unconsumed, run.signal_cursors = (), NO_ITEMS
        run.failed_sequence, run.due, run.quote = None, None, ""


def _delete_files(batch: Batch, run: Run, entries: list[JournalEntry]) -> None:
    """Delete the run's files that nothing else uses, instead of waiting for the next pruning."""
    ids = {id for entry in entries if entry.result for id in find_file_ids(entry.result)}
    if ids:
        copy_ids = sorted(f"{id} {run.chat}" for id in ids)
        delete = partial(retention.delete_unused_files, copy_ids=copy_ids, now=batch.now)
        batch.unit.after_flush[delete, run.chat] = None


def _finalize_last_post(context: ThreadContext, run: Run) -> None:
    """No edit can follow a finished run's last post, so its platform id need not be stored."""
    thread = context.thread
    if thread.outbox and thread.overflow == (0, 0):
        post = thread.outbox[-1]
        if post.is_editable and post.run_key == run.key and not post.edits:
            post.is_editable = False


def _release_thread(context: ThreadContext, run: Run) -> None:
    thread = context.thread
    if thread.run_key != run.key:
        return
    unconsumed = []
    while item := context.peek_unread():
        context.drop_unread()
        if item.message and (item.message.addressed or item.message.sender == run.starter):
            unconsumed.append(item)
    thread.inbox[:0] = unconsumed[: limits.QUEUED_MESSAGES]
    thread.run_key, thread.keeps_unread, thread.is_listening = "", False, False
    if thread.inbox:
        context.batch.schedule(context.key)


def cancel_run(batch: Batch, run: Run, person: str, notice: str, is_forced: bool = False) -> None:
    """Have a run cancelled, and take back its posts that have not been tried.

    `notice` is untranslated, since it is shown in the run's locale.
    """
    if run.ending is None and (context := find_thread(batch, run.thread_key)):
        context.refill_outbox(float("inf"))
        context.thread.outbox[:] = [
            post
            for post in context.thread.outbox
            if post.run_key != run.key or post.tried_at or post.part or post.draft or post.edits
        ]
    with batch.app.locales.activate(run.locale):
        batch.request_ending(run, "cancelled", translate(notice), person)
    assert run.ending
    run.ending.is_forced |= is_forced


def retry_run(batch: Batch, run: Run, person: str) -> None:
    """Reopen a failed run at its failed step, or raise `ValueError` with the reason."""
    opening = f"Run {run.id} cannot be retried"
    if run.status != "failed":
        raise ValueError(f"{opening}: it is {run.status}, and only a failed run can be.")
    if run.failed_sequence is None:
        raise ValueError(f"{opening}: what it had recorded is no longer stored. Start it again.")
    journal = batch.unit.read_journal(run)
    try:
        discarded = plan_retry(journal, run.failed_sequence)
    except ValueError as error:
        raise ValueError(f"{opening}: {error}. Start it again.") from None
    for key in (run.thread_key, *run.addresses):
        thread = open_run_thread(batch, run, key).thread
        if not thread.address.direct:
            thread.run_key = thread.run_key or run.key
    run.inputs = [JournalEntry("", "retried", batch.now, people=[person], discarded=discarded)]
    run.status, run.ended_at, run.ending, run.failed_sequence = "running", None, None, None
    run.error, run.traceback, run.crash_count, run.is_runnable = "", "", 0, True
    received = filter_received([journal[sequence] for sequence in discarded])
    run.unconsumed = [*received, *run.unconsumed]
    run.blocked_call = None
    run.activation_id = run.activation_id and create_job_id()
    batch.unit.add_audit(run.chat, run.id, "retried", person, run.flow, "")
    batch.schedule(run.key)


def suspend_run(batch: Batch, run: Run, reason: str) -> None:
    if run.status != "suspended":
        log.error(
            "Run %s of %s is suspended: %s.", run.id, run.flow or "a plan", reason.rstrip(".")
        )
        batch.observer.failure("suspended")
        sentences = [translate("This is suspended, because my code has changed since it began.")]
        if run.checkpoint:
            subject = subjects.translate_subject(reason.partition(":")[0])
            sentences.append(translate("It cannot read {subject}.", subject=subject))
        sentences.append(
            translate(
                "Nothing is lost: it resumes when matching code is served. (run {id})", id=run.id
            )
        )
        open_run_thread(batch, run, run.thread_key).post(join(sentences, " "))
    run.status, run.error, run.is_runnable = "suspended", reason, True
