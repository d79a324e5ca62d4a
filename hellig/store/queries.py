"""Searches for threads, runs and signals. One on a `UnitOfWork` sees that batch's changes."""

from collections.abc import Sequence
from typing import Any

from msgspec import DecodeError

from hellig.state.runs import OPEN_STATUSES, Run
from hellig.store import tables
from hellig.store.base import Connection, Row
from hellig.store.unit_of_work import UnitOfWork, decode_run

PAGE_SIZE = 100
AUDIT_COLUMNS = tables.AUDIT.columns


def get_key_range(chat: str) -> tuple[str, str]:
    """Return the bounds of a chat's thread keys."""
    return f"{chat}|", f"{chat}}}"


def find_thread_keys(unit: UnitOfWork, chat: str, asked: str = "") -> list[str]:
    """Return a chat's threads, or those with a loose question that `asked` may answer."""
    if not asked:  # A question that this batch opens has not been shown yet.
        unit.threads.flush(is_final=True)
    sql = "SELECT key FROM threads WHERE key >= ? AND key < ?"
    if asked:
        sql += " AND asked <> '' AND asked IN (?, '*') LIMIT 20"
    return [
        key for (key,) in unit.connection.execute(sql, *get_key_range(chat), *filter(None, [asked]))
    ]


def find_open_run_keys(unit: UnitOfWork, *, chat: str = "", starter: str = "") -> list[str]:
    """Return the open runs that began in `chat`, or that `starter` began, oldest first."""
    unit.runs.flush()
    column = "starter" if starter else "chat"
    where = f"{column} = ? AND status IN {OPEN_STATUSES}"
    sql = f"SELECT chat, id FROM runs WHERE {where} ORDER BY started_at, id"
    return [f"{chat}||{id}" for chat, id in unit.connection.execute(sql, starter or chat)]


def find_visitor_keys(unit: UnitOfWork, chat: str) -> list[str]:
    """Return the runs from elsewhere that have opened `chat`."""
    unit.get_rows(tables.RUN_CHATS).flush()
    rows = unit.connection.execute("SELECT run_chat, run_id FROM run_chats WHERE chat = ?", chat)
    return [f"{run_chat}||{id}" for run_chat, id in rows]


def find_run(unit: UnitOfWork, run_id: str) -> Run | None:
    unit.runs.flush()
    rows = unit.connection.execute("SELECT chat FROM runs WHERE id = ?", run_id)
    return unit.get_run(f"{rows[0][0]}||{run_id}") if rows else None


def read_runs(
    connection: Connection, status: str, limit: int, before: tuple[float, str] = (1e12, "")
) -> list[Run]:
    """Return a page of the runs with `status`, newest first, leaving out unreadable ones."""
    sql = (
        "SELECT data FROM runs WHERE status = ? AND started_at <= ? AND (started_at, id) < (?, ?) "
        "ORDER BY started_at DESC, id DESC LIMIT ?"
    )
    runs = []
    for (data,) in connection.execute(sql, status, before[0], *before, limit):
        try:
            runs.append(decode_run(data))
        except DecodeError, UnicodeError:
            continue
    return runs


def read_due_keys(connection: Connection, of_runs: bool, after: Row) -> list[Row]:
    """Return a page of due times, primary keys and keys, in order from `after`."""
    table, key, name = (
        ("runs", "id", "chat || '||' || id") if of_runs else ("threads", "key", "key")
    )
    sql = (
        f"SELECT due, {key}, {name} FROM {table} WHERE due IS NOT NULL AND (due, {key}) > (?, ?) "
        f"ORDER BY due, {key} LIMIT {PAGE_SIZE}"
    )
    return connection.execute(sql, *after)


def read_next_due(connection: Connection, after: float) -> float:
    rows = (
        connection.execute(f"SELECT min(due) FROM {t} WHERE due > ?", after)
        for t in ("threads", "runs")
    )
    return min((due for ((due,),) in rows if due), default=float("inf"))


def read_active_threads(connection: Connection, before: Row) -> list[Row]:
    """Return a page of activity times, keys and generations, the most recently active first."""
    sql = (
        "SELECT active_at, key, generation FROM threads WHERE (active_at, key) < (?, ?) "
        f"ORDER BY active_at DESC, key DESC LIMIT {PAGE_SIZE}"
    )
    return connection.execute(sql, *before)


