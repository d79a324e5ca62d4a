"""No corrupt row blocks a chat."""

import msgspec
import pytest

from hellig import Instruction
from tests.engine.helpers import ASK_FLOW
from tests.world import Scripted


@pytest.mark.parametrize("fraction", [0, 0.5])
@pytest.mark.parametrize(
    "table, column",
    [
        ("sessions", "data"),
        ("threads", "data"),
        ("programs", "data"),
        ("turns", "transcript"),
        ("runs", "data"),
    ],
)
async def test_a_corrupt_row_is_set_aside_and_the_chat_goes_on(
    world, caplog, table, column, fraction
):
    await world.serve(ASK_FLOW, compiler=Scripted())
    for person, text in [("ada", "ask"), ("ada", "Ada"), ("ada", "ask"), ("ben", "ask")]:
        await world.dm(person, text)
    condition = {"threads": "key", "runs": "ended_at IS NULL AND chat"}.get(table, "chat")
    where, prefix = f"WHERE {condition} LIKE ?", world.platform.dm_id("ada") + "%"
    ((blob,),) = await world.rows(f"SELECT {column} FROM {table} {where}", prefix)
    corrupt = blob[: int(len(blob) * fraction)]
    await world.write(f"UPDATE {table} SET {column} = ? {where}", corrupt, prefix)
    await world.restart()  # A running engine has the program in its cache.
    await world.dm("ada", "Ada")
    assert await world.dm("ada", "hello") == ["echo hello"]
    assert await world.rows("SELECT data FROM set_aside") == [(corrupt,)]
    assert "Set aside" in caplog.text
    assert await world.dm("ben", "Ben") == ["hi Ben"]


@pytest.mark.parametrize("data", [5, {"a": 5}, [{"a": "b"}]])
@pytest.mark.parametrize("target", ["turns SET transcript", "turns SET data", "sessions SET data"])
async def test_a_row_that_loads_but_has_the_wrong_shape_is_set_aside(world, target, data):
    await world.serve(compiler=Scripted(go=[Instruction.set("n", 1), Instruction.say("{n}")]))
    await world.dm("ada", "go")
    [(chat,)] = await world.rows("SELECT chat FROM sessions")
    await world.write(f"UPDATE {target} = ? WHERE chat = ?", msgspec.msgpack.encode(data), chat)
    assert await world.dm("ada", "go") == ["1"]
    assert await world.scope(chat) == {"n": 1}
    assert await world.rows("SELECT data FROM set_aside") == [(msgspec.msgpack.encode(data),)]


async def test_reset_works_without_loading_the_session(world):
    await world.serve(ASK_FLOW)
    await world.dm("ada", "ask")
    await world.dm("ada", "Ada")
    await world.write("UPDATE sessions SET data = ?", b"junk")
    assert "reset" in (await world.dm("ada", "/reset"))[0]
    assert await world.rows("SELECT 1 FROM sessions UNION SELECT 1 FROM set_aside") == []
