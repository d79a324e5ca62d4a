"""Creating a store, and the stores that are refused."""

import asyncio
import contextlib
import sqlite3
import subprocess
import sys
import textwrap

import psycopg
import pytest

from hellig.errors import ConfigError
from hellig.store import store_at
from hellig.store.base import Job
from hellig.store.postgres.schema import replace_queue_schema
from hellig.store.probing import store_exists
from hellig.store.schema import FORMAT
from tests.postgres import PASSWORD, run_pgbouncer
from tests.store.queries import (
    defer_jobs,
    increment_counter,
    read_counters,
    read_rows,
    start_consumer,
)


def run_sql(url, sql):
    """Run a statement without Hellig; return its rows."""
    if "://" in str(url):
        connection = psycopg.connect(url, autocommit=True)
    else:
        connection = sqlite3.connect(url, isolation_level=None)
    with contextlib.closing(connection):
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


async def test_a_store_from_a_newer_release_is_refused_untouched(store_url, open_store):
    await increment_counter(store := await open_store(store_url, serving=False), "a")
    is_postgres = "://" in store_url
    prefix = "UPDATE hellig.hellig_format SET version" if is_postgres else "PRAGMA user_version"
    run_sql(store_url, f"{prefix} = {FORMAT + 1}")
    for attempt in (open_store, store_exists):
        with pytest.raises(ConfigError, match=rf"format {FORMAT + 1}, from a newer.*untouched"):
            await attempt(store_url)
    assert await read_counters(store) == {"a": 1}


async def test_the_queue_schema_is_replaced_inside_the_callers_transaction(
    postgres_url, open_store
):
    def replace_and_fail(connection):
        replace_queue_schema(connection)
        raise ZeroDivisionError

    def replace_and_defer(connection):
        replace_queue_schema(connection)
        connection.defer_job(Job(2, ["b"]), is_local=False)

    store, sql = await open_store(postgres_url), "SELECT args->>'id' FROM procrastinate_jobs"
    await defer_jobs(store, 1, is_local=False)
    with pytest.raises(ZeroDivisionError):
        await store.write(replace_and_fail)
    assert await read_rows(store, sql) == [("1",)]
    await store.write(replace_and_defer)
    assert await read_rows(store, sql) == [("2",)]


@pytest.mark.parametrize("round_robin", [0, 1])
async def test_a_pooler_in_transaction_mode_is_refused(
    postgres, postgres_url, open_store, round_robin
):
    settings = {"pool_mode": "transaction", "server_round_robin": round_robin}
    with run_pgbouncer(postgres, postgres_url, **settings) as url:
        for backend_count in (1, 2, 3):
            with contextlib.ExitStack() as stack:
                for _ in range(backend_count):
                    stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
            for attempt in (store_exists, open_store):
                with pytest.raises(ConfigError, match=r"transaction mode.*pool_mode = session"):
                    await attempt(url)
        assert run_sql(url, "SHOW search_path") == [('"$user", public',)]


async def test_a_pooler_in_session_mode_works(postgres, postgres_url):
    with run_pgbouncer(postgres, postgres_url, pool_mode="session") as url:
        assert await store_exists(url)
        await (store := store_at(url)).open(serving=True)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(store.close)
            await defer_jobs(store, 1, is_local=False)
            assert await (await start_consumer(store)).wait_for_ids(1) == [1]
            assert [await increment_counter(store, "a") for _ in range(3)] == [1, 2, 3]


async def test_both_databases_have_the_same_columns(tmp_path, postgres_url, open_store):
    await open_store(path := tmp_path / "hellig.db")
    kinds = {"TEXT": "text", "BLOB": "bytea", "REAL": "double precision", "INTEGER": "bigint"}
    in_sqlite = run_sql(
        path,
        'SELECT t.name, c.name, c.type, c."notnull" OR c.pk '
        "FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND t.name <> 'jobs'",
    )
    in_postgres = run_sql(
        postgres_url,
        "SELECT table_name, column_name, data_type, is_nullable = 'NO', collation_name "
        "FROM information_schema.columns WHERE table_schema = 'hellig' "
        "AND table_name !~ '^(procrastinate_|hellig_format)'",
    )
    assert set(in_postgres) == {
        (table, column, kinds[kind], bool(required), "C" if kind == "TEXT" else None)
        for table, column, kind, required in in_sqlite
    }


async def test_a_new_file_and_its_companions_are_private(tmp_path, open_store):
    await increment_counter(await open_store(tmp_path / "hellig.db"), "a")
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


