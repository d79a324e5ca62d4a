"""SQLite. A write runs on the event loop, and only its sync to disk goes to a thread."""

import asyncio
import concurrent.futures
import contextlib
import os
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from hellig.store import sqlite_file
from hellig.store.base import Connection, Job, JobQueue, Row, StoreError
from hellig.store.record_cache import RecordCache
from hellig.store.sqlite_connection import SQLiteConnection, translate_errors

_FETCH_COUNT = 20


class LocalJobQueue:
    """One process serves a file, so every job that it does not know of is its to take over."""

    def __init__(self, read: Callable[[Callable[[Connection], Any]], Awaitable[Any]]) -> None:
        self._read = read
        self.known_ids: set[int] = set()
        self.finished_ids: list[int] = []

    async def start(self, notify: Callable[[], None]) -> None: ...

    async def fetch(self) -> list[Job]:
        def select(connection: Connection) -> list[Row]:
            ids = {id for (id,) in connection.execute("SELECT id FROM jobs")} - self.known_ids
            sql = "SELECT id, keys FROM jobs WHERE id = ?"
            return [row for id in list(ids)[:_FETCH_COUNT] for row in connection.execute(sql, id)]

        rows = [row for row in await self._read(select) if row[0] not in self.known_ids]
        self.known_ids.update(id for id, _ in rows)
        return [Job(id, msgspec.msgpack.decode(keys)) for id, keys in rows]

    def finish(self, job_id: int) -> None:
        self.finished_ids.append(job_id)

    def get_lease(self) -> Callable[[], bool]:
        return lambda: True

    async def stop(self) -> None: ...


class SQLiteStore:
    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        self._jobs = LocalJobQueue(self.read)
        self.jobs: JobQueue = self._jobs
        self._idle_readers: list[sqlite3.Connection] = []
        self._resources = contextlib.ExitStack()

    async def open(self, *, serving: bool) -> None:
        with contextlib.ExitStack() as resources:
            self.database = sqlite_file.connect(self.path)
            resources.callback(self.database.close)
            if serving:
                resources.enter_context(sqlite_file.lock_for_serving(self.path))
            self._inode = os.stat(self.path).st_ino
            self._cache = RecordCache()
            self._connection = SQLiteConnection(self.database, self._jobs.known_ids, self._cache)
            self.committer: concurrent.futures.Executor = resources.enter_context(
                concurrent.futures.ThreadPoolExecutor(1, "hellig-commit")
            )
            self.reader: concurrent.futures.Executor = resources.enter_context(
                concurrent.futures.ThreadPoolExecutor(4, "hellig-read")
            )
            self._resources = resources.pop_all()

    async def close(self) -> None:
        if self._jobs.finished_ids and not self.database.in_transaction:
            with contextlib.suppress(StoreError):
                await self.write(lambda _: None, deletes_jobs=True)
        self.reader.shutdown()
        while self._idle_readers:
            self._idle_readers.pop().close()
        self._resources.close()

    async def write[T](self, function: Callable[[Connection], T], deletes_jobs: bool = False) -> T:
        try:
            return await self._write(function, deletes_jobs)
        except BaseException:
            self._cache.invalidate()
            raise

    async def _write[T](self, function: Callable[[Connection], T], deletes_jobs: bool) -> T:
        database, jobs = self.database, self._jobs
        with translate_errors():
            database.execute("BEGIN IMMEDIATE")
            try:
                self._cache.validate(database.execute("PRAGMA data_version").fetchone()[0])
                change_count = database.total_changes
                result = function(self._connection)
                if database.total_changes == change_count and not deletes_jobs:
                    database.execute("COMMIT")
                    return result
                finished_ids = jobs.finished_ids[:]
                database.executemany("DELETE FROM jobs WHERE id = ?", zip(finished_ids))
            except BaseException:
                database.rollback()
                raise
            await asyncio.get_running_loop().run_in_executor(self.committer, self.commit)
        del jobs.finished_ids[: len(finished_ids)]
        jobs.known_ids.difference_update(finished_ids)
        return result

    def commit(self) -> None:
        try:
            self._require_file()
            self.database.execute("COMMIT")
        except BaseException:
            self.database.rollback()
            raise

    def _require_file(self) -> None:
        """SQLite goes on writing to a deleted file, which the next start would not find."""
        with contextlib.suppress(OSError):
            if os.stat(self.path).st_ino == self._inode and os.path.exists(f"{self.path}-wal"):
                return
        raise StoreError(
            f"{self.path} or its -wal file was deleted or replaced. Restore it, and restart the bot"
        )

    async def read[T](self, function: Callable[[Connection], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self.reader, self.run_blocking, function)

    def run_blocking[T](self, function: Callable[[Connection], T], *, writes: bool = False) -> T:
        self._require_file()
        with translate_errors():
            try:
                database = self._idle_readers.pop()
            except IndexError:
                uri = f"{Path(self.path).as_uri()}?mode=rw"
                database = sqlite3.connect(
                    uri, uri=True, isolation_level=None, check_same_thread=False
                )
                sqlite_file.configure(database)
            try:
                with database:
                    database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    return function(SQLiteConnection(database, set()))
            finally:
                self._idle_readers.append(database)

    async def run_as_leader(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        await work()

    async def scrub(self) -> None:
        def truncate_log() -> None:
            with translate_errors(), contextlib.closing(sqlite3.connect(self.path)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

        await asyncio.to_thread(truncate_log)
