"""Records that SQLite keeps between transactions always match their rows."""

import pytest

from hellig.state.scopes import Scope
from hellig.store import StoreError, record_cache
from hellig.store.unit_of_work import UnitOfWork


@pytest.fixture
def store_url(tmp_path):
    return str(tmp_path / "hellig.db")


async def transact(store, function):
    def apply(connection):
        result = function(unit := UnitOfWork(connection, 0))
        unit.flush()
        unit.cache_records()
        return result

    return await store.write(apply)


async def put_scope(store, chat, value):
    await transact(store, lambda unit: unit.sessions.put((chat, ""), Scope("", {"x": (1, value)})))


async def get_scope(store, chat):
    return await transact(store, lambda unit: unit.sessions.get(chat, ""))


async def get_value(store, chat):
    scope = await get_scope(store, chat)
    return scope and scope.changes["x"][1]


def change_value(unit):
    unit.sessions.get("a", "").changes["x"] = 2, b"changed"


async def test_a_record_is_decoded_once(store):
    await put_scope(store, "a", b"first")
    assert await get_scope(store, "a") is await get_scope(store, "a")


async def test_another_connections_write_is_seen(store, open_store, store_url):
    await put_scope(store, "a", b"first")
    assert await get_value(store, "b") is None
    operator = await open_store(store_url, serving=False)
    await put_scope(operator, "a", b"second")
    await put_scope(operator, "b", b"new")
    assert (await get_value(store, "a"), await get_value(store, "b")) == (b"second", b"new")


async def test_a_statement_is_seen_in_its_transaction_and_afterwards(store):
    def delete_rows(unit):
        unit.sessions.get("a", "")
        unit.connection.execute("DELETE FROM sessions")
        return unit.sessions.get("b", "")

    await put_scope(store, "a", b"first")
    await put_scope(store, "b", b"first")
    assert await transact(store, delete_rows) is None
    assert await get_value(store, "a") is None


async def test_a_rollback_discards_changes(store):
    def change_and_fail(unit):
        change_value(unit)
        unit.flush()
        unit.cache_records()
        raise ValueError

    await put_scope(store, "a", b"first")
    with pytest.raises(ValueError):
        await transact(store, change_and_fail)
    assert await get_value(store, "a") == b"first"


async def test_a_failed_commit_discards_changes(store, tmp_path):
    await put_scope(store, "a", b"first")
    log = tmp_path / "hellig.db-wal"
    moved_log = log.rename(tmp_path / "moved")
    with pytest.raises(StoreError):
        await transact(store, change_value)
    moved_log.rename(log)
    assert await get_value(store, "a") == b"first"


async def test_an_exported_record_is_not_changed_later(store):
    def export_scope(unit):
        unit.exports_records = True
        return unit.sessions.get("a", "")

    await put_scope(store, "a", b"first")
    exported = await transact(store, export_scope)
    await transact(store, change_value)
    assert (exported.changes["x"][1], await get_value(store, "a")) == (b"first", b"changed")


@pytest.mark.parametrize(
    ("byte_count", "later_count"),
    [
        (1, record_cache.MAX_RECORD_COUNT),
        (record_cache.MAX_SMALL_BYTES, record_cache.MAX_LARGE_COUNT),
        (record_cache.MAX_LARGE_BYTES, 0),
    ],
)
async def test_the_cache_is_bounded(store, byte_count, later_count):
    def put_others(unit):
        for index in range(later_count):
            unit.sessions.put((str(index), ""), Scope("", {"x": (1, bytes(byte_count))}))

    await put_scope(store, "a", bytes(byte_count))
    first = await get_scope(store, "a")
    await transact(store, put_others)
    second = await get_scope(store, "a")
    assert second == first
    assert second is not first
