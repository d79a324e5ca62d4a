"""The migration from format 1 is all or nothing, and loses no row."""

import contextlib
import logging
import pickle
import sqlite3
import subprocess
import sys
import threading

import filelock
import psycopg
import pytest

from hellig.errors import ConfigError
from hellig.store import store_at
from hellig.store.copying import copy
from hellig.store.migrations import format1
from tests.store.format1 import install_postgres, install_sqlite

# Each child migrates and kills itself at one more log record than the child before it.
KILL_AT_EACH_STEP = """
import asyncio, itertools, logging, os, signal, sys
import psycopg, hellig.store.migrations.format1
from hellig.store import store_at

class Killer(logging.Handler):
    def emit(self, record):
        if "committing" in record.getMessage():
            os.write(1, b"last step")
            os.killpg(0, signal.SIGKILL)
        if next(records) == step:
            os.kill(os.getpid(), signal.SIGKILL)

logging.basicConfig(level="INFO", handlers=[Killer()])
store = store_at(sys.argv[1])
for step in itertools.count(0, 2):
    if not os.fork():
        records = itertools.count()
        asyncio.run(store.open(serving=False))
    assert os.wait()[1] == signal.SIGKILL
"""


class Database:
    """Direct access to a store, which migrates nothing."""

    def __init__(self, location):
        self.location, self.is_postgres = location, "://" in location

    def connect(self, **options):
        if self.is_postgres:
            search_path = "-c search_path=hellig"
            return psycopg.connect(self.location, autocommit=True, options=search_path, **options)
        return contextlib.closing(sqlite3.connect(self.location, isolation_level=None))

    def execute(self, sql, *parameters):
        with self.connect() as connection:
            cursor = connection.execute(
                sql.replace("?", "%s") if self.is_postgres else sql, parameters
            )
            return cursor.fetchall() if cursor.description else []

    def read_schema(self):
        if not self.is_postgres:
            return set(self.execute("SELECT type, name, sql FROM sqlite_master"))
        parts = (
            "SELECT CASE relkind WHEN 'r' THEN 'table' END, relname::text FROM pg_class "
            "WHERE relnamespace",
            "SELECT 'function', oid::regprocedure::text FROM pg_proc WHERE pronamespace",
            "SELECT 'type', typname::text FROM pg_type WHERE typnamespace",
        )
        return set(self.execute(" UNION ".join(f"{p} = 'hellig'::regnamespace" for p in parts)))

    def read_tables(self):
        names = [row[1] for row in self.read_schema() if row[0] == "table"]
        with self.connect() as connection:
            return {n: connection.execute(f"SELECT * FROM {n}").fetchall() for n in names}

    def read_everything(self):
        version = None if self.is_postgres else self.execute("PRAGMA user_version")
        return version, self.read_schema(), self.read_tables()

    async def open_store(self):
        store = store_at(self.location)
        await store.open(serving=False)
        await store.close()


@pytest.fixture
def old_sqlite(tmp_path):
    return Database(install_sqlite(tmp_path))


@pytest.fixture
def old_postgres(postgres):
    install_postgres(url := postgres.new_database(migrated=False))
    yield Database(url)
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def old(request):
    return request.getfixturevalue(f"old_{request.param}")


async def test_a_migrated_store_has_the_schema_of_a_new_one(old, request, tmp_path):
    location = request.getfixturevalue("postgres_url") if old.is_postgres else tmp_path / "new.db"
    await (new := Database(str(location))).open_store()
    await old.open_store()
    assert old.read_schema() == new.read_schema()


@pytest.mark.parametrize("limit", ["PAGE_ROWS", "PAGE_BYTES"])
async def test_small_pages_lose_no_row_and_log_progress(old, limit, monkeypatch, caplog):
    monkeypatch.setattr(format1, limit, 3)
    monkeypatch.setattr(format1, "PROGRESS_SECONDS", 0)
    before = old.read_tables()
    with caplog.at_level(logging.INFO, "hellig"):
        await old.open_store()
    after = old.read_tables()
    for table in ("threads", "programs", "sessions", "turns"):
        assert len(after[table]) == len(before[table])
    same_rows = {
        "files": "files",
        "audit": "audit",
        "set_aside": "set_aside",
        "counters": "counters",
    }
    for old_name, new_name in (
        same_rows | {"tokens": "token_usage", "paces": "rate_limits"}
    ).items():
        assert set(after[new_name]) == set(before[old_name])
    open_count = sum(bool(row[5]) for row in before["threads"])
    assert len(after["runs"]) == open_count + len(before["turns"])
    page_size, total = 3 if limit == "PAGE_ROWS" else 1, len(before["threads"])
    for count in (page_size, 2 * page_size, total):
        assert f"Upgrading the store: {count} of {total} threads." in caplog.messages


