import asyncio
from functools import partial

from hellig.engine import limits
from hellig.store import retention
from hellig.store.tables import IDEMPOTENCY_KEYS
from tests.engine.helpers import prune_store


async def test_old_ids_and_unused_files_are_pruned(world):
    flows = 'flow up "U"\n  ask "?" type=file -> kept\n  ask "?" type=file -> _dropped'
    await world.serve(flows)
    await world.dm("ada", "up")
    for data in (b"kept", b"dropped"):
        await world.dm("ada", "", file=("a.bin", "application/octet-stream", data))
    world.clock.advance(limits.ROUTE_SECONDS + 1)
    await prune_store(world)
    assert await world.rows("SELECT 1 FROM routes UNION SELECT 1 FROM threads") == []
    assert await world.rows("SELECT data FROM files") == [(b"kept",)]


async def test_a_key_that_is_renewed_in_prunings_batch_is_kept(world):
    def claim_key(batch, lifetime):
        is_unused = not batch.unit.get_key("chat", "key")
        batch.unit.put_key("chat", "key", lifetime)
        return is_unused

    def delete_expired_keys(batch):
        retention.delete_expired(batch.unit.connection, IDEMPOTENCY_KEYS, ("", ""), batch.now)

    await world.serve()
    submit = partial(world.engine.dispatcher.submit, "chat")
    assert await submit(claim_key, -1)
    assert await asyncio.gather(submit(claim_key, 60), submit(delete_expired_keys)) == [True, None]
    assert not await submit(claim_key, 60)
