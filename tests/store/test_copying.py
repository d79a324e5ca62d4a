"""Backups, and the move from SQLite to PostgreSQL."""

import asyncio

import pytest

from hellig.errors import ConfigError
from hellig.store.copying import copy
from hellig.store.tables import AUDIT
from tests.fakes.telegram import FakeTelegram
from tests.store.queries import (
    defer_jobs,
    increment_counter,
    read_counters,
    read_rows,
    start_consumer,
    write_sql,
)
from tests.world import World

ORDER = """
    flow order "Order"
      ask "Name?" -> name
      ask "City?" -> city
      say "{name} of {city}"
"""


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "source.db")


async def add_audit(store, name):
    row = 0.0, "chat", "run", "event", "person", name, ""
    await store.write(lambda connection: connection.insert_rows(AUDIT, [row]))


async def test_a_waiting_run_finishes_from_the_copy(path, store_url, tmp_path):
    await (platform := FakeTelegram()).start()
    world = World(platform, path, tmp_path)
    try:
        await world.serve(ORDER)
        await world.dm("ada", "order")
        assert await world.dm("ada", "Ada") == ["City?"]
        await world.stop()
        assert (await copy(path, store_url))["programs"] == 1
        world.settings["HELLIG_STORE"] = store_url
        await world.start()
        assert await world.dm("ada", "Lund") == ["Ada of Lund"]
    finally:
        await world.stop()
        await platform.stop()


async def test_ids_go_on_from_the_last_one_copied(path, store_url, open_store):
    source = await open_store(path)
    await add_audit(source, "first")
    await add_audit(source, "second")
    await copy(path, store_url)
    await add_audit(target := await open_store(store_url), "third")
    found = await read_rows(target, "SELECT name FROM audit ORDER BY id")
    assert found == [("first",), ("second",), ("third",)]


async def test_unfinished_jobs_are_copied(path, store_url, open_store):
    await defer_jobs(await open_store(path), 7, is_local=True)
    await copy(path, store_url)
    consumer = await start_consumer(await open_store(store_url))
    assert await consumer.wait_for_ids(1) == [7]
    assert consumer.jobs[0].keys == ["chat|7"]


async def test_a_target_with_data_is_left_untouched(path, store, store_url, open_store):
    await increment_counter(await open_store(path), "theirs")
    await increment_counter(store, "ours")
    with pytest.raises(ConfigError, match="left untouched"):
        await copy(path, store_url)
    assert await read_counters(store) == {"ours": 1}


async def test_a_copy_that_fails_leaves_nothing(path, postgres_url, open_store):
    source = await open_store(path)
    await add_audit(source, "copied first")
    await write_sql(source, "INSERT INTO counters VALUES ('a', 'not a number')")
    with pytest.raises(ConfigError, match="Nothing was copied"):
        await copy(path, postgres_url)
    assert await read_rows(await open_store(postgres_url), "SELECT name FROM audit") == []


async def test_a_new_database_is_migrated_by_the_copy(path, postgres, open_store):
    await increment_counter(await open_store(path), "a")
    await copy(path, url := postgres.new_database(migrated=False))
    assert await read_counters(await open_store(url)) == {"a": 1}


async def test_the_backup_of_a_busy_store_is_one_moment_and_private(path, tmp_path, open_store):
    source = await open_store(path)
    await increment_counter(source, "a")
    await increment_counter(source, "b")
    (directory := tmp_path / "backups").mkdir()
    backing_up = asyncio.create_task(copy(path, str(directory / "copy.db")))
    while not backing_up.done():
        await write_sql(source, "UPDATE counters SET value = value + 1")
    assert (await backing_up)["counters"] == 2
    assert [(f.name, f.stat().st_mode & 0o777) for f in directory.iterdir()] == [("copy.db", 0o600)]
    copied = await read_counters(await open_store(directory / "copy.db"))
    assert copied["a"] == copied["b"]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("missing.db", "new.db", "no store at"),
        ("notes.txt", "new.db", "not a database"),
        ("source.db", "source.db", "already exists"),
        ("source.db", "nowhere/new.db", "No such file"),
        ("source.db", "mysql://127.0.0.1/new", "cannot be a mysql"),
        ("source.db", "host=127.0.0.1 password=hush", "connection string"),
        ("postgresql://127.0.0.1/old", "new.db", "pg_dump"),
    ],
)
async def test_bad_input_is_explained(
    source, target, cause, path, tmp_path, open_store, monkeypatch
):
    await increment_counter(await open_store(path), "a")
    (tmp_path / "notes.txt").write_text("Some notes. " * 100)
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.iterdir())
    with pytest.raises(ConfigError, match=cause):
        await copy(source, target)
    assert set(tmp_path.iterdir()) == before
