"""A replica's registration as a Procrastinate worker, and the heartbeat that renews it.

A worker's jobs pass to others only once its row is deleted. So a heartbeat that finds the row
proves that none has passed, however long the database was unreachable.
"""

import collections
import time
from dataclasses import dataclass, field
from typing import Any

from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool

from hellig.store.base import Job, StoreError
from hellig.store.postgres import server

HEARTBEAT_SECONDS = 0.5
LEASE_SECONDS = 5.0  # From the sending of a heartbeat, so it always ends before...
STALLED_SECONDS = 6.0  # ...another replica may delete the worker.
# Time for the others to reconnect, in case this replica starts just after an outage.
STARTUP_GRACE_SECONDS = 2.0

# JobManager does not say which workers exist, nor whether a heartbeat found its row.
_SELECT_WORKERS = (
    "SELECT id, date_part('epoch', now() - greatest(last_heartbeat, pg_postmaster_start_time())) "
    "FROM procrastinate_workers"
)
# No timeout of PostgreSQL's covers a client that froze halfway through a request.
_TERMINATE_FROZEN_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = %s
        AND xact_start IS NOT NULL AND wait_event_type = 'Client'
        AND state_change < now() - make_interval(secs => %s)
"""


def get_queue_name(worker_id: int) -> str:
    return f"replica-{worker_id}"


@dataclass(slots=True, eq=False)
class Lease:
    """One registration, and the jobs that it owns. Any thread may use it."""

    worker_id: int = 0
    expires_at: float = 0.0
    row_ids: dict[int, int] = field(default_factory=dict)  # Procrastinate's id, by `Job.id`.
    ready_jobs: collections.deque[Job] = field(default_factory=collections.deque)
    finished_ids: collections.deque[int] = field(default_factory=collections.deque)

    @property
    def queue(self) -> str:
        return get_queue_name(self.worker_id)

    def is_valid(self) -> bool:
        return time.monotonic() < self.expires_at

    def require_valid(self) -> None:
        if not self.is_valid():
            raise StoreError("PostgreSQL: this replica's lease expired without a heartbeat")


async def read_heartbeat_ages(pool: AsyncConnectionPool[Any]) -> dict[int, float]:
    """Return the seconds since each worker's last heartbeat, or since the server started."""
    async with pool.connection() as session:
        return dict(await (await session.execute(_SELECT_WORKERS)).fetchall())


class Heartbeat:
    def __init__(self) -> None:
        self.lease = Lease()
        self._prune_after = 0.0

    async def send(self, manager: JobManager, pool: AsyncConnectionPool[Any]) -> None:
        """Renew the lease, or replace one that was revoked. Delete the workers that stalled."""
        lease, sent_at = self.lease, time.monotonic()
        await manager.update_heartbeat(lease.worker_id)
        ages, now = await read_heartbeat_ages(pool), time.monotonic()
        if lease.worker_id and now - (lease.expires_at - LEASE_SECONDS) > STALLED_SECONDS / 2:
            # If this replica could not reach the database, then perhaps none could.
            self._prune_after = now + STALLED_SECONDS
        if lease.worker_id not in ages:
            lease.expires_at = 0
            self._prune_after = max(self._prune_after, now + STARTUP_GRACE_SECONDS)
            self.lease = Lease(await manager.register_worker(), now + LEASE_SECONDS)
            return
        lease.expires_at = sent_at + LEASE_SECONDS
        if now >= self._prune_after and max(ages.values()) > STALLED_SECONDS:
            async with pool.connection() as session:
                parameters = server.SERVING_APPLICATION_NAME, server.IDLE_TRANSACTION_SECONDS
                await session.execute(_TERMINATE_FROZEN_SESSIONS, parameters)
            await manager.prune_stalled_workers(STALLED_SECONDS)
