"""Drives a Python flow: replays its journal in recorded order, then gives it new outcomes."""

import asyncio
import collections
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from hellig.actions import Cancel, Request
from hellig.answers import BadAnswer, read_answer
from hellig.engine.app import App
from hellig.engine.observer import log
from hellig.engine.platform import Platforms
from hellig.engine.runs.blocked_flows import create_tracer, explain_error
from hellig.engine.runs.cleanup import Teardown
from hellig.engine.runs.flow_loop import FlowLoop
from hellig.engine.runs.journal import (
    OUTCOME_EVENTS,
    Outcome,
    filter_received,
    get_discarded,
    is_match,
    load_result,
)
from hellig.flows.host import StepResult
from hellig.flows.python_flow import PythonFlow
from hellig.state.records import create_job_id
from hellig.state.runs import JournalEntry, Run, Step
from hellig.state.values import UnreadableError

_SIDE_EFFECT_KINDS = ("tool", "once")
# A long replay goes on beside the event loop, so it releases the GIL every few entries.
_UNPAUSED_ENTRY_COUNT, _REPLAY_PAUSE_INTERVAL = 100, 8


class _MismatchError(Exception):
    """The code does not fit the journal."""


class Activation(Struct):
    """The input of one advance. It is a copy, so the advance can outlast its transaction."""

    inputs: list[JournalEntry]
    restart_ids: Sequence[str]  # Open steps whose requests are needed again.
    journal_length: int
    journal: list[JournalEntry] | None = None  # Set if the driver is new.
    open_steps: Mapping[str, Step] = frozendict()
    has_begun: bool = True


