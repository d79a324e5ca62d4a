"""Converts a store from format 1 to format 2, inside the caller's transaction.

The old tables are renamed, read in pages of bounded size, and dropped. Value pickles, thread
keys, run ids and whatever platforms hold stay as they are.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from hellig.chat import Address
from hellig.errors import ConfigError
from hellig.state.records import create_job_id, create_run_id, encode_record
from hellig.state.runs import Checkpoint, Run, Turn
from hellig.state.scopes import RunInput, Scope, Variables
from hellig.state.threads import get_chat_id
from hellig.state.values import UnreadableError
from hellig.store import tables
from hellig.store.base import Connection, Job, Row
from hellig.store.migrations import format1_records as old
from hellig.store.migrations.format1_threads import (
    convert_thread,
    find_sent_questions,
    parse_flow_name,
)
from hellig.store.tables import Table
from hellig.store.unit_of_work import encode_input, encode_run, encode_scope, encode_thread

log = logging.getLogger("hellig")

PAGE_ROWS = 2_000
PAGE_BYTES = 8_000_000
PROGRESS_SECONDS = 5
_ROUTE_SECONDS = 35 * 86400
_ENDED_RUN_SECONDS = 30 * 86400

_OLD_TABLES = (
    *("threads", "programs", "sessions", "shelves", "turns", "marks", "moves"),
    *("files", "audit", "tokens", "paces", "counters", "set_aside"),
)
_OLD_INDEXES = (
    *("threads_due", "threads_active", "threads_asked"),
    *("shelves_chat", "turns_chat", "turns_thread"),
)
_IS_START = "substr(id, 1, 6) = 'start:'"
_IS_STRANGER = "(id = 'stranger' AND thread = '')"
# Each is the new table and its columns, and the query that fills it.
_COPIES = {
    "files (id, chat, checked, data)": "id, chat, checked, data FROM format1_files",
    "audit (at, chat, run, event, person, name, detail)": (
        "at, chat, run, event, person, name, detail FROM format1_audit ORDER BY id"
    ),
    "set_aside (at, chat, origin, data)": (
        "at, chat, origin, data FROM format1_set_aside ORDER BY id"
    ),
    "token_usage (person, day, run, chat, used)": (
        "person, day, run, chat, used FROM format1_tokens"
    ),
    "rate_limits (name, expires_at)": "name, until FROM format1_paces",
    "counters (name, value)": "name, value FROM format1_counters",
    "chat_aliases (chat, canonical_chat, keeps_ids)": "chat, home, 0 FROM format1_moves",
    "idempotency_keys (chat, id, value, expires_at)": (
        f"chat, id, 'used', until FROM format1_marks WHERE {_IS_START} OR {_IS_STRANGER}"
    ),
    "routes (chat, id, value, expires_at)": (
        "chat, id, thread, until FROM format1_marks "
        f"WHERE NOT ({_IS_START} OR {_IS_STRANGER} OR substr(id, 1, 8) = 'tool-in:')"
    ),
}


def create_live_process_error(location: str) -> ConfigError:
    return ConfigError(
        f"The store {location} has format 1, and an earlier Hellig is still serving from it. "
        "It was left untouched. Stop every replica, then start this version to upgrade the store."
    )


def migrate(connection: Connection, location: str, create_schema: Callable[[], object]) -> None:
    """Convert every table. The caller has excluded format-1 processes, and commits afterwards."""
    log.warning("Upgrading the store %s from format 1 to format 2.", location)
    for index in _OLD_INDEXES:
        connection.execute(f"DROP INDEX {index}")
    for table in _OLD_TABLES:
        connection.execute(f"ALTER TABLE {table} RENAME TO format1_{table}")
    create_schema()
    for target, query in _COPIES.items():
        log.info("Upgrading the store: copying %s.", target.partition(" ")[0])
        connection.execute(f"INSERT INTO {target} SELECT {query}")
    converter = _Converter(connection)
    converter.convert_scopes()
    converter.convert_threads()
    converter.convert_turns()
    for table in _OLD_TABLES:
        connection.execute(f"DROP TABLE format1_{table}")
    log.info("Upgrading the store: committing.")


def _add_stamps(blobs: old.Blobs) -> Variables:
    return {name: (0, blob) for name, blob in blobs.items()}


class _Converter:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._now = connection, time.time()
        self._new_rows: defaultdict[Table, list[Row]] = defaultdict(list)

    def _read_pages(self, table: str, key: str, columns: str, size: str) -> Iterator[list[Row]]:
        """Yield pages of `key` and `columns`. After each, write the rows that it has added."""
        execute, source = self._connection.execute, f"format1_{table}"
        [(total_count, first_key)] = execute(f"SELECT count(*), min({key}) FROM {source}")
        row_count, logged_at, operator = 0, time.monotonic(), ">="
        while row_count < total_count:
            where = f"FROM {source} WHERE {key} {operator} ?"
            sizes = execute(
                f"SELECT {key}, {size} {where} ORDER BY {key} LIMIT {PAGE_ROWS}", first_key
            )
            byte_count, last_key = 0, None
            for row_key, row_size in sizes:
                byte_count, last_key = byte_count + row_size, row_key
                if byte_count >= PAGE_BYTES:
                    break
            sql = f"SELECT {key}, {columns} {where} AND {key} <= ? ORDER BY {key}"
            yield (page := execute(sql, first_key, last_key))
            for target, rows in self._new_rows.items():
                self._connection.insert_rows(target, rows)
            self._new_rows.clear()
            row_count, first_key, operator = row_count + len(page), last_key, ">"
            if row_count == total_count or time.monotonic() - logged_at >= PROGRESS_SECONDS:
                logged_at = time.monotonic()
                log.info("Upgrading the store: %d of %d %s.", row_count, total_count, table)

    def _add_row(self, table: Table, *values: Any) -> None:
        self._new_rows[table].append(values)

    def _set_aside(self, chat: str, origin: str, blob: Any, error: Exception) -> None:
        log.error("Set aside an unreadable row of %s (%s): %s", chat, origin, error)
        self._add_row(tables.SET_ASIDE, self._now, chat, origin, blob)

    def _load(self, blob: bytes, shape: Any, chat: str, origin: str) -> Any:
        """Load a record, or move it to `set_aside` and return None."""
        try:
            return old.load_record(blob, shape)
        except UnreadableError as error:
            self._set_aside(chat, origin, blob, error)
            return None

    def _find_used_run_ids(self, run_ids: list[str]) -> set[str]:
        """Format 1 did not require its short run ids to be unique."""
        return {row[0] for row in self._connection.select_rows(tables.RUNS, list(zip(run_ids)))}

    def convert_scopes(self) -> None:
        """Variables had no owner, so they become the whole chat's."""
        for page in self._read_pages("shelves", "id", "chat, data", "length(data)"):
            for id, chat, blob in page:
                if (blobs := self._load(blob, old.Blobs, chat, f"shelves {id}")) is not None:
                    self._add_row(
                        tables.SCOPE_SNAPSHOTS, chat, id, encode_record(_add_stamps(blobs))
                    )
        for page in self._read_pages("sessions", "chat", "shelf, scope", "length(scope)"):
            for chat, shelf, blob in page:
                if (blobs := self._load(blob, old.Blobs, chat, f"sessions {chat}")) is not None:
                    scope = Scope(shelf, _add_stamps(blobs))
                    self._add_row(tables.SESSIONS, chat, "", *encode_scope(scope))

    def convert_threads(self) -> None:
        # Subqueries, since PostgreSQL might plan a join that scans every program for each page.
        select = "(SELECT {} FROM format1_programs WHERE thread = key)".format
        columns = f"state, due, {select('shelf')}, {select('data')}"
        size = f"length(state) + coalesce({select('length(data)')}, 0)"
        for page in self._read_pages("threads", "key", columns, size):
            threads = [
                self._load(state, old.Thread, get_chat_id(key), f"threads {key}")
                for key, state, *_ in page
            ]
            used_ids = self._find_used_run_ids([t.run.id for t in threads if t and t.run])
            for thread, (key, state, due, shelf, program) in zip(threads, page, strict=True):
                if thread is None:
                    continue
                if thread.run:
                    _make_run_id_unique(thread, thread.run, used_ids)
                try:
                    self._add_thread(key, thread, due)
                except (UnreadableError, OverflowError) as error:
                    self._set_aside(get_chat_id(key), f"threads {key}", state, error)
                else:
                    if thread.run and program is not None:
                        self._add_program(key, thread.run.id, shelf, program)

    def _add_thread(self, key: str, source: old.Thread, due: float | None) -> None:
        chat, job_id = get_chat_id(key), create_job_id()
        converted = convert_thread(key, source, due, job_id)
        thread_row = encode_thread(converted.thread)
        if run := converted.run:
            journal = encode_record(converted.journal)
            self._add_row(tables.RUNS, run.id, *encode_run(run))
            if converted.journal:
                self._add_row(tables.JOURNAL, run.id, 0, journal)
            if source.run and source.run.job:
                self._defer_recovery(run, source.run.job, job_id)
        self._add_row(tables.THREADS, key, *thread_row)
        for post_key, (sent, needed_until) in find_sent_questions(source).items():
            value = msgspec.json.encode(sent).decode()
            expires_at = max(needed_until, self._now) + _ROUTE_SECONDS
            self._add_row(tables.ROUTES, chat, f"post:{post_key}", value, expires_at)

    def _defer_recovery(self, run: Run, job: old.Job, job_id: int) -> None:
        """A job that no replica owns is recovered as a crash."""
        self._connection.defer_job(Job(job_id, [run.key]), is_local=False)
        sql = "SELECT thread, until FROM format1_marks WHERE chat = ? AND id = ?"
        for tool, expires_at in self._connection.execute(sql, run.chat, f"tool-in:{job.token}"):
            for step_id in run.steps:
                id = f"tool-in:{run.id}:{step_id}:{job_id}"
                self._add_row(tables.IDEMPOTENCY_KEYS, run.chat, id, tool, expires_at)

    def _add_program(self, key: str, run_id: str, shelf: str, blob: bytes) -> None:
        chat = get_chat_id(key)
        if stored := self._load(blob, tuple[bytes, old.Blobs], chat, f"programs {key}"):
            run_input = RunInput(chat, stored[0], Scope(shelf, _add_stamps(stored[1])), Scope())
            self._add_row(tables.PROGRAMS, run_id, *encode_input(run_input))

    def convert_turns(self) -> None:
        """Recent and failed turns also become runs, which have no journal and so no retry."""
        [(latest_at,)] = self._connection.execute("SELECT max(at) FROM format1_turns")
        columns = "chat, thread, run, status, starter, at, said, data"
        for page in self._read_pages("turns", "id", columns, "length(said) + length(data)"):
            used_ids = self._find_used_run_ids([row[3] for row in page])
            for id, chat, thread_key, run_id, status, starter, at, said, data in page:
                transcript = self._load(said, list[old.Said], chat, f"turns {id}")
                turn = self._load(data, old.Turn, chat, f"turns {id}")
                if transcript is None or turn is None:
                    continue
                record = Turn(turn.source, turn.program, turn.path, turn.changes)
                encoded = encode_record(transcript), encode_record(record)
                self._add_row(tables.TURNS, chat, thread_key, run_id, status, starter, at, *encoded)
                is_recent = latest_at - at < _ENDED_RUN_SECONDS
                if (is_recent or status == "failed") and run_id not in used_ids:
                    used_ids.add(run_id)
                    run = Run(
                        run_id,
                        chat,
                        thread_key,
                        Address(chat.partition(":")[2]),
                        turn.source,
                        at,
                        status=status,
                        flow=parse_flow_name(turn.source),
                        checkpoint=Checkpoint(turn.path),
                        starter=starter,
                        is_runnable=False,
                        ended_at=at,
                    )
                    self._add_row(tables.RUNS, run_id, *encode_run(run))


def _make_run_id_unique(thread: old.Thread, run: old.Run, used_ids: set[str]) -> None:
    if run.id in used_ids:
        old_id, run.id = run.id, create_run_id()
        for post in thread.outbox:
            post.run = run.id if post.run == old_id else post.run
    used_ids.add(run.id)
