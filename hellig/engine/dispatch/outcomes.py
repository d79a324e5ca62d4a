"""Applies what a driver returned: its journal entries, its actions, and the end of its run."""

from dataclasses import dataclass

from msgspec.structs import replace

from hellig.actions import Action, Cancel, Request, Say
from hellig.chat import Address
from hellig.cursor import Cursor
from hellig.engine.batch import Batch
from hellig.engine.dispatch import role_checks, steps
from hellig.engine.dispatch.completion import Completion, record_error, suspend_run
from hellig.engine.observer import log
from hellig.engine.roles import RoleLookup
from hellig.engine.runs.attempt import Attempt
from hellig.engine.runs.custom_ops import CustomOp, SuspendedOps
from hellig.engine.runs.journal import Outcome
from hellig.engine.runs.programs import ProgramDriver, mark_streaming
from hellig.engine.runs.scope import ReadOnlyScope, RunScope
from hellig.engine.runs.stepper import StepTask
from hellig.engine.threads.context import open_run_thread
from hellig.engine.threads.privacy import mask_arguments
from hellig.state.records import NO_ITEMS
from hellig.state.runs import JournalEntry, Run


@dataclass(slots=True)
class Advance:
    """A part of an advance that cannot happen in a transaction. The worker fills in the result."""

    run: Run
    job_id: int = 0
    op: CustomOp | None = None
    entries: list[JournalEntry] | None = None  # To resume a suspended `op` with.
    task: StepTask | None = None  # A Python flow that is still running.
    chats: dict[str, Address | None] | None = None  # To locate.
    roles: RoleLookup | None = None  # To list.
    user_name: str | None = None  # To look up, if it is "".
    outcome: Outcome | None = None

    @property
    def is_lookup(self) -> bool:
        return not (self.op or self.task)


def detach_run(batch: Batch, advance: Advance) -> None:
    advance.run.job_id = advance.job_id = batch.add_work(advance.run.key, advance)


def _find_lookup(batch: Batch, run: Run, actions: list[Action]) -> Advance | None:
    """Return the next look-up that must precede `actions`: roles first, and then chats."""
    if batch.app.access.dynamic_roles and (
        roles := role_checks.find_unlisted_roles(batch, run, actions)
    ):
        return Advance(run, roles=RoleLookup(run.key, dict.fromkeys(roles)))
    chats = steps.find_unlocated_chats(batch, run, actions)
    return Advance(run, chats=dict.fromkeys(chats)) if chats else None


class OutcomeApplier:
    def __init__(self, programs: ProgramDriver, completion: Completion, ops: SuspendedOps) -> None:
        self._programs, self._completion, self._ops = programs, completion, ops

    def apply_outcome(
        self,
        batch: Batch,
        run: Run,
        outcome: Outcome,
        attempt: Attempt | None = None,
        cursor: Cursor | None = None,
    ) -> bool:
        """Apply a driver's actions. Return whether a program can go on to its next instruction."""
        if outcome.suspension:
            suspend_run(batch, run, outcome.suspension)
            return False
        if outcome.blocked_call and not run.blocked_call:
            run.blocked_call, run.is_runnable = outcome.blocked_call, True
            return False
        if outcome.actions and (lookup := _find_lookup(batch, run, outcome.actions)):
            self._ops.discard(run.id)  # A program just repeats its instruction.
            lookup.outcome = None if run.checkpoint else outcome
            detach_run(batch, lookup)
            return False
        if run.status == "suspended":
            log.info("Run %s has resumed.", run.id)
            run.status, run.error = "running", ""
        if outcome.input_count:
            del run.inputs[: outcome.input_count]
        if outcome.entries:
            batch.unit.append_entries(run, outcome.entries)
            for entry in outcome.entries:
                if entry.name and entry.people and entry.kind == "ask":
                    run.approver = entry.people[-1]
        if outcome.unconsumed:
            run.unconsumed = [*outcome.unconsumed, *run.unconsumed]
        if outcome.new_files:
            batch.keep_files(run.chat, outcome.new_files)
        if outcome.activation_id:
            run.activation_id = outcome.activation_id
        run.is_runnable = False
        if attempt:
            cursor = cursor or self._programs.get_cursor(batch, run)
            if attempt.instruction.op == "call":
                mark_streaming(outcome, cursor)
        for action in outcome.actions:
            if isinstance(action, Say):
                steps.post_text(batch, run, action)
            elif isinstance(action, Cancel):
                steps.apply_cancel(batch, run, action)
            elif steps.open_step(batch, run, action):
                self._start_call(batch, run, action, attempt, outcome.inherited)
        if (
            run.threads and "" in run.threads.values()
        ):  # Whoever was unreachable may not be next time.
            run.threads = {chat: key for chat, key in run.threads.items() if key}
        if run.role_members:
            run.role_members = NO_ITEMS
        if run.crash_count and not any(step.is_call for step in run.steps.values()):
            run.crash_count = 0
        if attempt and cursor and outcome.changes is not None:
            self._programs.complete_instruction(run, cursor, outcome, attempt.approver)
            run.is_runnable = True
        if outcome.is_finished:
            self._completion.finish_run(batch, run, outcome)
        elif outcome.error:
            run.failed_sequence = run.journal_length + len(run.inputs)  # Its "interrupted" entry.
            if run.ending and run.ending.is_raised:  # Its cleanup cannot go on either.
                run.ending.is_forced = True
            batch.request_ending(run, "failed", record_error(run, outcome.error))
        elif not run.checkpoint:
            for step in run.steps.values():
                if step.kind in ("signal", "message"):
                    batch.schedule(run.key)
                    break
        return run.is_runnable and run.ended_at is None

    def _start_call(
        self,
        batch: Batch,
        run: Run,
        request: Request,
        attempt: Attempt | None,
        inherited: dict[str, bytes] | None,
    ) -> None:
        effect, step = request.effect, run.steps[request.step_id]
        assert effect
        if batch.is_stopping:
            batch.handed_off_keys[run.key] = None
            return
        if run.ending and (
            not run.ending.is_raised or any(entry.event == "interrupted" for entry in run.inputs)
        ):
            return  # The flow has yet to be cancelled. If this step survives that, it starts then.
        if any(other.is_cancelled for other in run.steps.values()):
            return  # This call may undo the cancelled tool, so it starts after that tool's outcome.
        names = {"user": run.user_name or run.starter, "channel": run.chat_name or run.chat}
        scope: RunScope
        if attempt:
            scope = attempt.variables.copy_for_effect(names.__getitem__)
        else:
            scope = ReadOnlyScope(batch.app, {}, inherited or batch.app.defaults, names.__getitem__)
        call = steps.Call(
            replace(run, transcript=run.transcript[:]),  # Later batches change `run` in place.
            request.step_id,
            effect,
            scope,
            request.streams,
            batch.job_id,
            open_run_thread(batch, run, run.thread_key).thread.address,
            attempt.approver if attempt else run.approver,
        )
        if attempt and (attempt.instruction.op, effect.kind) in (
            ("tool", "tool"),
            ("call", "agent"),
        ):
            is_unread = effect.kind == "tool" and "tool" in self._programs.inline_ops
            call.variable = attempt.instruction.args.get("var") or (None if is_unread else "")
        step.job_id = batch.add_work(run.key, call)
        step.attempt_count += 1
        if effect.kind == "tool":
            arguments = mask_arguments(run, request.label)
            batch.unit.add_audit(
                run.chat, run.id, "tool started", run.starter, effect.name, arguments
            )
