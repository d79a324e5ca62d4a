"""The records of one transaction, and the locks of their chats."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec import DecodeError
from msgspec.msgpack import Decoder

from hellig.secrets import redact
from hellig.state.records import clean_text, encode_record
from hellig.state.runs import JournalEntry, Run
from hellig.state.scopes import RunInput, Scope, Variables
from hellig.state.threads import InboxItem, OutboxItem, Thread, get_chat_id
from hellig.store import tables
from hellig.store.base import Connection, LockUnavailableError, Row
from hellig.store.files import store_file
from hellig.store.repository import Repository, prefetch_rows
from hellig.store.tables import Table
from hellig.values import File

log = logging.getLogger("hellig")

decode_run = Decoder(Run).decode
decode_entries = Decoder(list[JournalEntry]).decode
_decode_thread = Decoder(Thread).decode
_decode_input = Decoder(RunInput).decode
_decode_scope = Decoder(Scope).decode
_decode_variables = Decoder(Variables).decode
_decode_post = Decoder(OutboxItem).decode
_decode_message = Decoder(InboxItem).decode


def _encode_item(record: object) -> Row:
    return (encode_record(record),)


def encode_thread(thread: Thread) -> Row:
    asked = ""
    if thread.loose and thread.waits:
        answerers = {wait.sole_answerer for wait in thread.waits}
        asked = (answerers.pop() if len(answerers) == 1 else "") or "*"
    unsent_count = len(thread.outbox) + thread.overflow[1] - thread.overflow[0]
    unsent_since = thread.outbox[0].at if thread.outbox else None
    data = encode_record(thread)
    return data, thread.generation, unsent_count, unsent_since, thread.due, thread.active_at, asked


def encode_run(run: Run) -> Row:
    data = encode_record(run)
    return data, run.due, run.status, run.chat, run.flow, run.starter, run.started_at, run.ended_at


def encode_input(input: RunInput) -> Row:
    return (
        encode_record(input),
        input.chat,
        input.shared_scope.snapshot_id,
        input.own_scope.snapshot_id,
    )


def encode_scope(scope: Scope) -> Row:
    return encode_record(scope), scope.snapshot_id


class UnitOfWork:
    """Use a chat's records only after `lock`; `get_thread` and `get_run` call it themselves."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.connection, self.now = connection, now
        self.exports_records = False
        """Set it if a caller gets records, since later transactions change the cached ones."""
        self.unreadable_count, self._is_shared = 0, connection.is_shared
        self.last_signal_id: int | None = None  # None until it is read.
        self._locks: set[str] = set()
        self._repositories: list[Repository[Any]] = []
        self._appended: dict[Table, list[Row]] = {}
        self._turn_chats: set[str] = set()  # Those with an appended turn.
        self._new_entries: dict[str, tuple[int, list[JournalEntry]]] = {}
        self.after_flush: dict[tuple[Callable[[Connection, str], None], str], None] = {}
        """Functions to call, each with its chat, once the records are written."""
        self.threads = self._open(tables.THREADS, encode_thread, lambda row: _decode_thread(row[0]))
        self.runs = self._open(tables.RUNS, encode_run, lambda row: decode_run(row[0]))
        self.routes = self._open_rows(tables.ROUTES)

    def _open[R](
        self, table: Table, encode: Callable[[R], Row], decode: Callable[[Row], R]
    ) -> Repository[R]:
        repository = Repository(self.connection, table, encode, decode, self._set_row_aside)
        self._repositories.append(repository)
        return repository

    def _open_rows(self, table: Table) -> Repository[Row]:
        return self._open(table, tuple, tuple)

    @cached_property
    def inputs(self) -> Repository[RunInput]:
        return self._open(tables.PROGRAMS, encode_input, lambda row: _decode_input(row[0]))

    @cached_property
    def sessions(self) -> Repository[Scope]:
        return self._open(tables.SESSIONS, encode_scope, lambda row: _decode_scope(row[0]))

    @cached_property
    def snapshots(self) -> Repository[Variables]:
        table = tables.SCOPE_SNAPSHOTS
        return self._open(table, _encode_item, lambda row: _decode_variables(row[0]))

    @cached_property
    def overflow(self) -> Repository[OutboxItem]:
        return self._open(tables.QUEUE_ITEMS, _encode_item, lambda row: _decode_post(row[0]))

    @cached_property
    def unread(self) -> Repository[InboxItem]:
        return self._open(tables.QUEUE_ITEMS, _encode_item, lambda row: _decode_message(row[0]))

    @cached_property
    def has_holds(self) -> bool:
        """Whether any Retry-After may be stored. On PostgreSQL, those rows are prefetched."""
        sql = "SELECT 1 FROM rate_limits WHERE name > 'hold ' AND name < 'hold!' LIMIT 1"
        return self._is_shared or bool(self.connection.execute(sql))

    @cached_property
    def _row_repositories(self) -> dict[Table, Repository[Row]]:
        return {}

    def get_rows(self, table: Table) -> Repository[Row]:
        """Return the repository of a table whose records are just its columns after the key."""
        if table not in self._row_repositories:
            self._row_repositories[table] = self._open_rows(table)
        return self._row_repositories[table]

    def try_locks(self, names: Iterable[str], *, wait: bool = False) -> Collection[str]:
        """Take locks, and return the names that another replica holds."""
        if not self.connection.is_shared or not (needed := set(names) - self._locks):
            return ()
        unavailable = self.connection.lock(needed, wait=wait)
        self._locks |= needed.difference(unavailable)
        return unavailable

    def lock(self, name: str, *, wait: bool = False) -> None:
        if self._is_shared and name not in self._locks and self.try_locks((name,), wait=wait):
            raise LockUnavailableError(name)

    def lock_optimistically(self, name: str) -> None:
        self.connection.lock_optimistically(name)
        self._locks.add(name)

    def is_locked(self, key: str) -> bool:
        """Return whether this transaction has taken the lock of a chat, a thread or a run."""
        return get_chat_id(key) in self._locks

    def prefetch(self, keys: Mapping[Repository[Any], Iterable[Row]]) -> None:
        prefetch_rows(self.connection, keys)

    def get_thread(self, key: str) -> Thread | None:
        if self._is_shared:
            self.lock(get_chat_id(key))
        return self.threads.get(key)

    def get_run(self, key: str) -> Run | None:
        chat, _, run_id = key.partition("||")
        if self._is_shared:
            self.lock(chat)
        return self.runs.get(run_id)

    def get_route(self, chat: str, id: str) -> str:
        row = self.routes.get(chat, id)
        return row[0] if row and row[1] > self.now else ""

    def put_route(self, chat: str, id: str, value: str, lifetime: float) -> None:
        self.routes.put((chat, id), (value, self.now + lifetime))

    def get_key(self, chat: str, id: str) -> str:
        """Return the value of an idempotency key, or "" if it is unused."""
        row = self.get_rows(tables.IDEMPOTENCY_KEYS).get(chat, id)
        return row[0] if row and row[1] > self.now else ""

    def put_key(self, chat: str, id: str, lifetime: float, value: str = "used") -> None:
        self.get_rows(tables.IDEMPOTENCY_KEYS).put((chat, id), (value, self.now + lifetime))

    def get_counter(self, name: str) -> float:
        row = self.get_rows(tables.COUNTERS).get(name)
        return float(row[0]) if row else 0

    def put_counter(self, name: str, value: float) -> None:
        self.get_rows(tables.COUNTERS).put((name,), (float(value),))

    def get_alias(self, chat: str) -> tuple[str, bool]:
        """Return a chat's canonical id, and whether its message ids are those of that chat."""
        row = self.get_rows(tables.CHAT_ALIASES).get(chat)
        return (row[0], bool(row[1])) if row else (chat, True)

    def append_entries(self, run: Run, entries: list[JournalEntry]) -> None:
        if entries:
            self._new_entries.setdefault(run.id, (run.journal_length, []))[1].extend(entries)
            run.journal_length += len(entries)

    def read_journal(self, run: Run, start: int = 0) -> list[JournalEntry]:
        """Return the run's entries from the sequence number `start` on."""
        first, entries = self._new_entries.get(run.id) or (run.journal_length, [])
        if start >= first:
            return entries[start - first :]
        sql = (
            "SELECT data FROM journal WHERE run_id = ? AND sequence >= "
            "(SELECT max(sequence) FROM journal WHERE run_id = ? AND sequence <= ?) "
            "ORDER BY sequence"
        )
        rows = self.connection.execute(sql, run.id, run.id, start)
        stored = [entry for (data,) in rows for entry in decode_entries(data)]
        if len(stored) < first - start:
            raise DecodeError(f"the journal of run {run.id} lacks entries")
        return stored[start - first :] + entries

    def replace_journal(self, run: Run, entries: list[JournalEntry]) -> None:
        self.connection.execute("DELETE FROM journal WHERE run_id = ?", run.id)
        self._new_entries.pop(run.id, None)
        run.journal_length = 0
        self.append_entries(run, entries)

    def append_row(self, table: Table, *values: Any) -> None:
        self._appended.setdefault(table, []).append(values)

    def add_audit(self, chat: str, run_id: str, *texts: str) -> None:
        """`texts` are the event, the person, a name and a detail."""
        cleaned = [text and clean_text(redact(text)).replace("\0", r"\0") for text in texts]
        self.append_row(tables.AUDIT, self.now, chat, run_id, *cleaned)

    def set_aside(self, chat: str, origin: str, data: bytes) -> None:
        self.append_row(tables.SET_ASIDE, self.now, chat, origin, data)

    def _set_row_aside(self, table: Table, row: Row, error: Exception) -> None:
        columns = dict(zip(table.columns, row, strict=True))
        chat = columns.get("chat") or get_chat_id(row[0])
        log.error("Set aside an unreadable row of %s (%s %s): %s", chat, table.name, row[0], error)
        self.unreadable_count += 1
        self.set_aside(chat, f"{table.name} {row[0]}", columns["data"])

    def write_files(self, files: Iterable[tuple[str, File]]) -> None:
        for chat, file in files:
            store_file(self.connection, chat, file, self.now)

    def append_turn(self, chat: str, *values: Any) -> None:
        self._turn_chats.add(chat)
        self.append_row(tables.TURNS, chat, *values)

    def flush_turns(self, chat: str) -> None:
        """Write the appended turns, if one of them is `chat`'s."""
        if chat in self._turn_chats:
            self._turn_chats.clear()
            self.connection.insert_rows(tables.TURNS, self._appended.pop(tables.TURNS, ()))

    def flush(self) -> None:
        for repository in self._repositories:
            repository.flush(is_final=True)
        for run_id, (sequence, entries) in self._new_entries.items():
            self.append_row(tables.JOURNAL, run_id, sequence, encode_record(entries))
        self._new_entries.clear()
        for table, rows in self._appended.items():
            self.connection.insert_rows(table, rows)
        self._appended.clear()
        while self.after_flush:
            (function, chat), _ = self.after_flush.popitem()
            function(self.connection, chat)

    def cache_records(self) -> None:
        for repository in () if self.exports_records else self._repositories:
            repository.cache_records()

    def close(self) -> None:
        """Break the reference cycles, which would otherwise wait for the garbage collector."""
        vars(self).clear()
