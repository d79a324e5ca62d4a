"""Runs transactions on synchronous connections, outside the event loop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from psycopg_pool import ConnectionPool

from hellig.store.base import Connection, JobQueue
from hellig.store.postgres import leader, schema
from hellig.store.postgres.connection import PostgresConnection
from hellig.store.postgres.jobs import PostgresJobQueue
from hellig.store.postgres.lease import Lease
from hellig.store.postgres.server import Server, translate_errors

_READER_COUNT, _BLOCKING_CALLER_COUNT = 4, 2
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class PostgresStore:
    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self._jobs = PostgresJobQueue(self._server)
        self.jobs: JobQueue = self._jobs

    async def open(self, *, serving: bool) -> None:
        await asyncio.to_thread(schema.prepare, self._server)
        self._server.configure(is_serving=serving)
        self._writer = ThreadPoolExecutor(1, "hellig-write")
        self._reader = ThreadPoolExecutor(_READER_COUNT, "hellig-read")
        self._write_pool = self._server.create_pool(1)
        self._pool = self._server.create_pool(_READER_COUNT + _BLOCKING_CALLER_COUNT)

    async def close(self) -> None:
        def release_resources() -> None:
            self._write_pool.close()
            self._pool.close()
            self._writer.shutdown()
            self._reader.shutdown()

        self._jobs.close()
        await asyncio.to_thread(release_resources)

    async def write[T](self, function: Callable[[Connection], T]) -> T:
        arguments = self._write_pool, function, "BEGIN", self._jobs.lease
        return await asyncio.get_running_loop().run_in_executor(
            self._writer, contextvars.copy_context().run, self._run_transaction, *arguments
        )

    async def read[T](self, function: Callable[[Connection], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._reader, self.run_blocking, function)

    def run_blocking[T](self, function: Callable[[Connection], T], *, writes: bool = False) -> T:
        if writes:
            return self._run_transaction(self._pool, function, "BEGIN", self._jobs.lease)
        return self._run_transaction(self._pool, function, _BEGIN_READ, None)

    def _run_transaction[T](
        self,
        pool: ConnectionPool[Any],
        function: Callable[[Connection], T],
        begin: str,
        lease: Lease | None,
    ) -> T:
        if lease:
            lease.require_valid()
        with translate_errors(), self._server.check_out(pool) as session:
            return PostgresConnection(session, begin, lease).run(function)

    async def run_as_leader(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        await leader.run_as_leader(self._server, name, work)

    async def scrub(self) -> None:
        def vacuum_tables() -> None:
            sql = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'hellig'"
            with translate_errors(), self._server.check_out(self._pool) as session:
                for (table,) in session.execute(sql).fetchall():
                    session.execute(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {table}")

        await asyncio.to_thread(vacuum_tables)