def read_adapter_states(connection: Connection, prefix: str, limit: int | None) -> list[Row]:
    """Return the names and values of the adapter states whose names begin with `prefix`."""
    sql = "SELECT name, value FROM adapter_state WHERE name >= ? AND name < ? ORDER BY name"
    end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    return connection.execute(sql + (f" LIMIT {limit:d}" if limit else ""), prefix, end)


def find_current_chat(connection: Connection, chat: str) -> str:
    rows = connection.execute("SELECT chat FROM chat_aliases WHERE canonical_chat = ?", chat)
    return str(rows[0][0]) if rows else chat


def add_signal(unit: UnitOfWork, topic: str, value: bytes, limit: int) -> list[str] | None:
    """Store a signal and return the runs that wait for it, or None if `limit` are stored."""
    signal_id, connection = int(unit.get_counter("signals")) + 1, unit.connection
    if signal_id - (connection.execute("SELECT min(id) FROM signals")[0][0] or signal_id) >= limit:
        return None
    unit.put_counter("signals", signal_id)
    unit.last_signal_id = signal_id
    connection.insert_rows(tables.SIGNALS, [(signal_id, value, unit.now, topic)])
    unit.get_rows(tables.SIGNAL_WAITS).flush()
    return [
        key
        for (key,) in connection.execute("SELECT run_key FROM signal_waits WHERE topic = ?", topic)
    ]


def read_next_signal(unit: UnitOfWork, topic: str, after_id: int) -> Row | None:
    """Return the id, the value and the time of the first signal after `after_id`."""
    sql = "SELECT id, value, at FROM signals WHERE topic = ? AND id > ? ORDER BY id LIMIT 1"
    return next(iter(unit.connection.execute(sql, topic, after_id)), None)


def read_last_signal_id(unit: UnitOfWork) -> int:
    """Read once for a transaction's starts, without the lock: each was submitted before that."""
    if unit.last_signal_id is None:
        rows = unit.connection.execute("SELECT max(id) FROM signals")
        unit.last_signal_id = int(rows[0][0] or 0)
    return unit.last_signal_id


def add_token_usage(
    connection: Connection, person: str, day: int, run_id: str, chat: str, count: int
) -> None:
    connection.execute(
        "INSERT INTO token_usage (person, day, run, chat, used) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (person, day, run) DO UPDATE SET used = token_usage.used + excluded.used",
        *(person, day, run_id, chat, count),
    )


def read_daily_tokens(connection: Connection, person: str, day: int) -> int:
    sql = "SELECT sum(used) FROM token_usage WHERE person = ? AND day = ?"
    return int(connection.execute(sql, person, day)[0][0] or 0)


def read_run_tokens(connection: Connection, run_id: str) -> int:
    sql = "SELECT sum(used) FROM token_usage WHERE run = ?"
    return int(connection.execute(sql, run_id)[0][0] or 0)


def read_audit(connection: Connection, chat: str, run_id: str) -> list[dict[str, Any]]:
    """Return the audit trail, oldest first. An empty `chat` or `run_id` matches all."""
    sql = (
        f"SELECT {', '.join(AUDIT_COLUMNS)} FROM audit "
        "WHERE ? IN ('', chat) AND ? IN ('', run) ORDER BY id"
    )
    return [
        dict(zip(AUDIT_COLUMNS, row, strict=True)) for row in connection.execute(sql, chat, run_id)
    ]


def read_gauges(connection: Connection, statuses: Sequence[str], now: float) -> dict[str, float]:
    """Return the count of runs in each status and of `unsent` posts, and `oldest_unsent`'s age."""
    sql = "SELECT count(*) FROM runs WHERE status = ?"
    gauges = {status: connection.execute(sql, status)[0][0] for status in statuses}
    ((count, since),) = connection.execute(
        "SELECT sum(unsent_count), min(unsent_since) FROM threads"
    )
    return gauges | {"unsent": int(count or 0), "oldest_unsent": now - (since or now)}
