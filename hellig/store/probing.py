"""Looks at a store without creating, migrating or locking it."""

import asyncio
import os
from pathlib import Path

from hellig.store import sqlite_file, store_at
lazy from hellig.store.postgres import schema
lazy from hellig.store.postgres.server import Server


async def store_exists(location: str) -> bool:
    return await read_format(location) > 0


async def read_format(location: str) -> int:
    """Return 0 if there is no store. Raise `ConfigError` if `location` holds something else."""
    if "://" in location:
        store_at(location)  # It explains another scheme, or a missing extra.
        return await asyncio.to_thread(schema.read_format, Server(location))
    return sqlite_file.probe_format(location)


def require_writable(location: str) -> None:
    if "://" in location:
        return
    path = Path(os.path.expanduser(location)).resolve()
    if not os.path.isdir(path.parent):
        raise sqlite_file.unusable(location, OSError("its folder does not exist"))
    if not all(os.access(entry, os.W_OK) for entry in (path.parent, path) if os.path.exists(entry)):
        raise sqlite_file.unusable(location, OSError("this user may not write there"))
