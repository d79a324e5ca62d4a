"""Events that share a transaction, or that its time limit moves to the next."""

import asyncio
import gc
import weakref

import pytest

from hellig.chat import Address, Message
from hellig.engine.dispatch.signals import LOCK, send_signal
from hellig.store.queries import read_last_signal_id
from tests.world import Scripted

FLOW = 'flow go "G"\n  ask "First?" -> a\n  say "Got {a}"\n'


def create_message(world, index, person, text):
    chat = world.platform.dm_id(person).partition(":")[2]
    address, sender = Address(chat, direct=True), world.id(person)
    return Message(id=str(index), order=index, address=address, sender=sender, text=text)


@pytest.mark.parametrize("budget_seconds", [0, 60])
async def test_a_burst_is_applied_once_and_in_order(world, monkeypatch, budget_seconds):
    monkeypatch.setattr("hellig.engine.batch.BUDGET_SECONDS", budget_seconds)
    await world.serve(FLOW)
    await world.dm("ada", "go a=0")
    messages = [create_message(world, 10**6 + n, "ada", f"go a={n}") for n in range(1, 46)]
    texts = await world.do(asyncio.gather(*map(world.inbox.accept, messages * 2)))
    assert texts == [f"Got {n}" for n in range(1, 46)]


async def test_a_failed_event_is_freed(world):
    class EventError(Exception):
        pass

    def raise_error(batch):
        raise EventError

    await world.serve(FLOW)
    future = world.engine.dispatcher.submit("", raise_error)
    await asyncio.wait([future])
    reference = weakref.ref(future.exception())
    del future
    await world.settle()
    gc.collect()
    assert reference() is None


async def test_a_compiler_sees_the_turns_that_ended_in_its_own_batch(world):
    await world.serve(FLOW, compiler=(compiler := Scripted()))
    await world.dm("ada", "go a=0")
    messages = [create_message(world, 10**6 + n, "ada", f"go a={n}") for n in (1, 2)]
    await world.do(world.inbox.accept(*messages, create_message(world, 10**6 + 3, "ada", "next")))
    [(_, context)] = compiler.calls
    replies = [item["content"] for item in context["history"] if item["role"] == "assistant"]
    assert replies == ["Got 0", "Got 1", "Got 2"]


async def test_a_start_skips_only_the_signals_before_it_in_its_batch(world):
    await world.serve()

    def read_around_signal(batch):
        before = read_last_signal_id(batch.unit)
        send_signal(batch, "deployed ", b"", "")
        return before, read_last_signal_id(batch.unit)

    assert await world.engine.dispatcher.submit(LOCK, read_around_signal) == (0, 1)
