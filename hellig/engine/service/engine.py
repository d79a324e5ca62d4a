"""Builds the engine's parts, and runs them from start to stop."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

from hellig.chat import Adapter
from hellig.compiler import Compiler
from hellig.engine import limits
from hellig.engine.access import Access, Roles
from hellig.engine.app import App
from hellig.engine.batch import Batch
from hellig.engine.clock import Clock
from hellig.engine.dispatch.advancing import RunProcessor
from hellig.engine.dispatch.dispatcher import Dispatcher
from hellig.engine.dispatch.intake import Intake
from hellig.engine.dispatch.settling import process_batch
from hellig.engine.observer import Observer, log
from hellig.engine.platform import Platform, Platforms
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.service.hosted_inbox import HostedInbox
from hellig.engine.service.inbox import PlatformInbox
from hellig.engine.service.installations import Registry
from hellig.engine.service.intake import Receiver
from hellig.engine.service.operations import Operations
from hellig.engine.service.triggers import Triggers
from hellig.engine.workers import pruning
from hellig.engine.workers.jobs import JobRunner
from hellig.engine.workers.running_jobs import WorkerGroup
from hellig.engine.workers.services import Services
from hellig.engine.workers.timers import Timers
from hellig.errors import RunError
from hellig.flows import Flows
from hellig.locales import Locales, current_locale, translate
from hellig.runtime import Runtime
from hellig.store import Store, StoreError, files
from hellig.store.base import Job
from hellig.store.unit_of_work import UnitOfWork

CANCEL_SECONDS = 5.0


class Engine:
    """`async with` opens the store, as for an operator's command; `serve` runs the bot."""

    def __init__(
        self,
        store: Store,
        *,
        runtime: Runtime | None = None,
        compiler: Compiler | None = None,
        flows: Flows | None = None,
        roles: Roles | None = None,
        classes: Iterable[Any] = (),
        defaults: Mapping[str, Any] = frozendict(),
        adapters: Iterable[Adapter] = (),
        allowed: frozenset[str] = frozenset(),
        pacing: bool = True,
        serving: bool = False,
        clock: Clock | None = None,
        locales: Locales | None = None,
    ) -> None:
        self.store, self.clock, self.observer = store, clock or Clock(), Observer()
        self.is_stopping, self._is_server, self._is_serving = False, serving, False
        access, flows = (
            Access(allowed, {} if roles is None else roles),
            Flows() if flows is None else flows,
        )
        self.app = App(
            runtime or Runtime(),
            compiler,
            flows,
            access,
            classes,
            defaults,
            self._read_file,
            locales or Locales(),
        )
        self.platforms = Platforms({a.name: Platform(a, self.clock, pacing) for a in adapters})
        programs = ProgramDriver(self.app)
        self._runs = RunProcessor(programs)
        self.dispatcher = Dispatcher(
            store, self.clock, self._create_batch, partial(process_batch, programs, self._runs)
        )
        self.dispatcher.on_commit, self.dispatcher.on_failure = self._on_commit, self._on_failure
        services = Services(
            self.app, self.platforms, store, self.dispatcher, self.clock, self.observer
        )
        receiver = Receiver(services, intake := Intake(programs))
        self.workers = WorkerGroup(services)
        self.jobs = JobRunner(services, self.workers, self._runs, receiver.accept_messages, intake)
        self._timers = Timers(
            store, self.dispatcher, self.platforms, self.clock, self.jobs.recover_job
        )
        self.inboxes = {
            name: (HostedInbox if platform.claims else PlatformInbox)(
                platform, services, receiver, self._timers.expect
            )
            for name, platform in self.platforms.items()
        }
        self._create_registry = partial(
            Registry, services=services, receiver=receiver, poll=self._timers.expect
        )
        self.triggers, self.operations = Triggers(services), Operations(services, programs)
        self._uncertain_jobs: list[Job] = []
        self._logged_failure_at = 0.0
        self._is_started = asyncio.Event()

    def _read_file(self, file_id: str) -> bytes:
        if (data := self.store.run_blocking(partial(files.read_file, file_id=file_id))) is None:
            raise RunError(translate("That file is no longer stored."))
        return data

    def _create_batch(self, unit: UnitOfWork) -> Batch:
        current_locale.set(self.app.locales.default)
        return Batch(
            unit, self.app, self.platforms, self.observer, self._is_serving, self.is_stopping
        )

    def _on_commit(self, batch: Batch, has_lease: Callable[[], bool]) -> None:
        for name, keys in batch.claim_keys.items():
            if claims := self.platforms[name].claims:
                claims.record_append(keys, batch.now)
        self.jobs.start_batch(batch, has_lease)
        self._timers.expect(0 if batch.handed_off_keys else batch.earliest_due)
        while self._uncertain_jobs:
            self.jobs.recover_job(self._uncertain_jobs.pop(), has_started=False)

    def _on_failure(self, error: StoreError, job: Job | None = None) -> None:
        if job and job.keys:
            self._uncertain_jobs.append(job)
        self.observer.failure("store")
        if abs((now := self.clock.now()) - self._logged_failure_at) > 5:
            self._logged_failure_at = now
            log.error("The store failed, so nothing is acknowledged until it is back: %s", error)

    async def __aenter__(self) -> Self:
        await self.store.open(serving=self._is_server)
        try:
            for platform in self.platforms.values():
                read = partial(_read_counter, name=platform.counter_name)
                platform.generation = await self.dispatcher.submit("", read)
                if platform.installer:
                    await platform.installer.open(
                        self._create_registry(self.inboxes[platform.name])
                    )
        except BaseException:
            await self.store.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_serving = False
        try:
            await cancel_tasks(self.workers.abandon_jobs())
            await asyncio.gather(
                *(p.adapter.close() for p in self.platforms.values()), return_exceptions=True
            )
            await self.dispatcher.close()
        finally:
            self._runs.close()
            await self.store.close()

    async def serve(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set or every adapter has ended, then finish the current steps."""
        self.app.prepare_converters()
        await self.store.jobs.start(self._timers.expect)
        self._is_serving = True
        listeners = {
            asyncio.create_task(inbox.serve()): inbox.platform for inbox in self.inboxes.values()
        }
        loops = [
            self._timers.run(self._after_poll, self._on_failure),
            self.triggers.run_schedules(),
            self._maintain(),
        ]
        tasks: list[asyncio.Task[Any]] = [
            *listeners,
            *map(asyncio.create_task, [stop.wait(), *loops]),
        ]
        try:
            running = set(tasks)
            while listeners and not stop.is_set():
                ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    platform = listeners.pop(task, None)
                    # Once a platform has worked, its failure is no reason to stop the others.
                    if platform and platform.is_open and listeners and task.exception():
                        log.error("%s has stopped: %s", platform.name.title(), task.exception())
                    else:
                        task.result()
        finally:
            self.is_stopping = True
            self.workers.recorder.begin_grace_period()
            await cancel_tasks(tasks)
            await self._wait_until_quiet()
            await self.store.jobs.stop()
        if lost_count := self.workers.recorder.lost_count:
            raise StoreError(
                f"{lost_count} results could not be stored before the stop, and are lost"
            )

    async def _after_poll(self) -> None:
        for inbox in self.inboxes.values():
            await inbox.recover_refused()
        if self._uncertain_jobs:
            await self.operations.probe_store()

    async def _maintain(self) -> None:
        """Check this code against the open runs, and then prune the store every hour."""
        is_offered = False
        while True:
            try:
                if not is_offered:
                    async for run in self.operations.iterate_runs("suspended"):
                        await self.dispatcher.submit(run.key, Batch.schedule, run.key)
                    await self.operations.suspend_mismatches(on_pause=self._is_started.set)
                    is_offered = True
                    self._is_started.set()
                    await self.clock.sleep(limits.MINUTE)
                await pruning.prune(self.store, self.dispatcher, self.clock.now())
                await self.clock.sleep(limits.HOUR)
            except StoreError as error:
                self._on_failure(error)
                await self.clock.sleep(10)

    @property
    def is_quiet(self) -> bool:
        is_arriving = any(inbox.arriving_count for inbox in self.inboxes.values())
        return self.dispatcher.is_idle and not (self.workers.tasks or is_arriving)

    async def _wait_until_quiet(self) -> None:
        spin_count = 0
        while not self.is_quiet:
            if self.is_stopping:
                self.workers.interrupt_reads()
            self.dispatcher.flush()
            spin_count += 1
            await asyncio.sleep(0 if spin_count < 10 else min(0.0001 * spin_count, 0.01))

    async def idle(self) -> None:
        """Return once nothing is running or due on this replica."""
        await self._is_started.wait()
        previous: set[object] = set()
        while True:
            await self._wait_until_quiet()
            # What was due at the last poll too is waiting for something else, such as a connection.
            if (woken := await self._timers.poll()) <= previous and self.is_quiet:
                return
            previous = woken


def _read_counter(batch: Batch, name: str) -> int:
    return int(batch.unit.get_counter(name))


async def cancel_tasks(tasks: list[asyncio.Task[Any]]) -> None:
    """Cancel until they end: a library may swallow one attempt, as `asyncio.wait_for` can."""
    ended = asyncio.gather(*tasks, return_exceptions=True)
    while not ended.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([ended], timeout=CANCEL_SECONDS)
