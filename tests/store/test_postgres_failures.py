"""Who owns a job, a lock or the leadership when a replica or PostgreSQL fails."""

import asyncio
import contextlib
import random
import threading
import time

import pytest

from hellig.store import StoreError
from hellig.store.base import Job, LockUnavailableError
from hellig.store.tables import COUNTERS, JOURNAL
from tests.store.queries import (
    defer_jobs,
    increment_counter,
    read_counters,
    read_rows,
    start_consumer,
    wait_until,
    write_sql,
)

pytestmark = pytest.mark.usefixtures("short_timeouts")


@pytest.fixture
def start_replica(open_store, postgres_url):
    async def start(url=postgres_url):
        return (store := await open_store(url)), await start_consumer(store)

    return start


async def count_rows(store, table):
    return (await read_rows(store, f"SELECT count(*) FROM {table}"))[0][0]


async def wait_for_lease(store):
    await wait_until(lambda: store.jobs.get_lease()())


@contextlib.asynccontextmanager
async def hold_locks(store, *names):
    is_locked, is_released = threading.Event(), threading.Event()

    def hold(connection):
        assert not connection.lock(names)
        is_locked.set()
        while not is_released.wait(0.05):
            connection.execute("SELECT 1")

    holder = asyncio.create_task(store.write(hold))
    try:
        await wait_until(is_locked.is_set)
        yield is_released
    finally:
        is_released.set()
        await holder


@pytest.mark.parametrize("wait", [False, True])
async def test_held_locks_are_reported_and_the_transaction_goes_on(open_store, postgres_url, wait):
    def write(connection):
        unavailable = connection.lock("abcd", wait=wait)
        connection.insert_rows(COUNTERS, [("c", 1)])
        return set(unavailable), connection.execute("SELECT current_setting('lock_timeout')")

    holder, other = await open_store(postgres_url), await open_store(postgres_url)
    async with hold_locks(holder, "a", "b"):
        assert await other.write(write) == ({"a", "b"}, [("0",)])
    assert await read_counters(holder) == {"c": 1}


@pytest.mark.parametrize(
    "use_connection",
    [
        lambda connection: None,
        lambda connection: connection.select_rows(COUNTERS, [("c",)]),
        lambda connection: connection.lock(["b"]),
        lambda connection: connection.execute("INSERT INTO counters VALUES ('c', 1) RETURNING 1"),
        lambda connection: connection.insert_rows(COUNTERS, [("c", 1)]),
        lambda connection: connection.defer_job(Job(1, ["a|"]), is_local=False),
    ],
)
async def test_an_optimistic_lock_that_is_held_elsewhere_commits_nothing(
    open_store, postgres_url, use_connection
):
    def write(connection):
        connection.lock_optimistically("a")
        with contextlib.suppress(LockUnavailableError):
            use_connection(connection)

    holder, other = await open_store(postgres_url), await open_store(postgres_url)
    async with hold_locks(holder, "a"):
        with pytest.raises(LockUnavailableError):
            await other.write(write)
    assert await read_counters(holder) == {}
    assert await count_rows(holder, "procrastinate_jobs") == 0
    await other.write(write)


async def test_an_optimistic_lock_is_held(open_store, postgres_url):
    def lock(connection):
        connection.lock_optimistically("a")
        connection.select_rows(COUNTERS, [("c",)])
        return other.run_blocking(lambda second: second.lock(["a"]))

    holder, other = await open_store(postgres_url), await open_store(postgres_url)
    assert await holder.write(lock) == {"a"}


async def test_a_lock_that_was_waited_for_is_held(open_store, postgres_url, monkeypatch):
    def lock(connection):
        assert not connection.lock(["a"], wait=True)
        return holder.run_blocking(lambda second: second.lock(["a"]))

    monkeypatch.setattr("hellig.store.postgres.connection.LOCK_WAIT_SECONDS", 9)
    holder, other = await open_store(postgres_url), await open_store(postgres_url)
    async with hold_locks(holder, "a"):
        waiter = asyncio.create_task(other.write(lock))
        await wait_until(lambda: count_rows(other, "pg_locks WHERE NOT granted"))
    assert await waiter == {"a"}


