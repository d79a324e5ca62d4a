"""A chat's variables are bounded, and a large scope behaves like a small one."""

import random

import pytest

from hellig import File, Instruction, Runtime
from hellig.engine import limits
from hellig.engine.runs.variables import SNAPSHOT_PAST_BYTES
from tests.engine.helpers import forget_chat, prune_store
from tests.world import Scripted

BULK = "x" * SNAPSHOT_PAST_BYTES


WAIT = [Instruction.ask("Ready?", "_ready"), Instruction.say("It was {word}")]


def build_large_scope(word):
    return [Instruction.set("bulk", word + BULK), Instruction.set("word", word)]


class Editing(Runtime):
    def _op_drop(self, name):
        self.scope.pop(name, None)


async def test_a_full_scope_drops_its_oldest_and_says_which(world):
    many = [Instruction.set(f"v{n}", n) for n in range(limits.SCOPE_VARIABLES + 2)]
    big = [Instruction.set(f"big{n}", "x" * 900) for n in range(3)]
    await world.serve(compiler=Scripted(many=many, big=big))
    assert (await world.dm("ada", "many"))[0].endswith("oldest: v0, v1.")
    assert (await world.dm("ada", "big"))[0].endswith("oldest: v2, v3, v4.")
    assert len(await world.scope(world.platform.dm_id("ada"))) == limits.SCOPE_VARIABLES


async def test_a_waiting_run_keeps_its_own_copy_until_it_ends(world):
    await world.serve(
        compiler=Scripted(old=build_large_scope("old"), new=build_large_scope("new"), wait=WAIT)
    )
    await world.mention("ada", "old")
    await world.mention("ada", "wait")
    question = world.last
    await world.mention("ben", "new")
    await world.mention("ben", "new")
    assert await world.rows("SELECT count(*) FROM scope_snapshots") == [(2,)]
    await world.restart()
    assert await world.reply("ada", "yes", to=question) == ["It was old"]
    assert await world.rows("SELECT count(*) FROM scope_snapshots") == [(1,)]
    assert (await world.scope(world.platform.channel_id("ops")))["word"] == "new"


async def test_a_small_turn_stores_little_beside_a_large_scope(world):
    await world.serve(
        compiler=Scripted(old=build_large_scope("old"), one=[Instruction.set("n", 1)], wait=WAIT)
    )
    for text in ("old", "one", "wait"):
        await world.dm("ada", text)
    sql = "SELECT length(data) FROM sessions UNION ALL SELECT length(data) FROM programs"
    assert [size < 1000 for (size,) in await world.rows(sql)] == [True, True]


async def test_any_turns_leave_what_a_dict_would(world, monkeypatch):
    monkeypatch.setattr(limits, "SCOPE_VARIABLES", 4)
    rng, expected, turns = random.Random(1), {}, {}
    for turn in range(25):
        name, value = rng.choice("abcdef"), rng.choice([None, turn, turn, f"{turn}{BULK}"])
        expected = {key: old for key, old in expected.items() if key != name}
        step = Instruction("drop", {"name": name})
        if value is not None:
            step = Instruction.set(name, value)
            expected = dict([*expected.items(), (name, value)][-4:])
        turns[f"t{turn}"] = step, expected
    await world.serve(runtime=Editing(), compiler=Scripted(**{k: [v[0]] for k, v in turns.items()}))
    for text, (_, expected) in turns.items():
        await world.dm("ada", text)
        scope = await world.scope(world.platform.dm_id("ada"))
        assert list(scope.items()) == list(expected.items())


async def test_a_dropped_variable_shows_its_default_again(world):
    compiler = Scripted(
        old=build_large_scope("old"), drop=[Instruction("drop", {"name": "word"})], wait=WAIT
    )
    await world.serve(runtime=Editing(scope={"word": "unset"}), compiler=compiler)
    for text in ("old", "drop", "wait"):
        await world.dm("ada", text)
    await world.restart()
    assert await world.dm("ada", "yes") == ["It was unset"]


async def test_a_file_in_a_large_scope_outlives_pruning(world):
    runtime = Runtime().register_tool("make", lambda: File("r.txt", b"receipt"))
    put, get = (
        [Instruction.tool("make", "file"), *build_large_scope("old")],
        [Instruction.say("{file}")],
    )
    await world.serve(runtime=runtime, compiler=Scripted(put=put, get=get))
    await world.dm("ada", "put")
    await world.wait(2 * limits.DAY)
    await prune_store(world)
    await world.dm("ada", "get")
    assert world.last.files == {"r.txt": b"receipt"}


@pytest.mark.parametrize("how", ["reset", "forget"])
async def test_erasing_a_chat_erases_its_large_scope(world, how):
    await world.serve(compiler=Scripted(old=build_large_scope("old"), wait=WAIT))
    await world.dm("ada", "old")
    await world.dm("ada", "wait")
    if how == "reset":
        await world.dm("ada", "/reset")
    else:
        await forget_chat(world, world.platform.dm_id("ada"))
    assert await world.rows("SELECT id FROM scope_snapshots") == []


async def test_a_corrupt_large_scope_is_set_aside_and_the_chat_goes_on(world):
    await world.serve(
        compiler=Scripted(old=build_large_scope("old"), new=build_large_scope("new"), wait=WAIT)
    )
    await world.dm("ada", "old")
    await world.dm("ada", "wait")
    await world.write("UPDATE scope_snapshots SET data = ?", b"junk")
    await world.restart()
    assert "lost my place" in (await world.dm("ada", "yes"))[0]
    assert await world.rows("SELECT data FROM set_aside") == [(b"junk",)]
    await world.dm("ada", "new")
    assert (await world.scope(world.platform.dm_id("ada")))["word"] == "new"
