"""Advances runs: gives their drivers what has happened, and applies the actions that result."""

import time
from collections.abc import Callable

from hellig.cursor import Cursor
from hellig.engine.batch import Batch
from hellig.engine.dispatch import signals, steps
from hellig.engine.dispatch.calls import IsolatedRetries
from hellig.engine.dispatch.completion import Completion, record_error, suspend_run
from hellig.engine.dispatch.outcomes import Advance, OutcomeApplier, detach_run
from hellig.engine.dispatch.starts import queue_planned_flow
from hellig.engine.observer import run_id
from hellig.engine.runs.coroutines import Activation, CoroutineDriver
from hellig.engine.runs.custom_ops import CustomOp, SuspendedOps
from hellig.engine.runs.journal import Outcome
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.runs.stepper import Stepper, StepTask
from hellig.engine.threads import deadlines
from hellig.engine.threads.context import find_thread, open_run_thread
from hellig.flows.python_flow import START_OP, PythonFlow
from hellig.state.records import create_job_id
from hellig.state.runs import JournalEntry, Run
from hellig.store.base import TRANSACTION_ERRORS

_SLICE_SECONDS = 0.005  # After this long, a program lets others have the event loop.


class RunProcessor:
    def __init__(self, programs: ProgramDriver) -> None:
        self._programs, self._completion = programs, Completion(programs)
        self._stepper, self._ops, self._retries = Stepper(), SuspendedOps(), IsolatedRetries()
        self._applier = OutcomeApplier(programs, self._completion, self._ops)

    def close(self) -> None:
        self._stepper.close()
        self._ops.clear()

    def process_runs(self, batch: Batch, keys: list[str]) -> None:
        """Advance each run as far as it can go. Python flows share one switch to their thread."""
        stepped: list[tuple[Run, StepTask]] = []
        is_auto = batch.app.locales.is_auto
        for key in keys:
            if not (run := batch.unit.get_run(key)):
                continue
            run_id.set(run.id)
            if is_auto:
                batch.app.locales.activate(run.locale)
            if run.ended_at is not None:
                if run.due and run.due <= batch.now:
                    self._completion.erase_payloads(batch, run)
            elif not self._prepare(batch, run):
                self._settle(batch, run)
            elif run.checkpoint:
                self._guard(batch, run, self._advance_program)
            elif task := self._create_task(batch, run):
                stepped.append((run, task))
            else:
                self._settle(batch, run)
        self._stepper.run_tasks([task for _, task in stepped])
        for run, task in stepped:
            run_id.set(run.id)
            if is_auto:
                batch.app.locales.activate(run.locale)
            if task.outcome:
                self._guard(batch, run, self._applier.apply_outcome, task.outcome)
            elif task.thread_id:
                self._stepper.drivers.pop(run.id, None)
                detach_run(batch, Advance(run, task=task))
                self._settle(batch, run)
            else:
                run.is_runnable, batch.postponed_keys[run.key] = True, None

    def _guard(self, batch: Batch, run: Run, advance: Callable[..., object], *args: object) -> None:
        try:
            advance(batch, run, *args)
        except TRANSACTION_ERRORS:
            raise
        except Exception as error:
            if run.checkpoint:
                self._completion.finish_run(batch, run, Outcome(error=error))
            else:  # Its cleanup is still to run.
                batch.request_ending(run, "failed", record_error(run, error))
        self._settle(batch, run)

    def _prepare(self, batch: Batch, run: Run) -> bool:
        """Take in due timers, signals and an ending. Return whether the driver can advance."""
        if ending := run.ending:
            if run.checkpoint or ending.is_forced or not (run.activation_id or run.job_id):
                self._completion.apply_ending(batch, run)
                return False
            if not ending.is_raised:
                if any(
                    step.job_id and step.kind in ("tool", "once") for step in run.steps.values()
                ):
                    return False
                ending.is_raised = True
                if ending.status == "failed" and run.failed_sequence is None:
                    run.failed_sequence = run.journal_length + len(run.inputs)
                run.inputs.append(
                    JournalEntry("", "interrupted", batch.now, people=[ending.person])
                )
                run.inputs[-1].start_sequence = run.journal_length + len(run.inputs)
        if run.job_id:
            return False
        if not batch.is_serving:
            batch.handed_off_keys[run.key] = None
            return False
        if not batch.platforms.find(run.chat):
            return False
        if run.steps and not run.inputs and run.status != "suspended":
            _poll_steps(batch, run)
        if not (run.inputs or run.is_runnable or _find_unstarted_calls(run)):
            return False
        if batch.is_stopping and not (run.inputs or run.is_runnable):
            batch.handed_off_keys[run.key] = None
            return False
        if batch.new_files and not run.checkpoint and run.chat in dict(batch.new_files):
            batch.postponed_keys[run.key] = None  # The flow may read them, so they must be on disk.
            return False
        return not run.crash_count or self._retries.acquire(run, batch.now)

    def _advance_program(self, batch: Batch, run: Run) -> None:
        programs, checkpoint = self._programs, run.checkpoint
        assert checkpoint
        inputs, run.inputs, run.is_runnable = run.inputs, [], True
        batch.unit.append_entries(run, inputs)
        if not checkpoint.path and (compiling := programs.compile(batch, run)):
            self._applier.apply_outcome(batch, run, compiling)
            return
        program = programs.load_input(batch, run).program
        cursor, until = Cursor(program.steps, checkpoint.path), time.perf_counter() + _SLICE_SECONDS
        if len(inputs) == 1 and inputs[0].kind == "ask":
            programs.bind_answer(run, program, cursor, inputs[0])
        while instruction := cursor.current:
            if instruction.op == START_OP:
                queue_planned_flow(batch, run, instruction.args["flow"], instruction.args["values"])
                break
            if instruction.op not in programs.inline_ops:
                return self._start_op(batch, run)
            outcome, attempt = programs.execute_inline(batch, run, program, instruction)
            if not self._applier.apply_outcome(batch, run, outcome, attempt, cursor):
                return
            if time.perf_counter() > until:
                batch.postponed_keys[run.key] = None
                return
        self._completion.finish_run(batch, run, Outcome())

    def _start_op(self, batch: Batch, run: Run) -> None:
        op = self._ops.get(run.id)
        if batch.is_stopping:
            batch.handed_off_keys[run.key] = None
        elif op and op.is_suspended and op.activation_id == run.activation_id:
            op.attempt.now = batch.now
            detach_run(
                batch,
                Advance(run, op=op, entries=batch.unit.read_journal(run, op.attempt.sequence)),
            )
        else:
            self._ops.discard(run.id)
            instruction = self._programs.get_cursor(batch, run).current
            assert instruction
            detach_run(
                batch,
                Advance(run, op=CustomOp(self._programs.create_attempt(batch, run, instruction))),
            )

    def _create_task(self, batch: Batch, run: Run) -> StepTask | None:
        drivers = self._stepper.drivers
        driver = drivers.get(run.id)
        flow = driver.loop.flow if driver else batch.app.flows.get(run.flow)
        if not isinstance(flow, PythonFlow):
            suspend_run(batch, run, f"there is no Python flow {run.flow}")
            return None
        if run.user and not run.user_name:
            detach_run(batch, Advance(run, user_name=""))
            return None
        restart_ids = _find_unstarted_calls(run) if run.steps else ()
        activation = Activation(run.inputs[:], restart_ids, run.journal_length)
        if driver and driver.can_advance(run):
            drivers.move_to_end(run.id)
        else:
            driver = CoroutineDriver(batch.app, batch.platforms, flow, run)
            drivers.add_driver(run.id, driver)
            activation.journal = batch.unit.read_journal(run)
            activation.open_steps = dict(run.steps)
            activation.has_begun = bool(run.activation_id)
        return StepTask(driver, activation)

    def resume_run(self, batch: Batch, advance: Advance) -> None:
        """Take in the part of an advance that a worker did."""
        run, op, outcome = batch.get_open_run(advance.run.key), advance.op, advance.outcome
        if not run or run.job_id != advance.job_id:
            if op:
                op.abort()
            if advance.task and not advance.task.driver.loop.is_evicted:
                self._stepper.drivers.evicted.append(advance.task.driver)
            return
        run.job_id, run.user_name = 0, advance.user_name or run.user_name
        batch.schedule(run.key)
        if advance.roles:
            run.role_members = {**run.role_members, **advance.roles.results}
        for chat, address in (advance.chats or {}).items():
            steps.add_located_chat(batch, run, chat, address)
        if advance.task and not advance.task.driver.loop.is_evicted:
            self._stepper.drivers.add_driver(run.id, advance.task.driver)
        if op and op.is_suspended:
            self._ops[run.id] = op
            run.activation_id = op.activation_id = create_job_id()
        if outcome and not (run.ending and run.checkpoint):
            attempt = op.attempt if op else None
            self._guard(batch, run, self._applier.apply_outcome, outcome, attempt)

    def _settle(self, batch: Batch, run: Run) -> None:
        """Derive a run's status and due time, and whether it holds the DM that it began in."""
        if not run.crash_count:
            self._retries.release(batch, run)
        if run.ended_at is not None:
            self._stepper.drivers.discard(run.id)
            self._ops.discard(run.id)
            return
        is_busy, due = run.is_runnable or bool(run.job_id or run.inputs), None
        for step in run.steps.values():
            is_busy |= step.is_call
            if step.deadline and (due is None or step.deadline < due):
                due = step.deadline
        if run.crash_count and not run.job_id:  # It may be waiting for its isolated retry.
            due = min(due or float("inf"), batch.now + IsolatedRetries.SECONDS)
        if is_busy and batch.is_serving and not batch.platforms.find(run.chat):
            due = batch.now  # For a process that has the platform's token.
        if run.status == "suspended":
            run.due = None
        else:
            run.status = "running" if is_busy else "waiting"
            if due is not None or run.due is not None:
                run.due = batch.update_due(run.due, due)
        if run.address.direct:
            _update_hold(batch, run)


def _find_unstarted_calls(run: Run) -> list[str]:
    return [
        id for id, step in run.steps.items() if step.is_call and not (step.job_id or step.deadline)
    ]


def _poll_steps(batch: Batch, run: Run) -> None:
    """Resolve the earliest of the run's due timers, signals and messages."""
    due = min((step.deadline for step in run.steps.values() if step.deadline), default=float("inf"))
    if signals.deliver_next(batch, run, due) or due > batch.now:
        return
    keys = {step.thread_key for step in run.steps.values() if step.thread_key}
    if all([deadlines.has_all_answers(batch, key, run, due) for key in keys]):  # noqa: C419
        batch.fire_timers(run, due)


def _update_hold(batch: Batch, run: Run) -> None:
    """While a run is busy, messages in its DM keep their order behind it."""
    if run.status == "running":
        thread = open_run_thread(batch, run, run.thread_key).thread
        thread.run_key = thread.run_key or run.key
    elif context := find_thread(batch, run.thread_key):
        thread = context.thread
        if thread.run_key and thread.run_key == run.key and not thread.is_listening:
            thread.run_key, thread.keeps_unread = "", False
        if thread.inbox:
            batch.schedule(context.key)
