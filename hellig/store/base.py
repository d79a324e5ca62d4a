"""What a database supplies: transactions, a job queue and a leader lock.

Statements are written once, with `?` placeholders, in the SQL that SQLite and PostgreSQL share.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hellig.store.record_cache import RecordCache
from hellig.store.tables import Table

type Row = tuple[Any, ...]


class StoreError(Exception):
    """The database failed or is unavailable. Nothing may be acknowledged; try again later."""


class LockUnavailableError(Exception):
    """Another replica holds the lock `name`. Roll back, and ask for it first next time."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


TRANSACTION_ERRORS = (StoreError, LockUnavailableError)
"""These end the transaction, and are never a run's fault."""


@dataclass(frozen=True, slots=True)
class Job:
    """Threads and runs that are owed work. A row in flight holds the job's id as a fence."""

    id: int
    keys: Sequence[str]


class Connection(Protocol):
    """One open transaction. Every method blocks, and a read sees the writes before it.

    A row has a value for each of its table's columns, and a key for each of its key columns.
    """

    is_shared: bool
    """Other replicas may be writing, and each statement costs a round trip."""

    cache: RecordCache | None
    """Only for a connection that can tell when another has written."""

    def execute(self, sql: str, *parameters: Any) -> list[Row]: ...

    def select_row(self, table: Table, key: Row) -> Row | None: ...

    def select_rows(self, table: Table, keys: Sequence[Row]) -> list[Row]: ...

    def select_tables(self, keys: Mapping[Table, Sequence[Row]]) -> dict[Table, list[Row]]:
        """Like `select_rows` for several tables, in one round trip."""

    def insert_rows(self, table: Table, rows: Sequence[Row]) -> None:
        """Insert, replacing any row with the same key. No two of `rows` share a key."""

    def update_rows(self, table: Table, rows: Sequence[Row]) -> None:
        """Replace rows of which only the columns in `table.unindexed` have changed.

        One that a statement has deleted since it was read, as pruning may, is inserted again.
        """

    def delete_rows(self, table: Table, keys: Sequence[Row]) -> None: ...

    def lock(self, names: Collection[str], *, wait: bool = False) -> Collection[str]:
        """Take locks until the transaction ends, and return the names that it did not get.

        With `wait`, take them in a fixed order, waiting a bounded time for each.
        """

    def lock_optimistically(self, name: str) -> None:
        """Take a lock without a round trip. If that fails, the next call raises."""

    def defer_job(self, job: Job, *, is_local: bool) -> None:
        """Add a job with the commit. A local one is this replica's; any replica fetches another."""


class JobQueue(Protocol):
    async def start(self, notify: Callable[[], None]) -> None:
        """Join the replicas. `notify` is called on the event loop when `fetch` may have jobs."""

    async def fetch(self) -> list[Job]:
        """Take over some jobs that are not local, or whose process is dead. `finish` each."""

    def finish(self, job_id: int) -> None:
        """Delete a local or fetched job soon. If the deletion is lost, it is fetched again."""

    def get_lease(self) -> Callable[[], bool]:
        """Inside `write`: return a check that its local job is still this replica's."""

    async def stop(self) -> None:
        """Leave the replicas, who then fetch the unfinished jobs."""


class Store(Protocol):
    jobs: JobQueue

    async def open(self, *, serving: bool) -> None:
        """Connect and migrate, or raise `ConfigError`. An operator's command is not `serving`."""

    async def close(self) -> None: ...

    async def write[T](self, function: Callable[[Connection], T]) -> T:
        """Call `function` in a transaction, and return once that is on disk. One call at a time.

        `function` may be called in another thread. If it raises, nothing is written.
        """

    async def read[T](self, function: Callable[[Connection], T]) -> T:
        """Call `function` in another thread, where it sees committed rows and writes nothing."""

    def run_blocking[T](self, function: Callable[[Connection], T], *, writes: bool = False) -> T:
        """Call `function` on a connection of its own, for a caller that cannot await."""

    async def run_as_leader(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` on one replica at a time. On losing the lock, raise `StoreError`."""

    async def scrub(self) -> None:
        """Remove what is left of deleted rows from the disk, as far as the database allows."""
