"""What operators can see and do, beside a live server or without one."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hellig.engine.batch import Batch
from hellig.engine.dispatch import completion, forgetting
from hellig.engine.runs import history
from hellig.engine.runs.coroutines import Activation, CoroutineDriver
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.runs.stepper import Stepper, StepTask
from hellig.engine.threads.context import find_thread
from hellig.engine.threads.eligibility import get_awaited
from hellig.engine.workers.advancing import watch_flow
from hellig.engine.workers.services import Services
from hellig.flows.python_flow import PythonFlow
from hellig.instructions import Instruction, from_data
from hellig.locales import define_message
from hellig.session import Session
from hellig.state.runs import OPEN_STATUSES, JournalEntry, Run
from hellig.state.threads import Thread, Wait
from hellig.state.values import UnreadableError
from hellig.store import browsing, queries, turns

OPERATOR = "operator"
_READS_PER_SECOND = 1_000  # Of runs, in the check at startup.
_REPLAY_COST = 10  # How many reads a replay counts as.


@dataclass(frozen=True, slots=True)
class OpenWait:
    wait: Wait
    awaited: list[str]  # Person ids; empty if anyone may answer.


@dataclass(frozen=True, slots=True)
class RunDetails:
    run: Run
    journal: list[JournalEntry]
    waits: dict[str, OpenWait]  # By step id.
    program: list[Instruction] | None  # None if it holds classes of the app's.
    token_count: int


class Operations:
    def __init__(self, services: Services, programs: ProgramDriver) -> None:
        self._app, self._platforms, self._clock = services.app, services.platforms, services.clock
        self._store, self._dispatcher, self._programs = (
            services.store,
            services.dispatcher,
            programs,
        )

    async def iterate_runs(self, status: str) -> AsyncIterator[Run]:
        """Yield the runs with `status`, newest first."""
        position = (1e12, "")
        while runs := await self._store.read(
            partial(queries.read_runs, status=status, limit=queries.PAGE_SIZE, before=position)
        ):
            for run in runs:
                yield run
            position = runs[-1].started_at, runs[-1].id

    async def list_runs(self, failed_count: int = 50) -> list[Run]:
        """Return the open runs, oldest first, and then the latest failed ones."""
        runs = [run for status in OPEN_STATUSES async for run in self.iterate_runs(status)]
        failed = await self._store.read(
            partial(queries.read_runs, status="failed", limit=failed_count)
        )
        return sorted(runs, key=lambda run: run.started_at) + failed

    async def search_runs(self, criteria: browsing.RunFilter, limit: int) -> browsing.RunPage:
        return await self._store.read(lambda db: browsing.search_runs(db, criteria, limit))

    async def count_outcomes(self, edges: Sequence[float]) -> dict[str, list[int]]:
        return await self._store.read(lambda db: browsing.count_outcomes(db, edges))

    async def read_audit_page(
        self, run_id: str, before_id: int, limit: int
    ) -> list[dict[str, Any]]:
        return await self._store.read(
            lambda db: browsing.read_audit_page(db, run_id, before_id, limit)
        )

    async def get_run(self, run_id: str) -> RunDetails | None:
        return await self._dispatcher.submit("", self._read_details, run_id)

    def _read_details(self, batch: Batch, run_id: str) -> RunDetails | None:
        if not (run := queries.find_run(batch.unit, run_id)):
            return None
        batch.unit.exports_records = True
        waits: dict[str, OpenWait] = {}
        for key in {step.thread_key for step in run.steps.values() if step.kind == "ask"}:
            waits |= {
                item.wait.step_id: item
                for item in _read_waits(batch, key)
                if item.wait.run_key == run.key
            }
        if run.ended_at is None:
            blob = history.hide_answers(
                self._app.values, run, self._programs.find_program(batch, run)
            )
        else:
            turn = turns.read_run_turn(batch.unit, run.chat, run.thread_key, run.id)
            blob = turn.program if turn else b""
        try:
            program = from_data(self._app.values.load(blob)) if blob else []
        except UnreadableError:
            program = None
        journal = batch.unit.read_journal(run) + run.inputs
        return RunDetails(
            run, journal, waits, program, queries.read_run_tokens(batch.unit.connection, run_id)
        )

    async def get_thread(self, key: str) -> tuple[Thread | None, list[OpenWait]]:
        return await self._dispatcher.submit(
            key, lambda b: (b.unit.get_thread(key), _read_waits(b, key))
        )

    async def cancel_run(
        self, run_id: str, *, is_forced: bool = False, person: str = OPERATOR
    ) -> bool:
        """Have an open run cancelled, and its thread told. Return False if there is none."""

        def cancel(batch: Batch) -> bool:
            run = queries.find_run(batch.unit, run_id)
            if run is None or run.ended_at is not None:
                return False
            completion.cancel_run(
                batch, run, person, define_message("Cancelled by an operator."), is_forced
            )
            batch.unit.add_audit(
                run.chat, run.id, "cancelled", person, run.flow, "forced" * is_forced
            )
            return True

        return await self._dispatcher.submit("", cancel)

    async def retry_run(self, run_id: str, *, person: str = OPERATOR) -> None:
        """Continue a failed run. Raise `KeyError` if there is none, or else `ValueError`."""

        def retry(batch: Batch) -> Exception | None:
            if not (run := queries.find_run(batch.unit, run_id)):
                return KeyError(f"There is no run {run_id}. `hellig runs` lists them.")
            try:
                completion.retry_run(batch, run, person)
            except ValueError as error:  # Raised here, it would roll the whole batch back.
                return error
            return None

        if error := await self._dispatcher.submit("", retry):
            raise error

    async def forget_chat(self, chat: str, timeout: float) -> bool | None:
        """Erase a chat. Return whether anything was stored, or None if cleanup is still pending."""
        chat, is_stored = await self._dispatcher.submit(chat, forgetting.request_forgetting, chat)
        deadline = asyncio.get_running_loop().time() + timeout
        while await self._dispatcher.submit(chat, forgetting.is_pending, chat):
            if asyncio.get_running_loop().time() > deadline:
                return None
            await asyncio.sleep(0.05)
        await self._store.scrub()
        return is_stored

    async def get_session(self, chat: str) -> Session:
        def build_session(batch: Batch) -> Session:
            return history.build_session(
                batch.unit, self._app.values, batch.unit.get_alias(chat)[0]
            )

        return await self._dispatcher.submit(chat, build_session)

    async def read_audit(self, chat: str = "", run_id: str = "") -> list[dict[str, Any]]:
        """Return approvals and tool calls, oldest first."""
        chat = await self._dispatcher.submit("", lambda batch: batch.unit.get_alias(chat)[0])
        return await self._store.read(lambda db: queries.read_audit(db, chat, run_id))

    async def read_gauges(self) -> dict[str, float]:
        return await self._store.read(
            lambda db: queries.read_gauges(db, OPEN_STATUSES, self._clock.now())
        )

    async def probe_store(self) -> bool:
        """Write, because a full disk and a read-only database both still answer a read."""
        await self._dispatcher.submit(
            "", lambda batch: batch.unit.put_counter("probe", time.time())
        )
        return True

    async def find_mismatches(self) -> AsyncIterator[tuple[Run, str]]:
        """Replay each open Python run, executing nothing. Yield those that would suspend."""
        with contextlib.closing(Stepper()) as stepper:
            for status in OPEN_STATUSES:
                async for run in self.iterate_runs(status):
                    if run.checkpoint is None and (
                        reason := (await self._replay_run(stepper, run))[0]
                    ):
                        yield run, reason

    async def suspend_mismatches(self, on_pause: Callable[[], None]) -> None:
        """Suspend the waiting runs that the code no longer fits, newest first.

        `on_pause` is called before each pause that bounds its rate.
        """

        def advance_run(batch: Batch, key: str) -> None:
            if run := batch.get_open_run(key):
                run.is_runnable = True
                batch.schedule(key)

        cost = 0
        with contextlib.closing(Stepper()) as stepper:
            async for run in self.iterate_runs("waiting"):
                is_served = run.checkpoint is None and self._platforms.find(run.chat)
                if is_served and (await self._replay_run(stepper, run))[0]:
                    await self._dispatcher.submit(run.key, advance_run, run.key)
                cost += _REPLAY_COST if is_served else 1
                if cost >= _READS_PER_SECOND:
                    cost = 0
                    on_pause()
                    await self._clock.sleep(1)

    async def locate_steps(self, run: Run) -> dict[str, str]:
        """Return where a Python run's open steps are in the present code, by step id."""
        with contextlib.closing(Stepper()) as stepper:
            return (await self._replay_run(stepper, run))[1]

    async def _replay_run(self, stepper: Stepper, listed: Run) -> tuple[str, dict[str, str]]:
        """Return why the run would suspend, if it would, and the locations of its open steps."""
        if not isinstance(flow := self._app.flows.get(listed.flow), PythonFlow):
            return f"there is no Python flow {listed.flow}", {}

        def create_task(batch: Batch) -> StepTask | None:
            if not (run := batch.get_open_run(listed.key)):
                return None
            driver = CoroutineDriver(self._app, self._platforms, flow, run)
            activation = Activation(list(run.inputs), [], run.journal_length)
            activation.journal = batch.unit.read_journal(run)
            activation.open_steps, activation.has_begun = dict(run.steps), bool(run.activation_id)
            return StepTask(driver, activation)

        if not (task := await self._dispatcher.submit(listed.key, create_task)):
            return "", {}
        while not task.thread_id:
            stepper.run_tasks([task])
        outcome = await watch_flow(task)
        locations = {id: request.location for id, (request, _) in task.driver.loop.pending.items()}
        if not task.driver.loop.is_evicted:
            stepper.drivers.evicted.append(task.driver)
        return outcome.suspension, locations


def _read_waits(batch: Batch, key: str) -> list[OpenWait]:
    context, batch.unit.exports_records = find_thread(batch, key), True
    waits = context.thread.waits if context else []
    return [
        OpenWait(wait, [ids[0] for ids in get_awaited(context, wait)]) for wait in waits if context
    ]
