"""Deletes what has expired, is unused, or must be forgotten."""

from collections.abc import Iterator

from msgspec import DecodeError, msgpack

from hellig.state.values import UnreadableError, find_file_ids
from hellig.store.base import Connection, Row
from hellig.store.queries import PAGE_SIZE, get_key_range
from hellig.store.tables import Table

_SCAN_SIZE = 1000
_CHAT_TABLES = (
    *("sessions", "scope_snapshots", "turns", "routes", "idempotency_keys"),
    *("files", "audit", "token_usage", "set_aside", "run_chats"),
)


def delete_expired(connection: Connection, table: Table, after: Row, now: float) -> Row:
    """Scan one page of keys, since an index for this would slow every message. Return its end."""
    columns, slots = ", ".join(table.key), ", ".join("?" * len(table.key))
    rest = f"FROM {table.name} WHERE ({columns}) > ({slots})"
    sql = f"SELECT {columns} {rest} ORDER BY {columns} LIMIT 1 OFFSET {_SCAN_SIZE}"
    end = next(iter(connection.execute(sql, *after)), ())
    up_to = f" AND ({columns}) <= ({slots})" if end else ""
    connection.execute(f"DELETE {rest}{up_to} AND expires_at < ?", *after, *end, now)
    return end


def _delete_runs(connection: Connection, run_ids: list[Row]) -> None:
    for (run_id,) in run_ids:
        for table, column in (("journal", "run_id"), ("programs", "run_id"), ("runs", "id")):
            connection.execute(f"DELETE FROM {table} WHERE {column} = ?", run_id)


def delete_ended_runs(connection: Connection, status: str, before: float) -> bool:
    """Delete a page of the runs that ended before a time. Return whether there may be more."""
    sql = "SELECT id FROM runs WHERE status = ? AND started_at < ? AND ended_at < ? LIMIT ?"
    _delete_runs(connection, rows := connection.execute(sql, status, before, before, PAGE_SIZE))
    return len(rows) == PAGE_SIZE


def delete_orphans(connection: Connection, now: float) -> None:
    """Delete the links of deleted runs, and the signals that no run can still see."""
    connection.execute(
        "DELETE FROM run_chats WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = run_id)"
    )
    sql = "SELECT min(started_at) FROM runs WHERE status = ?"
    starts = [
        connection.execute(sql, status)[0][0] for status in ("running", "waiting", "suspended")
    ]
    starts.append(connection.execute(f"{sql} AND due IS NOT NULL", "failed")[0][0])  # Retryable.
    # A start may be queued for as long as a question stays open. The last signal keeps the count.
    before = min([now, *filter(None, starts)]) - 30 * 86400
    connection.execute(
        "DELETE FROM signals WHERE at < ? AND id < (SELECT max(id) FROM signals)", before
    )


def delete_unused_snapshots(connection: Connection, chat: str) -> None:
    programs = "FROM programs WHERE chat = ? AND (shared_snapshot <> '' OR own_snapshot <> '')"
    connection.execute(
        "DELETE FROM scope_snapshots WHERE chat = ? "
        "AND id NOT IN (SELECT snapshot_id FROM sessions WHERE chat = ?) "
        f"AND id NOT IN (SELECT shared_snapshot {programs}) "
        f"AND id NOT IN (SELECT own_snapshot {programs})",
        *[chat] * 4,
    )


def delete_history(connection: Connection, chat: str) -> None:
    """Delete a chat's variables, turns and ended runs."""
    sql = "SELECT id FROM runs WHERE chat = ? AND ended_at IS NOT NULL"
    _delete_runs(connection, connection.execute(sql, chat))
    for table in ("turns", "sessions"):
        connection.execute(f"DELETE FROM {table} WHERE chat = ?", chat)
    delete_unused_snapshots(connection, chat)


def _list_chat_rows(chat: str) -> list[tuple[str, Row]]:
    return [
        *((f"{table} WHERE chat = ?", (chat,)) for table in _CHAT_TABLES),
        ("threads WHERE key >= ? AND key < ?", get_key_range(chat)),
        ("queue_items WHERE thread_key >= ? AND thread_key < ?", get_key_range(chat)),
        ("chat_aliases WHERE canonical_chat = ?", (chat,)),
    ]


def is_chat_stored(connection: Connection, chat: str) -> bool:
    rows = _list_chat_rows(chat)
    return any(
        connection.execute(f"SELECT 1 FROM {where} LIMIT 1", *values) for where, values in rows
    )


def delete_chat(connection: Connection, chat: str, visitor_ids: list[str]) -> None:
    """Delete all that is stored about a chat, with the runs from elsewhere that opened it."""
    own_ids = connection.execute("SELECT id FROM runs WHERE chat = ?", chat)
    _delete_runs(connection, [*own_ids, *zip(visitor_ids)])
    for where, values in _list_chat_rows(chat):
        connection.execute(f"DELETE FROM {where}", *values)


def read_unchecked_files(connection: Connection, before: float) -> dict[str, list[str]]:
    """Return the ids of the files that were last checked before a time, by chat."""
    by_chat: dict[str, list[str]] = {}
    sql = "SELECT id, chat FROM files WHERE checked < ? ORDER BY checked LIMIT 1000"
    for id, chat in connection.execute(sql, before):
        by_chat.setdefault(chat, []).append(id)
    return by_chat


def delete_unused_files(connection: Connection, chat: str, copy_ids: list[str], now: float) -> None:
    """Delete those of a chat's files that no variable, run or post refers to."""
    runs = (
        "SELECT id FROM runs WHERE chat = ? AND status IN ('running', 'waiting', 'suspended', "
        "'failed') AND (ended_at IS NULL OR due IS NOT NULL)"
    )
    rows = connection.execute(
        "SELECT data FROM sessions WHERE chat = ? "
        "UNION ALL SELECT data FROM scope_snapshots WHERE chat = ? "
        f"UNION ALL SELECT data FROM runs WHERE id IN ({runs}) "
        f"UNION ALL SELECT data FROM programs WHERE run_id IN ({runs}) "
        f"UNION ALL SELECT data FROM journal WHERE run_id IN ({runs}) "
        "UNION ALL SELECT data FROM threads WHERE key >= ? AND key < ? "
        "UNION ALL SELECT data FROM queue_items WHERE thread_key >= ? AND thread_key < ?",
        *[chat] * 5,
        *get_key_range(chat) * 2,
    )
    try:
        used = {id for (data,) in rows for id in _iterate_file_ids(msgpack.decode(data))}
    except DecodeError, UnreadableError:  # A damaged row may refer to any of them.
        used = {copy_id.partition(" ")[0] for copy_id in copy_ids}
    for copy_id in copy_ids:
        if copy_id.partition(" ")[0] in used:
            connection.execute("UPDATE files SET checked = ? WHERE id = ?", now, copy_id)
        else:
            connection.execute("DELETE FROM files WHERE id = ?", copy_id)


def _iterate_file_ids(data: object) -> Iterator[str]:
    """Yield the files of a record. Its bytes are values, and a post's file is an `Attachment`."""
    if isinstance(data, bytes):
        yield from find_file_ids(data)
    elif isinstance(data, dict | list):
        if isinstance(data, dict) and isinstance(reference := data.get("ref"), str):
            yield reference
        for item in data.values() if isinstance(data, dict) else data:
            yield from _iterate_file_ids(item)
