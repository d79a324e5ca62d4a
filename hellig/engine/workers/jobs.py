"""Starts the work of each committed batch, and has each result stored."""

from collections.abc import Callable

from hellig.chat import RetryLater
from hellig.engine.batch import Batch
from hellig.engine.dispatch.advancing import RunProcessor
from hellig.engine.dispatch.calls import recover_key
from hellig.engine.dispatch.intake import Intake
from hellig.engine.dispatch.outcomes import Advance
from hellig.engine.dispatch.steps import Call, CallCancellation
from hellig.engine.roles import RoleLookup, complete_lookup
from hellig.engine.threads.backfill import Backfill, record_backfill
from hellig.engine.threads.outbox import Delivery, record_delivery
from hellig.engine.threads.previews import Preview, record_preview
from hellig.engine.workers.advancing import Advancer
from hellig.engine.workers.backfill import AcceptMessages, read_history
from hellig.engine.workers.calls import RunningCall
from hellig.engine.workers.pool import Pool
from hellig.engine.workers.running_jobs import RunningJob, WorkerGroup
from hellig.engine.workers.sending import Sender
from hellig.engine.workers.services import Services
from hellig.store import StoreError
from hellig.store.base import Job


class JobRunner:
    def __init__(
        self,
        services: Services,
        workers: WorkerGroup,
        runs: RunProcessor,
        accept_messages: AcceptMessages,
        intake: Intake,
    ) -> None:
        self._services, self._runs, self._accept_messages = services, runs, accept_messages
        self._intake, self._pool, self._workers = intake, Pool(), workers
        self._sender = Sender(
            self._pool, services.clock, services.observer, services.app.values.read_file
        )
        self._advancer = Advancer(
            services.app.access, services.platforms, self._pool, services.clock
        )
        self._calls: dict[tuple[str, str], RunningCall] = {}

    def start_batch(self, batch: Batch, has_lease: Callable[[], bool]) -> None:
        job = RunningJob(self._workers, batch.job_id if batch.job_keys else None, has_lease)
        # A call that its own batch has cancelled must not begin.
        job.starts_eagerly = CallCancellation not in map(type, batch.work)
        for work in batch.work:
            self._start_work(job, work)
        if batch.postponed_keys:
            self._recover_keys(job, Job(0, list(batch.postponed_keys)), has_started=False)
        job.release()

    def _start_work(self, job: RunningJob, work: object) -> None:
        match work:
            case Delivery():
                job.start_task(self._deliver(job, work))
            case Call():
                running = RunningCall(self._services, self._pool, self._workers.recorder, work)
                self._calls[work.run.id, work.step_id] = running
                job.start_task(self._call(job, work, running))
            case CallCancellation() if cancelled := self._calls.get((work.run_id, work.step_id)):
                cancelled.cancel()
            case Advance():
                job.start_task(self._advance(job, work), is_interruptible=work.is_lookup)
            case Preview():
                job.start_task(self._preview(job, work))
            case RoleLookup():
                self._services.app.access.resolving_threads.add(work.key)
                job.start_task(self._resolve_roles(job, work), is_interruptible=True)
            case Backfill():
                work.platform.backfilling.add(work.key)
                job.start_task(self._backfill(job, work), is_interruptible=True)

    def recover_job(self, stalled: Job, has_started: bool) -> None:
        """Take over a job that no process is doing."""
        job = RunningJob(self._workers, stalled.id, lambda: True)
        self._recover_keys(job, stalled, has_started)
        job.release()

    def _recover_keys(self, job: RunningJob, stalled: Job, has_started: bool) -> None:
        for key in stalled.keys:
            job.record_result(key, recover_key, key, stalled.id, has_started)

    async def _deliver(self, job: RunningJob, delivery: Delivery) -> None:
        if delivery.locale:
            self._services.app.locales.activate(delivery.locale)
        await self._sender.deliver(delivery, job.has_lease)
        is_urgent = delivery.is_urgent or not delivery.is_last_part
        job.record_result(delivery.key, record_delivery, delivery, is_urgent=is_urgent)

    async def _preview(self, job: RunningJob, preview: Preview) -> None:
        await self._sender.show_preview(preview, job.has_lease)
        job.record_result(preview.key, record_preview, preview)

    async def _call(self, job: RunningJob, call: Call, running: RunningCall) -> None:
        try:
            if job.has_lease():
                await running.run(job, self._calls)
            else:
                await self._services.clock.sleep(0.5)
                self._recover_keys(job, Job(call.job_id, [call.run.key]), has_started=False)
        finally:
            if self._calls.get(key := (call.run.id, call.step_id)) is running:
                del self._calls[key]

    async def _advance(self, job: RunningJob, advance: Advance) -> None:
        started_at = self._services.clock.now()
        self._services.app.locales.activate(advance.run.locale)
        await self._advancer.complete(advance)
        if advance.op:
            self._services.observer.step("op", self._services.clock.now() - started_at)
        job.record_result(
            advance.run.key, self._runs.resume_run, advance, is_interruptible=advance.is_lookup
        )

    async def _resolve_roles(self, job: RunningJob, lookup: RoleLookup) -> None:
        await complete_lookup(self._services.app.access, self._services.platforms, lookup)
        job.record_result(lookup.key, self._intake.record_lookup, lookup, is_interruptible=True)

    async def _backfill(self, job: RunningJob, backfill: Backfill) -> None:
        try:
            await read_history(backfill, self._accept_messages)
        except StoreError as error:
            backfill.error = RetryLater(str(error), after=1)
        job.record_result(backfill.key, record_backfill, backfill, is_interruptible=True)
