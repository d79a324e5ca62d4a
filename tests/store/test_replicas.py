"""Two bots on one PostgreSQL, seen from the chat."""

import asyncio

import pytest

from hellig import Runtime
from hellig.chat import Address, Message
from hellig.store import StoreError
from tests.fakes.slack import FakeSlack
from tests.store.queries import wait_until
from tests.world import World

FLOWS = """
    flow order "Order"
      ask "Name?" -> name
      ask "City?" -> city
      say "{name} of {city}"

    flow deploy "Deploy"
      tool deploy -> result
      say "Deployed {result}"
"""


class Pair:
    def __init__(self, platform, urls, directory):
        self.platform = platform
        self.first, self.second = self.both = [World(platform, url, directory) for url in urls]
        self.clock = self.second.clock = self.first.clock
        self.second._probed = self.first._probed
        self.deploy_count, self.deployed = 0, asyncio.Event()

    async def deploy(self):
        self.deploy_count += 1
        await self.deployed.wait()
        return "v2"

    async def serve(self, *worlds, flows=FLOWS, **options):
        for world in worlds or self.both:
            await world.serve(flows, Runtime().register_tool("deploy", self.deploy), **options)

    async def stop(self, world):
        if serving := world._serving:
            world._serving = None
            world._stop.set()
            await world.until(serving.done, ticking=0.01)
            await serving

    async def wait_for_text(self, text, ticking=0):
        await self.first.until(lambda: any(text in t for t in self.first.texts), ticking)


@pytest.fixture
async def pair(short_timeouts, proxy, postgres_url, tmp_path):
    """The first replica reaches the database through the proxy."""
    await (platform := FakeSlack()).start()
    yield (pair := Pair(platform, [proxy.url, postgres_url], tmp_path))
    proxy.resume()
    pair.deployed.set()
    await asyncio.gather(*map(pair.stop, pair.both))
    await platform.stop()
    assert platform.violations == []


async def test_any_replica_takes_any_step(pair):
    await pair.serve(pair.first)
    await pair.platform.dm("ada", "order")
    await pair.wait_for_text("Name?")
    await pair.serve(pair.second)
    await pair.stop(pair.first)
    await pair.platform.dm("ada", "Ada")
    await pair.wait_for_text("City?")
    await pair.first.start()
    await pair.stop(pair.second)
    await pair.platform.dm("ada", "Lund")
    await pair.wait_for_text("Lund")
    assert pair.first.texts == ["Name?", "City?", "Ada of Lund"]


async def test_a_frozen_replicas_tool_is_reported_once_and_its_result_dropped(pair, proxy):
    await pair.serve(pair.first)
    await pair.platform.dm("ada", "deploy")
    await wait_until(lambda: pair.deploy_count)
    proxy.pause()
    await pair.serve(pair.second)
    await pair.wait_for_text("outcome is unknown")
    pair.deployed.set()
    proxy.resume()
    await pair.first.until(lambda: pair.first.engine.is_quiet, ticking=0.01)
    await pair.stop(pair.second)
    await pair.platform.dm("ada", "order")
    await pair.wait_for_text("Name?", ticking=0.01)
    assert (pair.deploy_count, len(pair.first.texts)) == (1, 2)


async def test_a_tool_outlives_a_long_crash_of_the_database(pair, postgres, proxy):
    await pair.serve(pair.first)
    await pair.platform.dm("ada", "deploy")
    await wait_until(lambda: pair.deploy_count)
    await pair.serve(pair.second)
    await asyncio.to_thread(postgres.stop, "immediate")
    pair.deployed.set()
    await asyncio.sleep(1.6)  # Until every heartbeat is stale.
    await asyncio.to_thread(postgres.start)
    await pair.wait_for_text("Deployed v2", ticking=0.01)
    assert (pair.deploy_count, pair.first.texts) == (1, ["Deployed v2"])


async def test_a_stopping_replica_finishes_a_tool_that_outlasts_its_lease(pair):
    await pair.serve(pair.first)
    await pair.platform.dm("ada", "deploy")
    await wait_until(lambda: pair.deploy_count)
    await pair.serve(pair.second)
    asyncio.get_running_loop().call_later(2, pair.deployed.set)
    await pair.stop(pair.first)
    await pair.wait_for_text("Deployed v2")
    assert (pair.deploy_count, pair.first.texts) == (1, ["Deployed v2"])


async def test_schedules_and_timers_fire_once(pair):
    flows = f"""
        flow check "Check" cron="0 * * * *" chat={pair.platform.channel_id("ops")}
          ask "All well?" timeout=1m default=silence -> answer
          say "Heard {{answer}}"
    """
    await pair.serve(flows=flows)
    await pair.second.settle()
    pair.clock.advance(3600)
    await pair.wait_for_text("All well?")
    await pair.second.settle()
    await pair.wait_for_text("Heard silence", ticking=1)
    for world in pair.both:
        await world.settle()
    assert [text.split("\n")[0] for text in pair.first.texts] == ["All well?", "Heard silence"]


async def test_replicas_share_one_rate_limit(pair):
    await pair.serve(env={"HELLIG_PACING": "on"})
    chat = pair.platform.channel_id("ops")
    for world in pair.both * 3:
        await world.bot.start("order", chat=chat)
    for posted in (3, 4, 5, 6):  # A burst of three, and then one a second.
        for world in pair.both:
            await world.until(lambda world=world: world.engine.is_quiet)
        await pair.platform.until(lambda posted=posted: len(pair.platform.shown) >= posted)
        assert len(pair.platform.shown) == posted
        await pair.first.until(lambda: all(world.engine.is_quiet for world in pair.both))
        pair.clock.advance(1.01)


async def test_a_step_taken_with_a_message_that_is_not_stored_has_no_effect(pair):
    await pair.serve(pair.second)
    await pair.second.write("ALTER TABLE routes ADD CONSTRAINT refuse CHECK (false) NOT VALID")
    message = Message(
        id="1", order=1, address=Address("D1", direct=True), sender="slack:U1", text="deploy"
    )
    with pytest.raises(StoreError, match="refuse"):
        await pair.second.inbox.accept(message)
    await pair.stop(pair.second)
    assert (pair.deploy_count, pair.second.texts) == (0, [])
