"""A failure costs one run and one notice."""

import logging
import re
import sys

import pytest

from hellig import Agent, Instruction, Runtime, secrets
from tests.world import Scripted


def raise_error(*args):
    raise ValueError("disk on fire")


@pytest.mark.parametrize("request_", ["tool", "agent", "exit", "unknown", "compiler"])
async def test_a_failure_gives_one_notice_with_an_id_found_in_the_log(world, caplog, request_):
    runtime = (
        Runtime()
        .register_tool("t", lambda: raise_error())
        .register_tool("exit", lambda: sys.exit(3))
    )
    runtime.register_agent(Agent("a", runtime=raise_error))
    compiler = Scripted(
        tool=[Instruction.tool("t"), Instruction.say("after")],
        agent=[Instruction.call("a", "x")],
        exit=[Instruction.tool("exit")],
        unknown=[Instruction.tool("nope")],
        compiler=None,
    )
    await world.serve(runtime=runtime, compiler=compiler)
    (notice,) = await world.dm("ada", request_)
    id = re.fullmatch(r"Something went wrong, so I stopped. \(error (\w+)\)", notice)[1]
    assert f"Run {id} failed" in caplog.text
    assert [run.id async for run in world.engine.operations.iterate_runs("failed")] == [id]
    assert await world.dm("ada", "hello") == ["echo hello"]


async def test_secrets_reach_no_log_chat_or_store(world, caplog):
    key = "sk-live-0123456789abcdefghij"
    secrets.protect(key)

    def leak(prompt):
        raise RuntimeError(f"bad key {key}")

    runtime = Runtime().register_agent(Agent("a", runtime=leak))
    runtime.register_tool("t", lambda: {"key": key})
    program = [Instruction.tool("t", "x"), Instruction.say("{x}"), Instruction.ask("?", "y")]
    compiler = Scripted(fail=[Instruction.call("a", "x")], tell=program)
    caplog.set_level(logging.DEBUG, "hellig")
    await world.serve(runtime=runtime, compiler=compiler)
    for text in ("fail", "tell", key):
        await world.dm("ada", text)
    tables = ("threads", "turns", "sessions", "audit", "programs", "runs", "journal")
    stored = [await world.rows(f"SELECT * FROM {table}") for table in tables]
    assert "bad key [secret]" in caplog.text
    assert key not in caplog.text + repr(world.texts) + repr(stored)