async def test_a_second_server_on_a_file_is_refused_even_through_a_link(tmp_path, open_store):
    await open_store(tmp_path / "hellig.db")
    (tmp_path / "link.db").symlink_to("hellig.db")
    with pytest.raises(ConfigError, match="already serving"):
        await open_store(tmp_path / "link.db")


def run_script(source, directory):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.check_output(command, cwd=directory, text=True, timeout=60)


def test_a_forked_child_neither_keeps_nor_releases_the_servers_lock(tmp_path):
    source = """
        import os, signal
        from hellig.errors import ConfigError
        from hellig.store.sqlite_file import lock_for_serving

        def try_lock():
            try:
                with lock_for_serving("hellig.db"):
                    return "free"
            except ConfigError:
                return "held"

        (started, notify_started), (exited, notify_exited) = os.pipe(), os.pipe()
        with lock_for_serving("hellig.db"):
            if not os.fork():
                os.close(notify_exited)
                os.write(notify_started, b".")
                os.read(exited, 1)  # It returns once the parent has died.
                signal.alarm(30)
                while try_lock() == "held":  # The kernel may close the parent's lock file last.
                    pass
                print("free", flush=True)
                os._exit(0)
            os.read(started, 1)
            print(try_lock(), flush=True)
            os._exit(0)
    """
    assert run_script(source, tmp_path).split() == ["held", "free"]


def test_the_servers_lock_is_released_before_a_forked_child_has_started(tmp_path):
    source = """
        import os

        checked, notify_checked = os.pipe()
        os.register_at_fork(after_in_child=lambda: (os.close(notify_checked), os.read(checked, 1)))
        from hellig.store.sqlite_file import lock_for_serving

        with lock_for_serving("hellig.db"):
            if not os.fork():
                os._exit(0)
        with lock_for_serving("hellig.db"):
            print("free")
    """
    assert run_script(source, tmp_path).split() == ["free"]


def test_serving_adds_no_audit_hook_to_the_process(tmp_path):
    source = """
        import asyncio, sys
        from hellig.store import store_at

        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print(event))
        asyncio.run(store_at("hellig.db").open(serving=True))
        print("opened")
    """
    assert run_script(source, tmp_path).split() == ["opened"]


async def test_another_programs_file_is_left_untouched(tmp_path, open_store):
    run_sql(database := tmp_path / "other.db", "CREATE TABLE threads (subject TEXT)")
    (notes := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    for file in (database, notes):
        before = file.read_bytes()
        with pytest.raises(ConfigError, match="HELLIG_STORE"):
            await open_store(file)
        assert file.read_bytes() == before


async def test_replicas_that_start_together_migrate_beside_other_tables(postgres, open_store):
    url = postgres.new_database(migrated=False)
    run_sql(url, "CREATE TABLE counters AS SELECT 'theirs' AS name")
    stores = await asyncio.gather(*(open_store(url) for _ in range(4)))
    for _ in range(10):
        await asyncio.gather(*(increment_counter(store, "a") for store in stores))
    assert await read_counters(stores[0]) == {"a": 40}
    assert run_sql(url, "SELECT * FROM public.counters") == [("theirs",)]


async def test_another_programs_schema_is_left_untouched(postgres, open_store):
    url = postgres.new_database(migrated=False)
    run_sql(url, "CREATE SCHEMA hellig CREATE TABLE threads (subject TEXT)")
    with pytest.raises(ConfigError, match="another program's tables"):
        await open_store(url)
    assert run_sql(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'hellig'") == [(1,)]


async def test_a_database_that_cannot_hold_every_message_fails_the_probe_too(postgres, open_store):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    for attempt in (store_exists, open_store):
        with pytest.raises(ConfigError, match="encoding LATIN1"):
            await attempt(postgres.url("latin"))


async def test_a_plain_user_needs_only_an_empty_schema_and_gets_durable_commits(
    postgres, open_store
):
    url = postgres.new_database(migrated=False)
    run_sql(url, f"CREATE USER plain PASSWORD '{PASSWORD}'")
    run_sql(url, "ALTER USER plain SET synchronous_commit = off")
    theirs = url.replace("//hellig:", "//plain:")
    with pytest.raises(ConfigError, match="permission denied"):
        await open_store(theirs)
    run_sql(url, "CREATE SCHEMA hellig AUTHORIZATION plain")
    store = await open_store(theirs)
    await start_consumer(store)
    sql = "SELECT current_setting('synchronous_commit')"
    assert await store.write(lambda connection: connection.execute(sql)) == [("on",)]


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz", "a@hunter2", "hunter2/b"])
async def test_a_password_is_in_no_message(postgres_url, password):
    with pytest.raises(ConfigError) as refusal:
        await store_at(postgres_url.replace(PASSWORD, password)).open(serving=True)
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None
