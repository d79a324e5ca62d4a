"""Queries on a chat's history."""

import functools
from collections.abc import Callable
from typing import TypedDict

from msgspec import DecodeError
from msgspec.msgpack import Decoder

from hellig.state.runs import Turn
from hellig.store.base import Row
from hellig.store.unit_of_work import UnitOfWork, log


class _Said(TypedDict):
    role: str
    content: str


_decode_transcript: Callable[[bytes], list[dict[str, str]]] = Decoder(list[_Said]).decode  # type: ignore[assignment]
_decode_turn = Decoder(Turn).decode


def _decode_rows[T](
    unit: UnitOfWork, chat: str, rows: list[Row], decode: Callable[[bytes], T]
) -> list[T]:
    """Decode rows of an id and a record, oldest first. One that does not decode is set aside."""
    records = []
    for id, data in sorted(rows):
        try:
            records.append(decode(data))
        except (DecodeError, UnicodeError) as error:
            log.error("Set aside an unreadable row of %s (turns %s): %s", chat, id, error)
            unit.unreadable_count += 1
            unit.set_aside(chat, f"turns {id}", data)
            unit.connection.execute("DELETE FROM turns WHERE id = ?", id)
    return records


@functools.cache
def _build_select(column: str, where: str, count: int) -> str:
    return f"SELECT id, {column} FROM turns WHERE {where} ORDER BY id DESC LIMIT {count}"


def _select_latest(
    unit: UnitOfWork, column: str, chat: str, thread_key: str, starter: str, count: int
) -> list[Row]:
    unit.flush_turns(chat)
    rows = unit.connection.execute(_build_select(column, "thread_key = ?", count), thread_key)
    if not starter:
        return rows
    sql = _build_select(column, "chat = ? AND starter = ?", count)
    return sorted(dict(rows + unit.connection.execute(sql, chat, starter)).items())[-count:]


def read_transcripts(
    unit: UnitOfWork, chat: str, thread_key: str, starter: str, count: int
) -> list[list[dict[str, str]]]:
    """Return the latest turns of a thread and of a starter, oldest first."""
    rows = _select_latest(unit, "transcript", chat, thread_key, starter, count)
    return _decode_rows(unit, chat, rows, _decode_transcript)


def read_last_turn(unit: UnitOfWork, chat: str, thread_key: str, starter: str) -> Turn | None:
    """Return the last turn of a thread or, if it has none, of a starter."""
    rows = _select_latest(unit, "data", chat, thread_key, "", 1)
    rows = rows or _select_latest(unit, "data", chat, thread_key, starter, 1)
    return next(iter(_decode_rows(unit, chat, rows, _decode_turn)), None)


def read_run_turn(unit: UnitOfWork, chat: str, thread_key: str, run_id: str) -> Turn | None:
    sql = "SELECT id, data FROM turns WHERE thread_key = ? AND run_id = ? ORDER BY id DESC LIMIT 1"
    rows = unit.connection.execute(sql, thread_key, run_id)
    return next(iter(_decode_rows(unit, chat, rows, _decode_turn)), None)


def read_finished_turns(unit: UnitOfWork, chat: str, count: int) -> list[Turn]:
    unit.flush_turns(chat)
    sql = (
        "SELECT id, data FROM turns WHERE id IN (SELECT id FROM turns WHERE chat = ? "
        f"AND status = 'done' ORDER BY id DESC LIMIT {count})"
    )
    return _decode_rows(unit, chat, unit.connection.execute(sql, chat), _decode_turn)


def read_owners(unit: UnitOfWork, chat: str) -> list[str]:
    unit.sessions.flush()
    return [
        row[0] for row in unit.connection.execute("SELECT owner FROM sessions WHERE chat = ?", chat)
    ]
