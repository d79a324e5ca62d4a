"""The job queue, on Procrastinate's JobManager and an event loop of its own.

A local job waits in its replica's queue, which others fetch from only once that replica's worker
is deleted. Procrastinate's worker is not used, because it exits when the database restarts.
"""

import asyncio
import concurrent.futures
import contextlib
import datetime
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job as StoredJob
from procrastinate.jobs import Status
from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool

from hellig.store.base import Job, StoreError
from hellig.store.postgres import lease as leases
from hellig.store.postgres.lease import Heartbeat, Lease, get_queue_name, read_heartbeat_ages
from hellig.store.postgres.server import Server, translate_errors

log = logging.getLogger("hellig")

SHARED_QUEUE = "shared"
# A tool may block the event loop for a while. Past this, the replica counts as frozen.
MAX_BLOCKED_SECONDS = 60
# Autovacuum comes once a minute at best, and dead rows slow every scan long before that.
VACUUM_JOB_COUNT = 2_000
_FETCH_COUNT = 20
_STOP_SECONDS = 5
_WAKE_UP_JOB = Job(0, ())
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
# A fetch or a deletion that is lost in a crash only causes the job to be fetched again.
_QUEUE_SETTINGS = "SET synchronous_commit = off"


def encode_job(job: Job, queue: str) -> StoredJob:
    arguments: dict[str, Any] = {"id": job.id, "keys": list(job.keys)}
    return StoredJob(
        queue=queue, task_name="work", task_kwargs=arguments, lock=None, queueing_lock=None
    )


@contextlib.contextmanager
def _ignore_missing_job() -> Iterator[None]:
    try:
        yield
    except ConnectorException as error:
        if not isinstance(error.__cause__, psycopg.errors.RaiseException):
            raise


