"""The log of chats in which an attached bot waits for input. Its rows are kept in `routes`."""

from collections.abc import Iterable, Iterator

from msgspec import DecodeError
from msgspec.msgpack import Decoder

from hellig.state.threads import Thread
from hellig.store.base import Connection, Row
from hellig.store.unit_of_work import UnitOfWork

_PAGE_SIZE = 1000
_decode_thread = Decoder(Thread).decode


def append_keys(unit: UnitOfWork, log_name: str, keys: Iterable[str], lifetime: float) -> None:
    unit.lock(log_name, wait=True)  # So that rows commit in the order of their ids.
    unit.put_counter(log_name, sequence := int(unit.get_counter(log_name)) + 1)
    unit.put_route(log_name, f"{sequence:016d}", " ".join(keys), lifetime)


def read_log(connection: Connection, log_name: str, after_id: str) -> list[Row]:
    """Return the id, the space-separated keys and the expiry of each row after `after_id`."""
    sql = "SELECT id, value, expires_at FROM routes WHERE chat = ? AND id > ? ORDER BY id"
    return connection.execute(sql, log_name, after_id)


def iterate_threads(connection: Connection, prefix: str) -> Iterator[Thread]:
    """Yield the readable threads whose keys begin with `prefix`."""
    sql = f"SELECT key, data FROM threads WHERE key > ? AND key < ? ORDER BY key LIMIT {_PAGE_SIZE}"
    after, end = prefix[:-1], prefix[:-1] + chr(ord(prefix[-1]) + 1)
    while rows := connection.execute(sql, after, end):
        after = rows[-1][0]
        for key, data in rows:
            try:
                if key.startswith(prefix):
                    yield _decode_thread(data)
            except DecodeError, UnicodeError:
                continue
