"""What hellig.store.base promises, on both stores."""

import asyncio

import pytest

from hellig.store import StoreError, store_at, tables
from hellig.store.base import Job
from hellig.store.tables import AUDIT, COUNTERS, ROUTES, SESSIONS, THREADS, Table
from tests.store.queries import (
    defer_jobs,
    increment_counter,
    read_counters,
    read_rows,
    start_consumer,
    write_sql,
)

ADD_FILE = "INSERT INTO files (id, chat, checked, data) VALUES (?, ?, ?, ?)"
SAMPLES = {
    "text": ['it\'s 100% ? $1 \\ {"a",NULL} 🙂', "", "NULL"],
    "bytea": [bytes(range(256)) * 100, b"", b"\0"],
    "int8": [2**63 - 1, 0, -1],
    "float8": [1_799_000_000.123456, 0, -0.5],
}


async def test_values_are_read_as_they_were_written(store):
    row = (SAMPLES["text"][0], "", 1_799_000_000.123456, bytes(range(256)) * 20_000)
    await write_sql(store, ADD_FILE, *row)
    assert await read_rows(store, "SELECT id, chat, checked, data FROM files") == [row]
    sql = "SELECT min(due), count(*), '?' FROM threads WHERE due < ?"
    assert await read_rows(store, sql, 1) == [(None, 0, "?")]


async def test_every_table_is_written_read_and_deleted_in_bulk(store):
    def check_table(connection, table):
        rows = list(zip(*(SAMPLES[kind] for kind in table.types.values()), strict=True))
        keys = [row[: len(table.key)] for row in rows]
        connection.insert_rows(table, rows)
        sql = f"SELECT {', '.join(table.columns)} FROM {table.name}"
        assert set(connection.execute(sql)) == set(rows)
        if table.key:
            connection.delete_rows(table, keys[:1])
            assert set(connection.select_rows(table, keys)) == set(rows[1:])

    all_tables = [table for table in vars(tables).values() if isinstance(table, Table)]
    assert len(all_tables) > 15
    await store.write(lambda connection: [check_table(connection, table) for table in all_tables])


