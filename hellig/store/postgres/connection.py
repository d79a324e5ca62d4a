"""One transaction. Writes are buffered, and sent in one pipeline with the next read or COMMIT."""

import contextlib
import functools
import itertools
import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import procrastinate
import psycopg
from procrastinate.manager import JobManager

from hellig.store.base import Job, LockUnavailableError, Row
from hellig.store.postgres.jobs import SHARED_QUEUE, encode_job
from hellig.store.postgres.lease import Lease
from hellig.store.postgres.server import ARRAY_CLASSES, Session, translate_errors
from hellig.store.postgres.statements import (
    build_delete,
    build_select,
    build_upsert,
    transpose_rows,
)
from hellig.store.record_cache import RecordCache
from hellig.store.tables import Table

# Names share this many advisory locks, so that any batch fits the server's lock table.
LOCK_STRIPE_COUNT = 2048
LOCK_WAIT_SECONDS = 0.5
_MAX_BUFFERED_STATEMENTS = 32

_TRY_LOCKS = (
    "SELECT stripe FROM unnest($1::int4[]) stripe "
    "WHERE NOT pg_try_advisory_xact_lock(hashtext('hellig locks'), stripe)"
)
_REQUIRE_WORKER = "SELECT require_worker($1::int8)"
_WAIT_FOR_LOCKS = "SELECT wait_for_locks($1::int4[], $2)"

_job_manager = JobManager(procrastinate.SyncPsycopgConnector())


@functools.lru_cache(512)
def _parse_statement(sql: str) -> tuple[str, bool, bool]:
    """Return `sql` with numbered placeholders, whether it only reads, and whether to buffer it."""
    numbers, verb = itertools.count(1), sql.split(maxsplit=1)[0].upper()
    sql = re.sub(r"('[^']*')|\?", lambda match: match[1] or f"${next(numbers)}", sql)
    is_deferrable = verb in ("INSERT", "UPDATE", "DELETE") and "RETURNING" not in sql.upper()
    return sql, verb == "SELECT", is_deferrable


def _get_stripe(name: str) -> int:
    return zlib.crc32(name.encode()) % LOCK_STRIPE_COUNT


