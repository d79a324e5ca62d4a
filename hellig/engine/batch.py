"""One transaction: its records, what is left to process, and the work after its commit."""

import time
from typing import Any

from hellig.chat import Message
from hellig.engine import limits
from hellig.engine.app import App
from hellig.engine.observer import Observer
from hellig.engine.platform import Platforms
from hellig.state.records import StoredText, create_job_id
from hellig.state.runs import Ending, Event, JournalEntry, Run, Status
from hellig.store.unit_of_work import UnitOfWork
from hellig.values import File

BUDGET_SECONDS = 0.015  # On SQLite a batch holds the event loop. The next one takes the rest.


class Batch:
    """Its functions may run in another thread, or twice after a rollback, so they do no I/O."""

    def __init__(
        self,
        unit: UnitOfWork,
        app: App,
        platforms: Platforms,
        observer: Observer,
        is_serving: bool,
        is_stopping: bool,
    ) -> None:
        self.unit, self.now = unit, unit.now
        self.minute = int(unit.now // 60 * 60)  # As Unix time.
        self.app, self.platforms, self.observer = app, platforms, observer
        self.is_serving, self.is_stopping = is_serving, is_stopping
        self.deadline = time.perf_counter() + BUDGET_SECONDS
        self.job_id = create_job_id()
        self.pending_threads: dict[str, None] = {}
        self.pending_runs: dict[str, None] = {}
        self.touched_threads: dict[str, Any] = {}  # The `ThreadContext` of each key.
        self.resets: list[tuple[str, Message]] = []
        self.forgotten_chats: dict[str, None] = {}
        self.work: list[object] = []
        self.job_keys: dict[str, None] = {}
        self.postponed_keys: dict[str, None] = {}  # For this process's next batch.
        self.handed_off_keys: dict[str, None] = {}  # For any serving process.
        self.new_files: list[tuple[str, File]] = []
        self.earliest_due = float("inf")
        self.claim_keys: dict[str, set[str]] = {}  # By attached platform; see `ClaimIndex`.

    def add_work(self, key: str, work: object) -> int:
        """Have a worker start `work` after the commit. Return the job id, to fence `key`'s row."""
        self.work.append(work)
        self.job_keys[key] = None
        return self.job_id

    def schedule(self, key: str) -> None:
        """Have a thread or a run processed before this batch commits."""
        (self.pending_runs if "||" in key else self.pending_threads)[key] = None

    def activate_locale(self, key: str) -> None:
        """With `locale="auto"`: use the locale of a run's starter, or of a thread's last sender."""
        owner = self.unit.get_run(key) if "||" in key else "|" in key and self.unit.get_thread(key)
        self.app.locales.activate(owner.locale if owner else "")

    def find_locale(self, person: str, reported: str = "") -> str:
        """Return a person's locale tag. It is stored, since not every event has `reported` it."""
        if not (person and self.app.locales.is_auto):
            return ""
        stored = self.unit.get_key(person, "locale") or ""
        if reported and reported != stored:
            self.unit.put_key(person, "locale", limits.KNOWN_DM_SECONDS, reported)
        return reported or stored

    def get_open_run(self, key: str) -> Run | None:
        run = self.unit.get_run(key) if key else None
        return run if run and run.ended_at is None else None

    def resolve_step(self, run: Run, step_id: str, event: Event, detail: str = "") -> JournalEntry:
        """Close an open step, and queue its outcome for the run's driver."""
        run.inputs.append(entry := run.close_step(step_id, event, self.now, detail))
        self.pending_runs[run.key] = None
        return entry

    def request_ending(self, run: Run, status: Status, notice: str, person: str = "") -> None:
        """Have a run end, after its cleanup. The first request decides how."""
        run.ending = run.ending or Ending(status, StoredText.from_text(notice), person)
        self.pending_runs[run.key] = None

    def fire_timers(self, run: Run, until: float) -> None:
        """Resolve the run's timers and timeouts that are due by `until`, earliest first."""
        due = [
            (s.deadline, id) for id, s in run.steps.items() if s.deadline and s.deadline <= until
        ]
        for _, step_id in due and sorted(due, key=lambda item: item[0]):
            if (step := run.steps[step_id]).is_call:  # Its backoff is over.
                step.deadline = None
            else:
                self.resolve_step(run, step_id, "completed" if step.kind == "timer" else "expired")

    def keep_files(self, chat: str, files: list[File]) -> None:
        self.new_files += [(chat, file) for file in files]

    def update_due(self, stored: float | None, needed: float | None) -> float | None:
        """Return the `due` to store. An earlier one stays: a spare wake costs less than a write."""
        if needed is None:
            return None
        if stored is not None and self.now < stored <= needed:
            return stored
        self.earliest_due = min(self.earliest_due, needed)
        return needed
