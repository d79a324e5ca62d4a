"""Opens a SQLite file as a Hellig store, or says what is wrong with it."""

import contextlib
import os
import sqlite3
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

lazy import portalocker

from hellig.errors import ConfigError
from hellig.store.base import StoreError
from hellig.store.schema import FORMAT, read_schema, refuse_newer
from hellig.store.sqlite_connection import SQLiteConnection
lazy from hellig.store.migrations import format1

_APPLICATION_ID = int.from_bytes(b"Hlig")

_lock_files = weakref.WeakSet[BinaryIO]()


def _close_lock_files() -> None:
    """A forked child would otherwise keep the lock after its parent has stopped."""
    for file in _lock_files:
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_lock_files)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def connect(path: str) -> sqlite3.Connection:
    """Return a connection to a store of the current format, creating or migrating it."""
    try:
        if not Path(path).exists():
            os.close(_open_private(path, os.O_CREAT | os.O_WRONLY))
        database = sqlite3.connect(
            path, isolation_level=None, check_same_thread=False, cached_statements=512
        )
    except (OSError, sqlite3.Error) as error:
        raise unusable(path, error) from None
    try:
        _prepare(database, path)
    except BaseException as error:
        database.close()
        if isinstance(error, sqlite3.Error | StoreError):
            raise unusable(path, error) from None
        raise
    return database


def probe_format(location: str) -> int:
    """Return the format of the store there, or 0, without creating, migrating or locking it."""
    path = Path(os.path.expanduser(location)).resolve()
    if not os.path.exists(path):
        return 0
    # Even a reader leaves -wal and -shm files behind, unless it is told that nobody writes.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            return read_format(database, location)
    except sqlite3.Error as error:
        raise unusable(location, error) from None


def unusable(path: str, error: Exception) -> ConfigError:
    return ConfigError(
        f"Cannot use {path} as the store: {getattr(error, 'strerror', None) or error}. "
        "Set HELLIG_STORE to a Hellig store or a new file, in a folder that this user may write."
    )


def read_format(database: sqlite3.Connection, path: str) -> int:
    """Return the store's format, 0 if it is empty. Refuse a foreign or a newer one."""
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if owner != _APPLICATION_ID and (owner or tables):
        raise ConfigError(
            f"{path} is another program's database, and was left untouched. "
            "Set HELLIG_STORE to a Hellig store or a new file."
        )
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    refuse_newer(path, version)
    return version


@contextlib.contextmanager
def lock_for_serving(path: str, conflict: ConfigError | None = None) -> Iterator[None]:
    """Hold the lock file of the store at `path`. If another process has it, raise `conflict`."""
    # Not filelock: its audit hook would slow every id() and log call in the host's process.
    with contextlib.ExitStack() as resources:
        try:
            file = resources.enter_context(open(f"{path}.lock", "ab", opener=_open_private))
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            raise conflict or ConfigError(
                f"Another Hellig is already serving from {path}. Stop it, or set "
                "HELLIG_STORE to another file, or to a postgresql:// URL for several replicas."
            ) from None
        except (OSError, portalocker.LockException) as error:
            raise unusable(path, error) from None
        _lock_files.add(file)
        # Closing is not enough while a new child still has the file. In a child, it is closed.
        resources.callback(lambda: file.closed or portalocker.unlock(file))
        yield


def configure(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA synchronous=FULL")
    database.execute("PRAGMA fullfsync=ON")  # On macOS a plain fsync stops at the drive's cache.
    database.execute("PRAGMA secure_delete=ON")  # So that `hellig forget` leaves no trace.
    database.execute("PRAGMA cache_spill=16384")  # Pages. COMMIT writes them, off the event loop.


def run_script(database: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this stays in the open transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            database.execute(statement)
            statement = ""


def _prepare(database: sqlite3.Connection, path: str) -> None:
    read_format(database, path)
    database.execute("PRAGMA journal_mode=WAL")
    configure(database)
    database.execute("BEGIN IMMEDIATE")  # Also proves that the file is writable.
    version = read_format(database, path)
    if version == 0:
        run_script(database, read_schema("sqlite"))
        database.execute(f"PRAGMA application_id={_APPLICATION_ID}")
    if version < FORMAT:
        database.execute(f"PRAGMA user_version={FORMAT}")
    if version == 1:
        _migrate_format_1(database, path)
    else:
        database.execute("COMMIT")


def _migrate_format_1(database: sqlite3.Connection, path: str) -> None:
    with lock_for_serving(path, format1.create_live_process_error(path)):
        connection = SQLiteConnection(database, set())
        format1.migrate(connection, path, lambda: run_script(database, read_schema("sqlite")))
        database.execute("COMMIT")
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log is as large as the store.