@pytest.mark.parametrize("row_count", [4, 16, 39])
async def test_many_rows_are_changed_by_their_keys_alone(store, row_count):
    def create_rows(value):
        return [(f"chat{n % 3}", str(n // 3), f"{value} {n}", n) for n in range(2 * row_count)]

    old, new = create_rows("old"), create_rows("new")
    keys = [row[:2] for row in old]

    def write(connection):
        connection.insert_rows(ROUTES, old)
        connection.update_rows(ROUTES, new[::2])
        assert sorted(connection.select_rows(ROUTES, keys)) == sorted(new[::2] + old[1::2])
        connection.delete_rows(ROUTES, keys[1::2])
        return connection.select_rows(ROUTES, keys)

    assert sorted(await store.write(write)) == sorted(new[::2])


async def test_small_and_large_records_are_updated_together(store):
    rows = [("chat", str(size), b"x" * size, "") for size in (1, 100_000)]

    def write(connection):
        connection.insert_rows(SESSIONS, [(*row[:2], b"old", "") for row in rows])
        connection.update_rows(SESSIONS, rows)

    await store.write(write)
    assert await read_rows(store, "SELECT * FROM sessions ORDER BY owner") == rows


async def test_an_update_restores_a_row_that_was_deleted_since_it_was_read(store):
    rows = [("a", "1", "new", 2), ("a", "2", "new", 2)]

    def write(connection):
        connection.insert_rows(ROUTES, [("a", "1", "old", 1)])
        connection.update_rows(ROUTES, rows)

    await store.write(write)
    assert await read_rows(store, "SELECT * FROM routes ORDER BY id") == rows


async def test_rows_are_replaced_and_updated_by_their_whole_key(store):
    def write(connection):
        connection.insert_rows(ROUTES, [(chat, id, "old", 1) for chat in "ab" for id in "12"])
        connection.insert_rows(ROUTES, [("a", "1", "replaced", 2)])
        connection.update_rows(ROUTES, [("a", "2", "updated", 3)])
        connection.delete_rows(ROUTES, [("b", "1"), ("c", "2")])
        for method in (connection.insert_rows, connection.update_rows, connection.delete_rows):
            method(ROUTES, [])
        return connection.select_rows(ROUTES, [])

    assert await store.write(write) == []
    assert await read_rows(store, "SELECT * FROM routes ORDER BY chat, id") == [
        ("a", "1", "replaced", 2),
        ("a", "2", "updated", 3),
        ("b", "2", "old", 1),
    ]


async def test_a_column_may_be_null_in_some_or_all_rows(store):
    rows = [("a", b"", 1, 0, None, None, 5, ""), ("b", b"", 1, 0, None, 0.5, 5, "")]
    await store.write(lambda connection: connection.insert_rows(THREADS, rows))
    selected = await store.read(
        lambda connection: connection.select_rows(THREADS, [("a",), ("b",)])
    )
    assert sorted(selected) == rows


async def test_rows_without_a_key_are_numbered_in_order(store):
    def append(connection):
        for index in range(0, 100, 2):
            connection.insert_rows(AUDIT, [(at, *"abcdef") for at in (index, index + 1)])

    await store.write(append)
    assert await read_rows(store, "SELECT at FROM audit ORDER BY id") == list(zip(range(100)))


async def test_keys_sort_by_their_bytes(store):
    keys = ["a:1|Z", "a:1|a", "a:1|é", "a:10|a", "A:1|a", "a:1}"]
    await store.write(lambda connection: connection.insert_rows(COUNTERS, [(k, 0) for k in keys]))
    sql = "SELECT name FROM counters WHERE name >= ? AND name < ? ORDER BY name"
    assert await read_rows(store, sql, "a:1|", "a:1}") == list(zip(keys[:3]))


async def test_a_read_sees_the_writes_before_it_in_order(store):
    def write(connection):
        connection.insert_rows(COUNTERS, [("a", 1), ("b", 2)])
        connection.execute("UPDATE counters SET value = value * ?", 5)
        deleted = connection.execute("DELETE FROM counters WHERE name = ? RETURNING value", "b")
        return deleted, connection.select_rows(COUNTERS, [("a",), ("b",)])

    assert await store.write(write) == ([(10,)], [("a", 5)])


@pytest.mark.parametrize("reads", [False, True])
async def test_a_function_that_raises_writes_nothing_and_frees_its_lock(store, reads):
    def fail(connection):
        connection.lock(["a"])
        connection.insert_rows(COUNTERS, [("a", 7)])
        connection.defer_job(Job(1, ["a"]), is_local=False)
        if reads:
            connection.execute("SELECT name FROM counters")
        raise ZeroDivisionError

    await start_consumer(store)
    with pytest.raises(ZeroDivisionError):
        await store.write(fail)
    assert await increment_counter(store, "a") == 1
    assert await store.jobs.fetch() == []


@pytest.mark.parametrize(("chat", "error"), [(None, StoreError), ("\ud800", UnicodeError)])
async def test_a_write_that_fails_undoes_the_others_and_quotes_no_row(store, caplog, chat, error):
    def fail(connection):
        connection.insert_rows(COUNTERS, [("a", 7)])
        connection.execute(ADD_FILE, "hunter2", chat, 0, b"")
        connection.insert_rows(COUNTERS, [("b", 7)])

    for _ in range(3):  # Before and after the statements are prepared.
        with pytest.raises(error) as raised:
            await store.write(fail)
        assert "hunter2" not in f"{raised.value} {raised.value.__cause__} {caplog.text}"
    assert await read_counters(store) == {}
    assert await increment_counter(store, "a") == 1


async def test_a_batch_may_lock_many_chats(store):
    names = [f"slack:C{number}" for number in range(20_000)]
    assert not await store.write(lambda connection: connection.lock(names))
    assert not await store.write(lambda connection: connection.lock(names, wait=True))


async def test_blocking_calls_work_on_the_loop_and_in_threads(store):
    def write(*rows):
        store.run_blocking(lambda connection: connection.insert_rows(COUNTERS, rows), writes=True)

    def read(name):
        return store.run_blocking(lambda connection: connection.select_rows(COUNTERS, [(name,)]))

    write(("a", 1), ("b", 2))
    with pytest.raises(StoreError):
        write(("a", 3), ("b", None))
    results = await asyncio.gather(*(asyncio.to_thread(read, name) for name in "ab" * 10))
    assert results == [[("a", 1)], [("b", 2)]] * 10


async def test_an_operator_writes_and_defers_beside_a_server(store, store_url, open_store):
    consumer, operator = await start_consumer(store), await open_store(store_url, serving=False)
    assert [await increment_counter(each, "a") for each in (store, operator, store)] == [1, 2, 3]
    job = Job(2**63 - 1, ["slack:C1|é", "slack:C1||run"])
    await operator.write(lambda connection: connection.defer_job(job, is_local=False))
    await operator.scrub()
    await consumer.wait_for_ids(1)
    assert consumer.jobs == [job]


async def test_each_job_that_is_not_local_is_fetched_once(store):
    consumer = await start_consumer(store)
    await defer_jobs(store, 100, is_local=True)
    await defer_jobs(store, *range(1, 51), is_local=False)
    assert await consumer.wait_for_ids(50) == [*range(1, 51)]
    assert await store.jobs.fetch() == []
    assert store.jobs.get_lease()()


async def test_only_unfinished_jobs_are_fetched_after_a_restart(store_url, open_store):
    await (first := store_at(store_url)).open(serving=True)
    consumer = await start_consumer(first)
    await defer_jobs(first, 1, 2, is_local=True)
    await defer_jobs(first, 3, 4, is_local=False)
    await consumer.wait_for_ids(2)
    for id in (1, 3, 3, 99):
        first.jobs.finish(id)
    await first.jobs.stop()
    await first.close()
    assert await (await start_consumer(await open_store(store_url))).wait_for_ids(2) == [2, 4]


async def test_a_leader_returns_with_its_work_and_passes_on_its_error(store):
    async def fail():
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await store.run_as_leader("polling", fail)
    await store.run_as_leader("polling", lambda: increment_counter(store, "a"))
    assert await read_counters(store) == {"a": 1}
