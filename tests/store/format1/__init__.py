"""Stores of format 1, written by commit 51ca845, and the app that wrote them.

Never edit a store here. `generate.py` explains how they were made.
"""

import shutil
from pathlib import Path

DIRECTORY = Path(__file__).parent
WRITTEN_AT = 1_798_000_000


def install_sqlite(directory, name="demo"):
    """Copy a SQLite fixture into `directory` and return its path."""
    return str(shutil.copy(DIRECTORY / f"{name}.sqlite", directory / "format1.db"))


def install_postgres(url):
    """Restore the PostgreSQL fixture into the empty database at `url`."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute((DIRECTORY / "demo.sql").read_text("utf-8"))
