"""The contents of files. Each chat has its own copy, which outlasts forgetting in any other."""

from hellig.store.base import Connection
from hellig.values import File

_INSERT = (
    "INSERT INTO files (id, chat, checked, data) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO NOTHING"
)
_COPY = (
    "INSERT INTO files (id, chat, checked, data) SELECT ?, ?, ?, data FROM files "
    "WHERE id >= ? AND id < ? "
    "AND NOT EXISTS (SELECT 1 FROM files WHERE id >= ? AND id < ? AND chat = ?) LIMIT 1"
)


def _get_id_range(file_id: str) -> tuple[str, str]:
    """Return the bounds of a file's copies, whose ids are its own and then a space and a chat."""
    return file_id, f"{file_id}!"


def store_file(connection: Connection, chat: str, file: File, now: float) -> None:
    row, copies = (f"{file.id} {chat}", chat, now), _get_id_range(file.id)
    if file.from_store:
        connection.execute(_COPY, *row, *copies, *copies, chat)
    else:
        connection.execute(_INSERT, *row, bytes(file.read()))


def read_file(connection: Connection, file_id: str) -> bytes | None:
    sql = "SELECT data FROM files WHERE id >= ? AND id < ? LIMIT 1"
    rows = connection.execute(sql, *_get_id_range(file_id))
    return bytes(rows[0][0]) if rows else None