async def test_a_killed_migration_leaves_format_1_intact(old):
    before = old.read_everything()
    command = [sys.executable, "-c", KILL_AT_EACH_STEP, old.location]
    result = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert result.stdout == "last step", result.stderr
    assert old.read_everything() == before
    await old.open_store()
    assert old.execute("SELECT count(*) FROM runs WHERE status = 'waiting'") > [(10,)]


@pytest.mark.parametrize("damage", [b"damaged", pickle.dumps((1, 5)), pickle.dumps((2, {}))])
async def test_unreadable_rows_are_set_aside(old, damage):
    [(turn_id,)] = old.execute("SELECT id FROM turns WHERE chat = 'demo:ops'")
    [(shelf_id,)] = old.execute("SELECT id FROM shelves")
    rows = [
        ("threads", "state", "key", "demo:dm-ada|"),
        ("programs", "data", "thread", "demo:dm-sam|"),
        ("sessions", "scope", "chat", "demo:ops"),
        ("shelves", "data", "id", shelf_id),
        ("turns", "said", "id", turn_id),
    ]
    for table, column, key_column, key in rows:
        old.execute(f"UPDATE {table} SET {column} = ? WHERE {key_column} = ?", damage, key)
    thread_count = len(old.execute("SELECT key FROM threads"))
    await old.open_store()
    found = old.execute("SELECT origin, chat FROM set_aside WHERE data = ? AND id > 1", damage)
    chats = "demo:dm-ada", "demo:dm-sam", "demo:ops", "demo:dm-lars", "demo:ops"
    assert dict(found) == {f"{r[0]} {r[3]}": chat for r, chat in zip(rows, chats, strict=True)}
    assert len(old.execute("SELECT key FROM threads")) == thread_count - 1


async def test_unpaired_surrogates_and_repeated_run_ids_lose_no_run(old):
    [(blob,)] = old.execute("SELECT state FROM threads WHERE key = 'demo:dm-sam|'")
    version, thread = pickle.loads(blob)
    thread["run"]["source"] = "size \ud83d"
    for key in ("demo:dm-sam|", "demo:dm-sue|"):
        old.execute(
            "UPDATE threads SET state = ? WHERE key = ?", pickle.dumps((version, thread)), key
        )
    await old.open_store()
    runs = old.execute("SELECT data FROM runs WHERE chat IN ('demo:dm-sam', 'demo:dm-sue')")
    assert [b"size ?" in data for (data,) in runs] == [True, True]


async def test_a_newer_store_is_refused_untouched(old):
    old.execute(
        "UPDATE hellig_format SET version = 3" if old.is_postgres else "PRAGMA user_version=3"
    )
    await assert_refused(old, "has format 3, from a newer Hellig")


async def assert_refused(database, message):
    before = database.read_everything()
    with pytest.raises(ConfigError, match=message):
        await database.open_store()
    assert database.read_everything() == before


async def test_a_held_lock_file_prevents_the_migration(old_sqlite):
    with filelock.FileLock(f"{old_sqlite.location}.lock"):
        await assert_refused(old_sqlite, "Stop every replica")
    await old_sqlite.open_store()


async def test_a_connected_replica_prevents_the_migration(old_postgres):
    with old_postgres.connect(application_name="hellig replica"):
        await assert_refused(old_postgres, "Stop every replica")
    await old_postgres.open_store()


async def test_an_advancing_heartbeat_prevents_the_migration(old_postgres):
    def beat():
        while not is_stopped.wait(0.05):
            old_postgres.execute("UPDATE procrastinate_workers SET last_heartbeat = now()")

    old_postgres.execute("UPDATE procrastinate_workers SET last_heartbeat = now()")
    is_stopped = threading.Event()
    (replica := threading.Thread(target=beat)).start()
    try:
        with pytest.raises(ConfigError, match="Stop every replica"):
            await old_postgres.open_store()
    finally:
        is_stopped.set()
        replica.join()
    # The last heartbeat of a stopped replica only delays it.
    old_postgres.execute(
        "UPDATE procrastinate_workers SET last_heartbeat = now() - interval '5.5s'"
    )
    await old_postgres.open_store()
    assert old_postgres.execute("SELECT version FROM hellig_format") == [(2,)]


async def test_copying_leaves_the_source_and_a_backup_in_format_1(
    old_sqlite, postgres_url, tmp_path
):
    before = old_sqlite.read_everything()
    backup = Database(str(tmp_path / "backup.db"))
    with filelock.FileLock(f"{old_sqlite.location}.lock"):
        await copy(old_sqlite.location, backup.location)
        counts = await copy(old_sqlite.location, postgres_url)
    assert old_sqlite.read_everything() == backup.read_everything() == before
    assert Database(postgres_url).execute("SELECT count(*) FROM runs") == [(counts["runs"],)]
