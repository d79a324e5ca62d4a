import asyncio

import pytest

from hellig import Bot
from tests.matrix.platform import SynapsePlatform
from tests.matrix.synapse import Synapse

pytestmark = pytest.mark.synapse


async def test_a_post_that_keeps_losing_to_the_accounts_rate_limit_does_not_back_off(world, matrix):
    await world.serve('flow hi "H"\n  say hello')
    matrix.fail_sends(*[5] * 8)
    await world.mention("ada", "hi")
    for _ in range(8):
        await world.wait(5.1)
    assert world.texts == ["hello"]


async def test_every_post_arrives_in_order_under_synapses_default_rate_limits(tmp_path):
    flows = tmp_path / "count.flow"
    lines = [f"line {number}" for number in range(6)]
    flows.write_text('flow count "C"\n' + "".join(f'  say "{line}"\n' for line in lines))
    with Synapse(tmp_path / "synapse", has_default_rate_limits=True) as synapse:
        async with SynapsePlatform(synapse) as matrix:
            settings = {"HELLIG_STORE": str(tmp_path / "hellig.db"), "HELLIG_ALLOW": "*"}
            chats, stop = [matrix.dm_id("ada"), matrix.channel_id("ops")], asyncio.Event()
            async with Bot(flows=flows).opened(settings=matrix.env | settings) as engine:
                serving = asyncio.create_task(engine.serve(stop))
                try:
                    await matrix.until(lambda: matrix.connections, 60)
                    await matrix.dm("ada", "count")
                    await matrix.mention("ada", "ops", "count")
                    await matrix.until(lambda: len(matrix.shown) == 2 * len(lines), 90)
                finally:
                    stop.set()
                    await serving
    assert matrix.requests["status 429"] > 0
    for chat in chats:
        assert [post.text for post in matrix.shown if post.chat == chat] == lines
