"""What a tool or an agent may do under a Bot, and for how long."""

import asyncio

import pytest

from hellig import Agent, Bot, Instruction, Runtime
from tests.world import Scripted


async def test_a_tool_may_say_and_read_but_not_ask_or_write(world, caplog):
    runtime = Runtime(scope={"company": "Acme"})
    runtime.register_tool(
        "tell", lambda: runtime.io.say(f"{runtime.scope['x']} {runtime.scope['company']}")
    )
    runtime.register_tool("ask", lambda: runtime.io.ask("?"))
    runtime.register_tool("write", lambda: runtime.scope.update(x=2))
    programs = {name: [Instruction.set("x", 1), Instruction.tool(name)] for name in runtime.tools}
    await world.serve(runtime=runtime, compiler=Scripted(**programs))
    assert await world.dm("ada", "tell") == ["1 Acme"]
    for name, cause in [("ask", "cannot ask under a Bot"), ("write", "not change it")]:
        assert "Something went wrong" in (await world.dm("ada", name))[0]
        assert cause in caplog.text
    with pytest.raises(RuntimeError, match="each run has its own"):
        runtime.scope  # noqa: B018


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_tool_that_an_agent_calls_is_recorded_before_it_starts(world, is_async):
    runtime = Runtime()

    def charge():
        sql = "SELECT value FROM idempotency_keys"
        return str(world.engine.store.run_blocking(lambda connection: connection.execute(sql)))

    async def async_agent(prompt):
        return runtime.tools["charge"]()

    agent = async_agent if is_async else lambda prompt: runtime.tools["charge"]()
    runtime.register_tool("charge", charge).register_agent(Agent("a", runtime=agent))
    await world.serve('flow go "G"\n  call a x -> out\n  say "{out}"', runtime)
    assert await world.dm("ada", "go") == ["[('charge',)]"]


async def test_an_agent_cannot_skip_a_tools_approval(world):
    ran, runtime = [], Runtime()
    runtime.register_tool("drop", lambda: ran.append(1), approve="starter")
    runtime.register_agent(Agent("a", runtime=lambda prompt: runtime.tools["drop"]()))
    await world.serve('flow go "G"\n  call a x', runtime)
    assert "needs approval" in (await world.dm("ada", "go"))[0]
    assert ran == []


def test_a_tool_that_needs_approval_does_not_run_from_outside_a_run():
    runtime = Runtime().register_tool("drop", print, approve="starter").register_tool("len", len)
    Bot(runtime)
    assert runtime.tools["len"] is len
    with pytest.raises(RuntimeError, match="needs approval"):
        runtime.tools["drop"]()


async def test_a_tool_past_its_time_limit_ends_the_run(world):
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Event().wait()

    await world.serve('flow go "G"\n  tool hang', Runtime().register_tool("hang", hang))
    await world.platform.dm("ada", "go")
    await started.wait()
    await world.until(lambda: world.texts, ticking=60)
    assert "hang took too long, so its outcome is unknown" in world.last.text