async def test_a_function_that_catches_a_failure_commits_nothing(open_store, postgres_url):
    def write(connection):
        connection.insert_rows(COUNTERS, [("a", 1)])
        with contextlib.suppress(StoreError):
            connection.execute("SELECT * FROM missing")

    with pytest.raises(StoreError, match="missing"):
        await (store := await open_store(postgres_url)).write(write)
    assert await read_counters(store) == {}


@pytest.mark.parametrize(
    "name", ["a\0", random.Random(0).randbytes(4000).hex()], ids=["nul", "long"]
)
async def test_a_value_that_cannot_be_stored_is_not_an_outage(open_store, postgres_url, name):
    store = await open_store(postgres_url)
    with pytest.raises(ValueError, match="PostgreSQL"):
        await store.write(lambda connection: connection.insert_rows(COUNTERS, [(name, 1)]))
    assert await increment_counter(store, "a") == 1


async def test_a_stopped_replicas_jobs_pass_on_without_polling(start_replica, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.lease.HEARTBEAT_SECONDS", 60)
    monkeypatch.setattr("hellig.store.postgres.lease.LEASE_SECONDS", 60)
    (first, _), (second, consumer) = await start_replica(), await start_replica()
    listeners = "pg_stat_activity WHERE query LIKE 'LISTEN%' HAVING count(*) = 2"
    await wait_until(lambda: read_rows(second, f"SELECT 1 FROM {listeners}"))
    await defer_jobs(first, 1, is_local=True)
    assert await second.jobs.fetch() == []
    is_owner = first.jobs.get_lease()
    consumer.notified.clear()
    await first.jobs.stop()
    assert await consumer.wait_for_ids(1) == [1]
    assert not is_owner()


async def test_a_killed_replica_that_restarts_alone_fetches_its_jobs(start_replica):
    first, consumer = await start_replica()
    await defer_jobs(first, 1, is_local=True)
    await defer_jobs(first, 2, is_local=False)
    await consumer.wait_for_ids(1)
    await first.close()
    second, consumer = await start_replica()
    assert await second.jobs.fetch() == []
    assert await consumer.wait_for_ids(2) == [1, 2]


async def test_a_frozen_replica_loses_its_job_and_lock_and_commits_nothing(start_replica, proxy):
    is_resumed = threading.Event()

    def write(connection):
        connection.lock(["chat"])
        loop.call_soon_threadsafe(proxy.pause)
        is_resumed.wait(30)
        connection.insert_rows(COUNTERS, [("chat", 100)])

    (frozen, _), (other, consumer) = await start_replica(proxy.url), await start_replica()
    loop, is_owner = asyncio.get_running_loop(), frozen.jobs.get_lease()
    await defer_jobs(frozen, 1, is_local=True)
    writing = asyncio.create_task(frozen.write(write))
    await consumer.wait_for_ids(1)
    assert not is_owner()
    assert await increment_counter(other, "chat") == 1
    frozen.jobs.finish(1)
    proxy.resume()
    await wait_for_lease(frozen)
    is_resumed.set()
    with pytest.raises(StoreError, match="lease"):
        await writing
    assert await increment_counter(frozen, "chat") == 2
    assert not is_owner()
    await frozen.jobs.stop()
    assert await count_rows(other, "procrastinate_jobs") == 1


async def test_an_idle_transaction_ends_and_frees_its_lock(open_store, postgres_url):
    def freeze(connection):
        connection.lock(["chat"])
        connection.insert_rows(COUNTERS, [("chat", 100)])
        connection.select_rows(COUNTERS, [("chat",)])
        is_frozen.set()
        is_resumed.wait(30)

    frozen, other = await open_store(postgres_url), await open_store(postgres_url)
    is_frozen, is_resumed = threading.Event(), threading.Event()
    writing = asyncio.create_task(frozen.write(freeze))
    await wait_until(is_frozen.is_set)
    assert await increment_counter(other, "chat") == 1
    is_resumed.set()
    with pytest.raises(StoreError):
        await writing


async def test_a_replica_frozen_within_a_request_loses_its_lock(start_replica, proxy):
    def upload(connection):
        connection.lock(["chat"])
        connection.insert_rows(JOURNAL, [("run", 0, bytes(1_000_000) + b"the end" * 2)])

    (frozen, _), (other, _) = await start_replica(proxy.url), await start_replica()
    proxy.pause_at = b"the end"
    uploading = asyncio.create_task(frozen.write(upload))
    await wait_until(lambda: proxy.pause_at is None)
    assert await asyncio.wait_for(increment_counter(other, "chat"), 8) == 1
    proxy.resume()
    with pytest.raises(StoreError):
        await uploading
    assert await count_rows(other, "journal") == 0


async def test_the_database_refuses_a_replica_whose_lease_was_revoked(start_replica, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.lease.HEARTBEAT_SECONDS", 60)
    monkeypatch.setattr("hellig.store.postgres.lease.LEASE_SECONDS", 60)
    store, _ = await start_replica()
    await write_sql(store, "INSERT INTO counters VALUES ('a', 1)")
    await (await start_replica())[0].write(
        lambda connection: connection.execute("DELETE FROM procrastinate_workers WHERE id = 1")
    )
    with pytest.raises(StoreError, match="revoked"):
        await increment_counter(store, "a")
    with pytest.raises(StoreError, match="revoked"):
        store.run_blocking(lambda second: second.delete_rows(COUNTERS, [("a",)]), writes=True)
    assert await read_counters(store) == {"a": 1}


async def test_a_blocked_event_loop_keeps_its_lease_up_to_a_limit(start_replica, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.jobs.MAX_BLOCKED_SECONDS", 1.5)
    is_owner = (await start_replica())[0].jobs.get_lease()
    time.sleep(1.4)  # Longer than a lease.
    assert is_owner()
    time.sleep(1.4)
    assert not is_owner()


async def test_no_job_passes_on_after_a_long_outage(start_replica, postgres, proxy):
    (slow, _), (other, _) = await start_replica(proxy.url), await start_replica()
    await defer_jobs(slow, 1, is_local=True)
    is_owner = slow.jobs.get_lease()
    await asyncio.to_thread(postgres.stop, "immediate")
    with pytest.raises(StoreError):
        await increment_counter(other, "a")
    await asyncio.sleep(1.6)  # Until every heartbeat is stale.
    assert not is_owner()
    proxy.pause()
    await asyncio.to_thread(postgres.start)
    await wait_for_lease(other)
    await asyncio.sleep(0.2)
    assert await other.jobs.fetch() == []
    proxy.resume()
    await wait_until(is_owner)
    assert [await increment_counter(store, "a") for store in (slow, other)] == [1, 2]


async def test_the_first_calls_after_a_database_restart_succeed(open_store, postgres, postgres_url):
    store = await open_store(postgres_url)
    await increment_counter(store, "a")
    await asyncio.gather(*(read_rows(store, "SELECT pg_sleep(0.1)") for _ in range(4)))
    await asyncio.to_thread(postgres.restart)
    assert await increment_counter(store, "a") == 2
    assert await read_counters(store) == {"a": 2}


async def test_a_local_job_can_be_finished_after_its_commit_was_in_doubt(start_replica, proxy):
    store, _ = await start_replica(proxy.url)
    proxy.disconnect_at = b"C\0\0\0\x0bCOMMIT\0"  # The server's CommandComplete message.
    with pytest.raises(StoreError):
        await defer_jobs(store, 1, is_local=True)
    assert await count_rows(store, "procrastinate_jobs") == 1
    store.jobs.finish(1)
    await store.jobs.stop()
    assert await count_rows(store, "procrastinate_jobs") == 0


async def test_a_job_is_returned_after_the_response_to_its_fetch_was_lost(start_replica, proxy):
    store, consumer = await start_replica(proxy.url)
    await defer_jobs(store, 1, is_local=False)
    proxy.disconnect_at = b"chat|1"
    assert await consumer.wait_for_ids(1) == [1]
    assert proxy.disconnect_at is None


async def test_a_database_that_does_not_respond_is_an_error(open_store, proxy, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.server.STATEMENT_SECONDS", 1)
    monkeypatch.setattr("hellig.store.postgres.server.CHECKOUT_SECONDS", 1)
    await increment_counter(store := await open_store(proxy.url), "a")
    proxy.pause()
    for reason in ("timeout expired", "couldn't get a connection"):
        with pytest.raises(StoreError, match=reason):
            await increment_counter(store, "a")
    proxy.resume()
    assert await increment_counter(store, "a") == 2


async def test_finished_jobs_are_deleted_and_vacuumed(start_replica, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.jobs.VACUUM_JOB_COUNT", 50)
    store, _ = await start_replica()
    await defer_jobs(store, *range(1, 51), is_local=True)
    for id in range(1, 51):
        store.jobs.finish(id)
    sql = "SELECT 1 FROM pg_stat_user_tables WHERE vacuum_count > 0 HAVING count(*) = 2"
    await wait_until(lambda: read_rows(store, sql))
    assert await count_rows(store, "procrastinate_jobs") == 0
    assert await count_rows(store, "procrastinate_events") == 0


def start_leader(store, name, events):
    async def work():
        events.append(f"{name} started")
        try:
            await asyncio.Future()
        finally:
            events.append(f"{name} ended")

    return asyncio.create_task(store.run_as_leader("polling", work))


async def wait_for_session(store, last_query):
    sql = "SELECT 1 FROM pg_stat_activity WHERE query ~ ? AND pid <> pg_backend_pid()"
    await wait_until(lambda: read_rows(store, sql, last_query))


async def cancel_tasks(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_leadership_passes_on_from_a_frozen_leader(open_store, postgres_url, proxy):
    frozen, other, events = await open_store(proxy.url), await open_store(postgres_url), []
    first = start_leader(frozen, "first", events)
    await wait_until(lambda: events)
    second = start_leader(other, "second", events)
    await other.run_as_leader("another name", lambda: asyncio.sleep(0))
    proxy.pause()
    with pytest.raises(StoreError, match="lost the leader lock"):
        await first
    await wait_until(lambda: "second started" in events)
    await cancel_tasks(second)
    assert events == ["first started", "first ended", "second started", "second ended"]


async def test_leadership_passes_on_without_a_ping(open_store, postgres_url, monkeypatch):
    monkeypatch.setattr("hellig.store.postgres.leader.PING_SECONDS", 8)
    monkeypatch.setattr("hellig.store.postgres.leader.IDLE_SESSION_SECONDS", 60)
    store, events = await open_store(postgres_url), []
    first = start_leader(store, "first", events)
    await wait_until(lambda: events)
    second = start_leader(store, "second", events)
    await wait_for_session(store, "wait_for_leader")
    await cancel_tasks(first)
    await asyncio.wait_for(wait_until(lambda: "second started" in events), 4)
    await cancel_tasks(second)
    assert events == ["first started", "first ended", "second started", "second ended"]


async def test_the_last_leader_goes_first_after_an_outage(open_store, postgres, postgres_url):
    store, events = await open_store(postgres_url), []
    leader = start_leader(store, "leader", events)
    await wait_until(lambda: events)
    standby = start_leader(store, "standby", events)
    await wait_for_session(store, "wait_for_leader")
    await asyncio.to_thread(postgres.restart)
    with pytest.raises(StoreError):
        await leader
    await wait_for_session(store, "idle_session_timeout")  # The standby reconnects first.
    leader = start_leader(store, "leader", events)
    await wait_until(lambda: len(events) == 3)
    await cancel_tasks(standby)
    await cancel_tasks(leader)
    assert events == ["leader started", "leader ended"] * 2
