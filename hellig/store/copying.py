"""Backs a SQLite store up, or moves it to PostgreSQL."""

import asyncio
import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

from hellig.errors import ConfigError
from hellig.store import sqlite_file, store_at
from hellig.store.sqlite import SQLiteStore
lazy from hellig.store.postgres.loading import load_store


async def copy(source: str, target: str) -> dict[str, int]:
    """Copy a snapshot of a store, which may be live, all or nothing. Return each table's size.

    A SQLite target keeps the format of `source`. A PostgreSQL target gets the current one.
    """
    if "://" in source:
        raise ConfigError("Only a SQLite file can be copied. Back PostgreSQL up with pg_dump.")
    file = Path(source).expanduser().resolve()
    if not file.is_file() or not file.stat().st_size:
        raise ConfigError(f"There is no store at {file}. Give the SQLite file to copy from.")
    if isinstance(store := store_at(target), SQLiteStore):
        return await asyncio.to_thread(_back_up, file, Path(store.path))
    return await asyncio.to_thread(_move_to_postgres, file, target)


def _move_to_postgres(source: Path, url: str) -> dict[str, int]:
    """Only a temporary snapshot is migrated, so `source` keeps its format."""
    with tempfile.TemporaryDirectory(prefix="hellig-") as directory:
        _back_up(source, snapshot := Path(directory, "snapshot.db"))
        with contextlib.closing(sqlite_file.connect(str(snapshot))) as migrated:
            counts = _count_rows(migrated)
            load_store(migrated, list(counts), url)
    return counts


def _back_up(source: Path, target: Path) -> dict[str, int]:
    # A log that was left beside the target would be replayed into the copy.
    for taken in (target, Path(f"{target}-wal")):
        if taken.exists() and (taken.is_dir() or taken.stat().st_size):
            raise ConfigError(f"{taken} already exists, and was left untouched. Name a new file.")
    try:
        with (
            contextlib.closing(sqlite3.connect(source)) as live,
            tempfile.TemporaryDirectory(prefix=".hellig-", dir=target.parent) as directory,
        ):
            sqlite_file.read_format(live, str(source))
            (draft := Path(directory, target.name)).touch(0o600)
            with contextlib.closing(sqlite3.connect(draft)) as backup:
                live.backup(backup)
                counts = _count_rows(backup)
            os.replace(draft, target)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"Cannot copy {source} to {target}: {cause}. Give a Hellig store, and a new file in a "
            "folder that this user may write."
        ) from None
    return counts


def _count_rows(database: sqlite3.Connection) -> dict[str, int]:
    tables = database.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    ).fetchall()
    return {t: database.execute(f'SELECT count(*) FROM "{t}"').fetchone()[0] for (t,) in tables}
