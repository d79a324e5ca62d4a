"""Limits on a thread's inbox and on a person's message rate."""

import asyncio

from hellig import Agent, Runtime
from hellig.engine import limits


async def test_cancel_bypasses_a_full_queue_and_stops_the_call_in_flight(world):
    stopped = asyncio.Event()

    async def hang(prompt):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    runtime = Runtime().register_agent(Agent("a", runtime=hang))
    await world.serve('flow go "G"\n  call a x\nflow nop "N"\n  done', runtime)
    await world.platform.dm("ada", "go")
    await world.heard()
    for _ in range(limits.QUEUED_MESSAGES + 1):
        await world.platform.dm("ada", "nop")
    await world.until(lambda: world.texts)
    assert "Too many messages are queued" in world.last.text
    assert await world.dm("ada", "/cancel") == ["Cancelled."]
    assert stopped.is_set()


async def test_a_flood_from_one_person_is_deferred_with_one_notice(world):
    await world.serve('flow nop "N"\n  done', env={"HELLIG_PACING": "on"})
    for n in range(limits.MESSAGES_PER_MINUTE + 5):
        await world.platform.dm("ada", "nop")
        if n % 50 == 0:
            await world.settle()
    await world.settle()
    assert world.texts == ["That is too many messages. I will get to the rest shortly."]
