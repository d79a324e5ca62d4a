import threading

import pytest

from hellig import Bot
from tests.fakes.openai import Answer, calls
from tests.frameworks.test_approvals import REFUND


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "platform_name, create_agent",
    [("slack", "pydantic-ai"), ("discord", "openai-agents"), ("telegram", "langgraph")],
    indirect=True,
)
async def test_each_segment_streams_and_ends_as_one_post(world, create_agent, shop, model):
    first_gate, second_gate = threading.Event(), threading.Event()
    model.will(
        calls(REFUND, text="Refunding it now.", gate=first_gate),
        Answer("**Done** and `paid`.", gate=second_gate),
    )
    await world.serve()
    await world.stop()
    agent, probe_bot = create_agent(shop), world.bot
    world.bot = Bot(probe_bot.runtime, flows=world.folder / "bot.flow")

    @world.bot.flow
    async def support(ctx):
        await ctx.run_agent(agent, "Refund A1", approve=world.id("bob"), stream=True)

    await world.start()
    await world.platform.mention("ada", "ops", "support")
    await world.until(lambda: world.texts, ticking=0.01)
    assert world.texts == ["Refunding"]
    first_gate.set()
    await world.settle()
    assert world.texts[0] == "Refunding it now."
    assert "Run refund?" in world.texts[1]

    await world.platform.click("bob", world.last, "Approve")
    await world.until(lambda: len(world.texts) == 3, ticking=0.01)
    assert world.texts[2] == "Done"
    second_gate.set()
    await world.settle()
    assert (world.texts[2:], world.last.streaming) == (["Done and paid."], False)
    assert shop.calls == [("refund", "A1", 40)]
