"""The statements of one SQLite transaction."""

import contextlib
import functools
import itertools
import operator
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from hellig.store.base import Job, Row, StoreError
from hellig.store.record_cache import MAX_SMALL_BYTES, RecordCache, may_change_cached_rows
from hellig.store.tables import Table

# Rows per statement. Each statement releases the GIL, and each count is prepared separately.
_ROW_COUNTS = 16, 4, 1


@contextlib.contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"SQLite: {error}") from None


def _format_values(row_count: int, column_count: int) -> str:
    return "VALUES " + ", ".join([f"({', '.join('?' * column_count)})"] * row_count)


def _pair_columns(names: Sequence[str]) -> list[str]:
    """Pair each of `names` with a column of a VALUES clause."""
    return [f"{name} = column{index}" for index, name in enumerate(names, 1)]


def _format_key_match(table: Table) -> str:
    return " AND ".join(f"{name} = ?" for name in table.key)


def _format_key_search(table: Table, key_count: int) -> str:
    """CROSS JOIN fixes the order of the loops, so that each key is one index search."""
    if key_count == 1:
        return f"{table.name} WHERE {_format_key_match(table)}"
    where = " AND ".join(_pair_columns(table.key))
    return f"({_format_values(key_count, len(table.key))}) CROSS JOIN {table.name} ON {where}"


@functools.cache
def _build_select(table: Table, key_count: int) -> str:
    return f"SELECT {', '.join(table.columns)} FROM {_format_key_search(table, key_count)}"


@functools.cache
def _build_insert(table: Table, row_count: int) -> str:
    """OR FAIL spares a statement journal: after any error, the whole transaction is rolled back."""
    values = _format_values(row_count, len(table.columns))
    sql = f"INSERT OR FAIL INTO {table.name} ({', '.join(table.columns)}) {values}"
    assignments = ", ".join(f"{name} = excluded.{name}" for name in table.columns[len(table.key) :])
    return f"{sql} ON CONFLICT DO UPDATE SET {assignments}" if table.key else sql


@functools.cache
def _build_update(table: Table, row_count: int) -> str:
    """Its parameters are the key and the unindexed columns of each row."""
    pairs, width = _pair_columns([*table.key, *table.unindexed]), len(table.key)
    return (
        f"UPDATE OR FAIL {table.name} SET {', '.join(pairs[width:])} "
        f"FROM ({_format_values(row_count, len(pairs))}) WHERE {' AND '.join(pairs[:width])}"
    )


@functools.cache
def _build_delete(table: Table, key_count: int) -> str:
    key = f"({_format_key_match(table)})"
    return f"DELETE FROM {table.name} WHERE {' OR '.join([key] * key_count)}"


def _has_large_record(table: Table, rows: Sequence[Row]) -> bool:
    """UPDATE ... FROM copies its values into a temporary table, which is slow for large ones."""
    if table.data_index is None:
        return False
    records = map(operator.itemgetter(table.data_index), rows)
    return max(map(len, records), default=0) > MAX_SMALL_BYTES


class SQLiteConnection:
    is_shared = False

    def __init__(
        self,
        database: sqlite3.Connection,
        local_job_ids: set[int],
        cache: RecordCache | None = None,
    ) -> None:
        self.cache = cache
        self._cursor, self._local_job_ids = database.cursor(), local_job_ids

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        if self.cache and may_change_cached_rows(sql):
            self.cache.invalidate()
        return self._fetch_rows(sql, parameters)

    def _fetch_rows(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        try:
            return self._cursor.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"SQLite: {error}") from None

    def _execute_grouped(
        self, build_sql: Callable[[Table, int], str], table: Table, rows: Sequence[Row]
    ) -> list[Row]:
        start, results = 0, []
        for count in _ROW_COUNTS:
            while len(rows) - start >= count:
                parameters = [*itertools.chain.from_iterable(rows[start : start + count])]
                results += self._fetch_rows(build_sql(table, count), parameters)
                start += count
        return results

    def select_row(self, table: Table, key: Row) -> Row | None:
        rows = self._fetch_rows(_build_select(table, 1), key)
        return rows[0] if rows else None

    def select_rows(self, table: Table, keys: Sequence[Row]) -> list[Row]:
        return self._execute_grouped(_build_select, table, keys)

    def select_tables(self, keys: Mapping[Table, Sequence[Row]]) -> dict[Table, list[Row]]:
        return {table: self.select_rows(table, keys[table]) for table in keys}

    def insert_rows(self, table: Table, rows: Sequence[Row]) -> None:
        self._execute_grouped(_build_insert, table, rows)

    def update_rows(self, table: Table, rows: Sequence[Row]) -> None:
        database, width = self._cursor.connection, len(table.key) + len(table.unindexed)
        expected_count = database.total_changes + len(rows)
        if not _has_large_record(table, rows):
            self._execute_grouped(_build_update, table, [row[:width] for row in rows])
        if database.total_changes < expected_count:
            self.insert_rows(table, rows)

    def delete_rows(self, table: Table, keys: Sequence[Row]) -> None:
        self._execute_grouped(_build_delete, table, keys)

    def lock(self, names: Collection[str], *, wait: bool = False) -> Collection[str]:
        return ()

    def lock_optimistically(self, name: str) -> None: ...

    def defer_job(self, job: Job, *, is_local: bool) -> None:
        if is_local:
            self._local_job_ids.add(job.id)
        self.execute("INSERT INTO jobs VALUES (?, ?)", job.id, msgspec.msgpack.encode(job.keys))