class CoroutineDriver:
    """One run's suspended coroutine. It is valid while its `activation_id` is the run's."""

    def __init__(self, app: App, platforms: Platforms, flow: PythonFlow, run: Run) -> None:
        self._values, self._stored_inputs = app.values, dict(run.variables)
        self.loop = FlowLoop(app, platforms, flow, run)
        self.activation_id = 0
        self.progressed_at = time.monotonic()
        self._teardown = Teardown(self.loop)
        self._blocked_call = run.blocked_call
        self._has_inherited_steps = False

    def can_advance(self, run: Run) -> bool:
        """Return False if the run must be replayed instead."""
        if self.loop.is_evicted or not run.activation_id or self.activation_id != run.activation_id:
            return False
        # A question that older code opened may have offered other choices.
        return not self._has_inherited_steps or all(
            self._is_still_offered(entry, self.loop.pending[entry.step_id][0])
            for entry in run.inputs
            if entry.step_id in self.loop.pending
        )

    def advance(self, activation: Activation) -> Outcome:
        outcome, loop = Outcome(input_count=len(activation.inputs)), self.loop
        self.progressed_at = time.monotonic()
        asyncio._set_running_loop(loop)
        if self._blocked_call:
            previous_tracer = sys.gettrace()
            sys.settrace(create_tracer(loop, self._blocked_call))
        try:
            if activation.journal is not None:
                outcome.unconsumed = self._replay(activation, activation.journal)
            for entry in activation.inputs:
                loop.entries.append(entry)
                if entry.event != "retried":
                    self._deliver(entry, activation.journal_length + len(loop.entries) - 1)
            self._collect_actions(activation, outcome)
        except _MismatchError as error:
            loop.evict()
            return Outcome(suspension=str(error))
        except BaseException as error:  # From a callback, or sys.exit() in the flow.
            loop.evict()
            return Outcome(is_finished=True, error=explain_error(loop, error))
        finally:
            if self._blocked_call:
                sys.settrace(previous_tracer)
            asyncio._set_running_loop(None)
        self.activation_id = outcome.activation_id = create_job_id()
        return outcome

    def evict(self) -> Outcome:
        self.progressed_at = time.monotonic()
        asyncio._set_running_loop(self.loop)
        try:
            self.loop.evict()
            self.loop.release_cycles()
        finally:
            asyncio._set_running_loop(None)
        return Outcome()

    def _start(self) -> None:
        inputs = {}
        for name, blob in self._stored_inputs.items():
            try:
                inputs[name] = self._values.load(blob)
            except UnreadableError as error:
                raise _MismatchError(f"the input {name}: {error}") from None
        self.loop.start(inputs)
        self._run_until_idle()

    def _replay(self, activation: Activation, journal: list[JournalEntry]) -> list[JournalEntry]:
        """Return the signals and messages that the new code has yet to consume."""
        if not (activation.has_begun or journal or activation.inputs or activation.open_steps):
            self._start()
            return []
        self._has_inherited_steps = bool(activation.open_steps)
        loop, discarded = self.loop, get_discarded(journal + activation.inputs)
        for entry in journal:
            if entry.kind == "say":
                loop.post_count += 1
                loop.recorded_posts.setdefault(entry.digest, collections.deque()).append(
                    entry.step_id
                )
        entries = [
            (sequence, entry)
            for sequence, entry in enumerate(journal)
            if sequence not in discarded
            and entry.kind != "say"
            and not entry.discarded
            # Any other step that was cancelled can simply be opened again.
            and (entry.event != "cancelled" or entry.kind in _SIDE_EFFECT_KINDS)
        ]
        # After a retry, the posts that follow the last outcome may never have been reached.
        is_retry = any(entry.event == "retried" for entry in activation.inputs)
        delivered = [s for s, e in entries if e.event in OUTCOME_EVENTS or e.event == "interrupted"]
        live_from = (delivered or [-1])[-1] if is_retry else len(journal)
        loop.is_replaying = activation.has_begun and live_from >= 0
        self._start()
        asked_again: list[int] = []
        for index, (sequence, entry) in enumerate(entries):
            loop.is_replaying = sequence < live_from
            if index > _UNPAUSED_ENTRY_COUNT and not index % _REPLAY_PAUSE_INTERVAL:
                time.sleep(1e-6)
            if entry.event == "interrupted" or self._fits(
                entry, entry.step_id, asked_again, sequence
            ):
                self._deliver(entry, sequence)
            else:
                asked_again.append(sequence)
        # Outcomes that are stored but not consumed were given to the old code's steps too.
        open_steps: dict[str, Step | JournalEntry] = dict(activation.open_steps)
        open_steps |= {e.step_id: e for e in activation.inputs if e.event in OUTCOME_EVENTS}
        stale_ids = []
        for step_id, step in open_steps.items():
            is_cancelled = step_id in loop.cancelled_ids
            if is_cancelled and isinstance(step, JournalEntry) and step.kind == "tool":
                continue  # The journal must keep the outcome, or a retry could repeat the tool.
            if is_cancelled or not self._fits(step, step_id, asked_again, len(journal)):
                stale_ids.append(step_id)
                asked_again.append(len(journal))
        stale_inputs = [e for e in activation.inputs if e.step_id in stale_ids]
        activation.inputs = [e for e in activation.inputs if e.step_id not in stale_ids]
        if asked_again := [sequence for sequence in asked_again if sequence < len(journal)]:
            loop.entries.append(JournalEntry("", "redeployed", loop.now, discarded=asked_again))
        loop.actions = [
            *map(Cancel, stale_ids),
            *(action for action in loop.actions if self._is_new(action, open_steps, stale_ids)),
        ]
        loop.is_replaying, loop.recorded_posts = False, {}
        return filter_received([journal[sequence] for sequence in asked_again] + stale_inputs)

    @staticmethod
    def _is_new(action: object, open_steps: Mapping[str, object], stale_ids: list[str]) -> bool:
        if isinstance(action, Request):
            return action.step_id not in open_steps or action.step_id in stale_ids
        return not isinstance(action, Cancel)

    def _fits(
        self, recorded: JournalEntry | Step, step_id: str, asked_again: list[int], sequence: int
    ) -> bool:
        """Return whether the code is at `recorded`, or False to ask again, or raise."""
        request, _ = self.loop.pending.get(step_id) or (None, None)
        event = recorded.event if isinstance(recorded, JournalEntry) else ""
        has_run = recorded.kind in _SIDE_EFFECT_KINDS
        if request is None and step_id in self.loop.cancelled_ids:
            return True
        if has_run and asked_again and recorded.start_sequence > asked_again[0]:
            raise _MismatchError(f"a question changed, and the tool {recorded.name} has run since")
        is_same = request and is_match(recorded, request) and event != "cancelled"
        if (
            request
            and is_same
            and (isinstance(recorded, Step) or self._is_still_offered(recorded, request))
        ):
            return True
        if not has_run and (asked_again or (request and request.question)):
            return False
        was = f"{recorded.kind} {recorded.name}".strip()
        if request is None:
            raise _MismatchError(f"step {step_id} was {was}, which the code no longer reaches")
        now = (
            "has other arguments"
            if (request.kind, request.name) == (recorded.kind, recorded.name)
            else f"is now {request.kind} {request.name}".strip()
        )
        raise _MismatchError(f"step {step_id} at {request.location} was {was}, and {now}")

    def _is_still_offered(self, entry: JournalEntry, request: Request) -> bool:
        question = request.question
        if question and entry.event == "completed" and not entry.people:
            return question.default is not None
        if not (question and question.choices and entry.people and entry.result):
            return True
        answer = self._values.load(entry.result)
        try:
            offered = [read_answer(question, choice) for choice in question.choices]
            if question.is_multiple:
                return isinstance(answer, list) and all([item] in offered for item in answer)
            return answer in offered
        except BadAnswer:
            return False

    def _deliver(self, entry: JournalEntry, sequence: int) -> None:
        loop = self.loop
        if entry.event == "interrupted":
            self._teardown.is_interrupt_pending = True
        elif entry.event not in OUTCOME_EVENTS or entry.step_id not in loop.pending:
            return
        else:
            request, future = loop.pending.pop(entry.step_id)
            try:
                is_completed = entry.event == "completed"
                suffix = "" if is_completed else f" (flow {loop.flow.name}, {request.location})"
                value = load_result(entry, self._values, suffix)
                future.set_result(StepResult(value, entry.people, entry.names))
            except UnreadableError as error:
                raise _MismatchError(f"the result of {entry.name or entry.kind}: {error}") from None
            except Exception as error:
                loop.raised_at[error] = sequence
                future.set_exception(error)
        if entry.at > loop.now:
            loop.now = entry.at
        loop.sequence, self.progressed_at = sequence, time.monotonic()
        self._run_until_idle()

    def _run_until_idle(self) -> None:
        loop = self.loop
        loop.run_until_idle()
        self._teardown.defer_await_errors()
        loop.check_awaits()
        self._teardown.cancel_tasks()
        self._teardown.defer_await_errors()

    def _collect_actions(self, activation: Activation, outcome: Outcome) -> None:
        loop = self.loop
        outcome.entries, loop.entries = loop.entries, outcome.entries
        for id in activation.restart_ids:
            if id in loop.pending:
                loop.actions.append(loop.pending[id][0])
        for action in loop.actions:
            if type(action) is not Request or (
                action.step_id in loop.pending and not loop.abort_error
            ):
                outcome.actions.append(action)
        loop.actions.clear()
        if loop.abort_error or not loop.tasks:
            outcome.error = loop.abort_error or self._get_final_error()
            outcome.is_finished = not loop.tasks
        if outcome.error:
            causes = _iterate_causes(outcome.error, set())
            outcome.failed_sequence = min(
                loop.raised_at.get(cause, loop.sequence) for cause in causes
            )

    def _get_final_error(self) -> BaseException | None:
        loop, errors = self.loop, self._teardown.errors
        try:
            loop.root.result()
        except BaseException as error:
            if not (loop.root.cancelled() and self._teardown.is_interrupted):
                errors = [error, *errors]
        for task in loop.failed_tasks:
            if not task.is_retrieved:  # The exception's text may hold a private answer.
                log.warning(
                    "Run %s: the task created at %s raised %s, and nothing awaited it.",
                    *(loop.run_id, task.location, type(task.exception()).__name__),
                )
        if not errors:
            return None
        errors = [explain_error(loop, error) for error in dict.fromkeys(errors)]
        if len(errors) > 1:
            return BaseExceptionGroup("The flow and its cleanup failed.", errors)
        return errors[0]


def _iterate_causes(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    seen.add(id(error))
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__, error.__context__, *inner):
        if cause and id(cause) not in seen:
            yield from _iterate_causes(cause, seen)
