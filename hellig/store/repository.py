"""An identity map over one table, for one transaction."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from hellig.store.base import Connection, Row
from hellig.store.record_cache import Entry
from hellig.store.tables import Table


class Repository[R]:
    """Records are changed in place, and `flush` writes those whose rows then differ.

    `encode` returns a record's columns after the key, and `decode` takes them.
    """

    def __init__(
        self,
        connection: Connection,
        table: Table,
        encode: Callable[[R], Row],
        decode: Callable[[Row], R],
        on_unreadable: Callable[[Table, Row, Exception], None],
    ) -> None:
        self._connection, self._table, self._key_width = connection, table, len(table.key)
        self._encode, self._decode, self._on_unreadable = encode, decode, on_unreadable
        self._cached = connection.cache.records.get(table) if connection.cache else None
        self._read_rows: dict[Row, Row | None] = {}
        self._touched: dict[Row, Entry] = {}  # Asked for since the last flush.
        self._flushed: dict[Row, Entry] = {}  # The others.
        self.uncached_keys: set[Row] = set()  # Of records that are unlikely to be read again.

    def get(self, *key: str | int) -> R | None:
        record: R | None = (self._touched.get(key) or self._touch(key, True)).record
        return record

    def put(self, key: Row, record: R | None) -> None:
        """Store `record`, or delete the row if it is None."""
        (self._touched.get(key) or self._touch(key, False)).record = record

    def add(self, key: Row, record: R) -> None:
        """Store a record that is known to be new, so that deleting it again costs nothing."""
        self._read_rows.setdefault(key, None)
        self.put(key, record)

    def _touch(self, key: Row, must_read: bool) -> Entry:
        entries = self._flushed if key in self._flushed else self._cached
        if not (entries and (entry := entries.pop(key, None))):
            if must_read and key not in self._read_rows:
                self._read_rows[key] = self._connection.select_row(self._table, key)
            entry = Entry(self._read_rows.get(key, ()), None)
            if must_read and entry.row:
                entry.record = self._decode_row(entry.row)
        self._touched[key] = entry
        return entry

    def _decode_row(self, row: Row) -> R | None:
        try:
            return self._decode(row[self._key_width :])
        except (msgspec.DecodeError, UnicodeError) as error:
            self._on_unreadable(self._table, row, error)
            return None

    def forget(self) -> None:
        """Drop the flushed records, after a statement has changed their rows."""
        self._read_rows, self._touched, self._flushed = {}, {}, {}

    def cache_records(self) -> None:
        """After the final flush: keep the records that later transactions may need."""
        cache = self._connection.cache
        if cache and self._cached is not None:
            for key in self.uncached_keys:
                self._flushed.pop(key, None)
            cache.add_entries(self._table, self._flushed)

    def flush(self, *, is_final: bool = False) -> None:
        """Before the final flush, this skips records that were not asked for since the last."""
        table, encode, touched = self._table, self._encode, self._touched
        self._flushed |= touched
        self._touched = {}
        indexed = slice(self._key_width + len(table.unindexed), None)
        inserts, updates, deletes = list[Row](), list[Row](), list[Row]()
        for key, entry in (self._flushed if is_final else touched).items():
            stored = entry.row
            if entry.record is None:
                if stored is not None:
                    deletes.append(key)
                    entry.row = None
            elif (row := key + encode(entry.record)) != stored:
                entry.row = row
                (updates if stored and row[indexed] == stored[indexed] else inserts).append(row)
        if deletes:
            self._connection.delete_rows(table, deletes)
        if inserts:
            self._connection.insert_rows(table, inserts)
        if updates:
            self._connection.update_rows(table, updates)


def prefetch_rows(connection: Connection, keys: Mapping[Repository[Any], Iterable[Row]]) -> None:
    """Read the rows that each repository lacks, in one round trip. The caller holds their locks."""
    missing = {
        repository._table: [key for key in dict.fromkeys(own) if key not in repository._read_rows]
        for repository, own in keys.items()
    }
    found = connection.select_tables(missing)
    for repository in keys:
        table, rows = repository._table, repository._read_rows
        rows |= dict.fromkeys(missing[table])
        rows |= {row[: repository._key_width]: row for row in found[table]}