class PostgresConnection:
    """With a `lease`, writes commit only while it is valid, and local jobs go to its queue."""

    is_shared = True
    cache: RecordCache | None = None

    def __init__(self, session: Session, begin: str = "BEGIN", lease: Lease | None = None) -> None:
        self.session, self._lease = session, lease
        self._buffer: list[tuple[str, Sequence[Any]]] = [(begin, ())]
        self._jobs: list[tuple[Job, str]] = []
        self._stripes: set[int] = set()
        # The name and the pending result of an optimistic lock.
        self._unconfirmed: tuple[str, psycopg.RawCursor[Row]] | None = None
        self._error: Exception | None = None
        self._pipeline: psycopg.Pipeline | None = None
        self._cleanup = contextlib.ExitStack()
        self._has_begun = self._has_writes = False

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        sql, is_read, is_deferrable = _parse_statement(sql)
        if is_deferrable:
            self._buffer_write(sql, parameters)
            return []
        if not is_read:
            self._confirm_lock()
            self._has_writes = True
        return self._query(sql, parameters)

    def select_row(self, table: Table, key: Row) -> Row | None:
        return next(iter(self.select_rows(table, [key])), None)

    def select_rows(self, table: Table, keys: Sequence[Row]) -> list[Row]:
        return self.select_tables({table: keys})[table]

    def select_tables(self, keys: Mapping[Table, Sequence[Row]]) -> dict[Table, list[Row]]:
        found: dict[Table, list[Row]] = {table: [] for table in keys}
        if tables := tuple(table for table in keys if keys[table]):
            sql, getters = build_select(tables)
            arrays = [array for table in tables for array in transpose_rows(table, keys[table])]
            for row in self._query(sql, arrays):
                found[tables[row[0]]].append(getters[row[0]](row))
        return found

    def insert_rows(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self._buffer_write(build_upsert(table), transpose_rows(table, rows))

    update_rows = insert_rows  # PostgreSQL itself skips the indexes if no indexed value changed.

    def delete_rows(self, table: Table, keys: Sequence[Row]) -> None:
        if keys:
            self._buffer_write(build_delete(table), transpose_rows(table, keys))

    def lock(self, names: Collection[str], *, wait: bool = False) -> Collection[str]:
        self._confirm_lock()
        stripes = {name: _get_stripe(name) for name in names}
        if needed := ARRAY_CLASSES["int4"](sorted(set(stripes.values()) - self._stripes)):
            if wait:
                rows = self._query(_WAIT_FOR_LOCKS, (needed, LOCK_WAIT_SECONDS))
            else:
                rows = self._query(_TRY_LOCKS, (needed,))
            self._stripes |= set(needed).difference(stripe for (stripe,) in rows)
        return {name for name, stripe in stripes.items() if stripe not in self._stripes}

    def lock_optimistically(self, name: str) -> None:
        self._stripes.add(stripe := _get_stripe(name))
        send_lock = functools.partial(self._send, _TRY_LOCKS, (ARRAY_CLASSES["int4"]([stripe]),))
        self._unconfirmed = name, self._flush(send_lock, waits=False)

    def _confirm_lock(self, is_synced: bool = False) -> None:
        if self._unconfirmed:
            (name, cursor), self._unconfirmed = self._unconfirmed, None
            if not is_synced:
                self._flush(lambda: None)
            if cursor.fetchall():
                self._error = LockUnavailableError(name)
                raise self._error

    def defer_job(self, job: Job, *, is_local: bool) -> None:
        self._jobs.append((job, self._lease.queue if is_local and self._lease else SHARED_QUEUE))
        self._has_writes = True

    def run_script(self, script: str) -> None:
        """Run several statements that have no parameters."""
        self._has_writes = True
        self._flush(lambda: None, exits_pipeline=True)
        self.session.execute(script, prepare=False)

    def run[T](self, function: Callable[[PostgresConnection], T]) -> T:
        """Call `function` and commit, or roll back if either fails."""
        try:
            result = function(self)
            self._confirm_lock()
            if self._has_begun or self._has_writes or self._error:
                self._commit()
        except BaseException as error:
            # Contention is routine, and ROLLBACK makes psycopg discard its prepared statements.
            is_clean = isinstance(error, LockUnavailableError) and not self._has_writes
            self.roll_back("COMMIT" if is_clean else "ROLLBACK")
            raise
        return result

    def roll_back(self, statement: str = "ROLLBACK") -> None:
        with contextlib.suppress(psycopg.Error):
            self._exit_pipeline()
        if self._has_begun:
            with contextlib.suppress(psycopg.Error):
                self.session.execute(statement)

    def _commit(self) -> None:
        if (lease := self._lease) and self._has_writes:
            lease.require_valid()
            self._buffer.append((_REQUIRE_WORKER, (lease.worker_id,)))

        def defer_and_commit() -> None:
            if self._jobs:
                jobs = [encode_job(*entry) for entry in self._jobs]
                stored_jobs = _job_manager.batch_defer_jobs(jobs, connection=self.session)
                for (job, queue), stored in zip(self._jobs, stored_jobs, strict=True):
                    if lease and stored.id and queue == lease.queue:
                        lease.row_ids[job.id] = stored.id  # Even if COMMIT's response is lost.
            self._send("COMMIT", ())

        self._flush(defer_and_commit, exits_pipeline=True)

    def _buffer_write(self, sql: str, parameters: Sequence[Any]) -> None:
        self._confirm_lock()
        self._has_writes = True
        self._buffer.append((sql, parameters))
        if len(self._buffer) > _MAX_BUFFERED_STATEMENTS:
            self._flush(lambda: None)

    def _query(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        cursor = self._flush(lambda: self._send(sql, parameters))
        self._confirm_lock(is_synced=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _send(self, sql: str, parameters: Sequence[Any]) -> psycopg.RawCursor[Row]:
        # A cursor that repeats its statement keeps its adapters, but also its last values.
        if not (cursor := self.session.cursors.get(sql)):
            cursor = psycopg.RawCursor(self.session)
            if "[]" in sql or sql.startswith(("BEGIN", "COMMIT", _REQUIRE_WORKER)):
                self.session.cursors[sql] = cursor
        return cursor.execute(sql, parameters, binary=True)

    def _flush[T](
        self, send_last: Callable[[], T], *, exits_pipeline: bool = False, waits: bool = True
    ) -> T:
        """After one failure every call fails, so a caller that catches it cannot commit a part."""
        buffer, self._buffer, self._has_begun = self._buffer, [], True
        if not self._error:
            try:
                if not self._pipeline:
                    self._pipeline = self._cleanup.enter_context(self.session.pipeline())
                for sql, parameters in buffer:
                    self._send(sql, parameters)
                result = send_last()
                # Exiting sends a Flush after the Sync, which disarms the server's idle timeout.
                if exits_pipeline:
                    self._exit_pipeline()
                elif waits:
                    self._pipeline.sync()
                return result
            except Exception as error:
                self._error = error
        with translate_errors():
            raise self._error

    def _exit_pipeline(self) -> None:
        self._pipeline = None
        self._cleanup.close()
