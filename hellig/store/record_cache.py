"""Decoded records that outlast their transaction, so that a live conversation is not read again."""

import functools
import itertools
import re
from typing import Any

from hellig.state.records import Record
from hellig.store import tables
from hellig.store.tables import Table

MAX_RECORD_COUNT = 500  # For each table.
MAX_SMALL_BYTES, MAX_LARGE_BYTES = 8_000, 1_000_000
MAX_LARGE_COUNT = 4  # Over all tables.

_TABLES = (tables.THREADS, tables.RUNS, tables.SESSIONS, tables.RATE_LIMITS, tables.CHAT_ALIASES)
_TABLE_NAME = re.compile(rf"\b(?:{'|'.join(table.name for table in _TABLES)})\b")


class Entry(Record):
    """A record, and the row that the database has for it. None stands for a missing one."""

    row: tuple[Any, ...] | None  # Empty if it has not been read.
    record: Any


type Entries = dict[tuple[Any, ...], Entry]
"""By key, least recently used first."""


@functools.lru_cache(256)
def may_change_cached_rows(sql: str) -> bool:
    return not sql.startswith("SELECT") and bool(_TABLE_NAME.search(sql))


class RecordCache:
    """A transaction removes the records that it uses, and adds them again after its last flush."""

    def __init__(self) -> None:
        self.records: dict[Table, Entries] = {table: {} for table in _TABLES}
        self._large: dict[tuple[Table, tuple[Any, ...]], None] = {}
        self._version: int | None = None

    def add_entries(self, table: Table, entries: Entries) -> None:
        self.records[table] |= entries
        if (index := table.data_index) is not None:
            for key, entry in entries.items():
                if entry.row and len(entry.row[index]) > MAX_SMALL_BYTES:
                    self._limit_large(table, key, len(entry.row[index]))

    def _limit_large(self, table: Table, key: tuple[Any, ...], byte_count: int) -> None:
        """Note a record over `MAX_SMALL_BYTES` that was just added, and drop any in excess."""
        self._large.pop((table, key), None)
        if byte_count > MAX_LARGE_BYTES:
            self.records[table].pop(key, None)
            return
        self._large[table, key] = None
        if len(self._large) > MAX_LARGE_COUNT:
            table, key = next(iter(self._large))
            del self._large[table, key]
            self.records[table].pop(key, None)

    def validate(self, version: int) -> None:
        """Begin a transaction. `version` changes whenever another connection commits."""
        if version != self._version:
            self.invalidate()
            self._version = version
        for records in self.records.values():
            if (excess := len(records) - MAX_RECORD_COUNT) > 0:
                for key in list(itertools.islice(records, excess)):
                    del records[key]

    def invalidate(self) -> None:
        """Drop every record, and those that the current transaction adds."""
        self._version = None
        for records in self.records.values():
            records.clear()