class PostgresJobQueue:
    def __init__(self, server: Server) -> None:
        self._server, self._heartbeat = server, Heartbeat()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._deleted_count = 0

    @property
    def lease(self) -> Lease | None:
        """The current registration, between `start` and `stop`."""
        return self._heartbeat.lease if self._loop else None

    async def start(self, notify: Callable[[], None]) -> None:
        self._caller_loop, self._notify = asyncio.get_running_loop(), notify
        self._caller_seen_at = time.monotonic()
        self._loop = loop = asyncio.SelectorEventLoop()
        self._lock, self._started = asyncio.Lock(), concurrent.futures.Future[None]()
        self._task = loop.create_task(self._serve())

        def run_loop() -> None:
            with (
                asyncio.Runner(loop_factory=lambda: loop),
                contextlib.suppress(asyncio.CancelledError),
            ):
                loop.run_until_complete(self._task)

        threading.Thread(target=run_loop, name="hellig-heartbeat", daemon=True).start()
        await asyncio.wrap_future(self._started)

    async def fetch(self) -> list[Job]:
        if not ((lease := self.lease) and lease.is_valid()):
            return []
        await self._call(self._fetch(lease))
        count = len(lease.ready_jobs) if lease.is_valid() else 0
        return [lease.ready_jobs.popleft() for _ in range(count)]

    def finish(self, job_id: int) -> None:
        if (lease := self.lease) and job_id in lease.row_ids:
            lease.finished_ids.append(job_id)

    def get_lease(self) -> Callable[[], bool]:
        return self._heartbeat.lease.is_valid

    async def stop(self) -> None:
        if self._loop:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._call(self._unregister()), _STOP_SECONDS)
            self.close()

    def close(self) -> None:
        """End the heartbeat. Unless `stop` came first, the others treat this as a crash."""
        if loop := self._loop:
            self._loop, self._heartbeat.lease.expires_at = None, 0
            self._heartbeat = Heartbeat()
            loop.call_soon_threadsafe(self._task.cancel)

    async def _call(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` on the queue's loop. `_poll` reports failures, and notifies again."""
        assert self._loop
        with contextlib.suppress(StoreError), translate_errors():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    def _call_back(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The caller's loop is closed.
            self._caller_loop.call_soon_threadsafe(callback)

    # The rest runs on the queue's loop.

    @contextlib.asynccontextmanager
    async def _open_manager(
        self, timeout: float, settings: str = ""
    ) -> AsyncIterator[tuple[JobManager, AsyncConnectionPool[Any]]]:
        async with self._server.create_async_pool(timeout, settings) as pool:
            await (connector := procrastinate.PsycopgConnector()).open_async(pool)
            yield JobManager(connector), pool

    async def _serve(self) -> None:
        timeout = self._server.response_timeout
        async with (
            self._open_manager(timeout, _QUEUE_SETTINGS) as (self._manager, self._pool),
            asyncio.TaskGroup() as tasks,
        ):
            self._heartbeat_task = tasks.create_task(self._send_heartbeats())
            tasks.create_task(self._listen())
            await self._poll()

    async def _send_heartbeats(self) -> None:
        def record_caller_alive() -> None:
            self._caller_seen_at = time.monotonic()

        heartbeat = self._heartbeat
        # A new connection may get through where one that does not respond never will.
        async with self._open_manager(leases.LEASE_SECONDS / 2) as (manager, pool):
            while True:
                self._call_back(record_caller_alive)
                if time.monotonic() - self._caller_seen_at < MAX_BLOCKED_SECONDS:
                    with contextlib.suppress(StoreError), translate_errors():
                        await heartbeat.send(manager, pool)
                if not self._started.done():
                    self._started.set_result(None)
                await asyncio.sleep(leases.HEARTBEAT_SECONDS)

    async def _listen(self) -> None:
        async def notify(**_: Any) -> None:
            self._call_back(self._notify)

        while True:
            with contextlib.suppress(ConnectorException):
                await self._manager.listen_for_jobs(on_notification=notify, queues=[SHARED_QUEUE])
            await asyncio.sleep(leases.HEARTBEAT_SECONDS)

    async def _poll(self) -> None:
        is_failing = False
        while True:
            await asyncio.sleep(leases.HEARTBEAT_SECONDS)
            lease = self._heartbeat.lease
            try:
                with translate_errors():
                    async with self._lock:
                        await self._delete_finished_jobs(lease)
                        queues = await self._find_queues(lease)
                    if lease.is_valid() and (queues or lease.ready_jobs):
                        self._call_back(self._notify)
                    await self._vacuum()
                is_failing = False
            except Exception as error:  # The heartbeat must outlive any failure here.
                if not is_failing:
                    log.warning("The job queue is waiting for the store: %s", error)
                is_failing = True

    async def _delete_finished_jobs(self, lease: Lease) -> None:
        for _ in range(len(lease.finished_ids)):
            if not lease.is_valid():  # Another replica may own them.
                break
            if row_id := lease.row_ids.get(job_id := lease.finished_ids[0]):
                with _ignore_missing_job():
                    await self._manager.finish_job_by_id_async(row_id, Status.SUCCEEDED, True)
                del lease.row_ids[job_id]
            lease.finished_ids.popleft()
            self._deleted_count += 1

    async def _vacuum(self) -> None:
        if self._deleted_count >= VACUUM_JOB_COUNT:
            self._deleted_count = 0
            async with self._pool.connection() as session:
                tables = "procrastinate_jobs, procrastinate_events"
                await session.execute(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {tables}")

    async def _find_queues(self, lease: Lease) -> set[str]:
        """Return the queues that have jobs and no live owner."""
        queues = list(await self._manager.list_queues_async())
        names = {queue["name"] for queue in queues if queue["todo"]} - {lease.queue}
        if any(queue["doing"] for queue in queues):
            # With this threshold, only jobs whose worker was deleted are stalled. If two replicas
            # retry one job and both fetch it, the job id in its rows lets only one recover them.
            for job in await self._manager.get_stalled_jobs(seconds_since_heartbeat=1e9):
                with _ignore_missing_job():
                    await self._manager.retry_job(job, _EPOCH, queue=SHARED_QUEUE)
                names.add(SHARED_QUEUE)
            # The response to a fetch may have been lost.
            for job in await self._manager.list_jobs_async(worker_id=lease.worker_id):
                self._adopt_job(lease, job)
        if names - {SHARED_QUEUE}:  # Read second, so that a new replica is not taken for dead.
            names -= set(map(get_queue_name, await read_heartbeat_ages(self._pool)))
        return names

    def _adopt_job(self, lease: Lease, stored: StoredJob) -> None:
        arguments: dict[str, Any] = stored.task_kwargs
        job = Job(arguments["id"], arguments["keys"])
        if stored.id and job.id not in lease.row_ids:
            lease.row_ids[job.id] = stored.id
            if job.id == _WAKE_UP_JOB.id:
                lease.finished_ids.append(job.id)
            else:
                lease.ready_jobs.append(job)

    async def _fetch(self, lease: Lease) -> None:
        async with self._lock:
            if lease.is_valid() and (queues := list(await self._find_queues(lease))):
                for _ in range(_FETCH_COUNT):
                    if not (job := await self._manager.fetch_job(queues, lease.worker_id)):
                        return
                    self._adopt_job(lease, job)
                self._call_back(self._notify)

    async def _unregister(self) -> None:
        async with self._lock:
            await self._delete_finished_jobs(self._heartbeat.lease)
            self._heartbeat_task.cancel()
            await asyncio.wait([self._heartbeat_task])
            (lease := self._heartbeat.lease).expires_at = 0
            await self._manager.unregister_worker(lease.worker_id)
            if lease.row_ids:  # Deleting a worker notifies nobody, but deferring a job does.
                await self._manager.defer_job_async(encode_job(_WAKE_UP_JOB, SHARED_QUEUE))
