"""An answer that the platform will not deliver again is still found in its history."""

import asyncio
from types import SimpleNamespace

import pytest

from hellig.engine.service.engine import Engine
from hellig.store import StoreError, store_at
from tests.machine.instance import Compiler
from tests.machine.platform import MemoryAdapterWithHistory, MemoryPlatform
from tests.machine.test_machine import Conversations
from tests.process.server import wait_until


@pytest.fixture
def asked():
    """A machine with a question open in a channel. Its end checks that the answer was taken."""
    machine = Conversations()
    machine.start(keeps_history=True)
    machine.write(2, "ask", 200)
    assert machine.threads[2].posts
    yield machine
    machine.teardown()


def test_an_answer_is_recovered_after_the_history_has_failed_for_a_while(asked):
    asked.crash_now()
    asked.platform.failing_histories = 10
    asked.write(2, "work", 60)
    for _ in range(20):
        asked.wait(6, 60)
    assert not asked.list_unanswered()


def test_an_answer_that_the_store_refused_is_recovered_without_a_new_connection(asked):
    inbox = asked.instance.engine.inboxes["memory"]
    asked.platform.write(asked.threads[2], "answer")
    asked.fail_commits(1)
    with pytest.raises(StoreError):
        asked.instance.run_until_complete(inbox.accept(asked.platform.unacknowledged.pop()))
    asked.wait(6, 200)
    assert not asked.list_unanswered()


class Standby(MemoryAdapterWithHistory):
    async def listen(self, inbox):
        await asyncio.Event().wait()


async def test_a_replica_catches_up_on_a_gap_that_another_has_noticed(postgres_url):
    platform = MemoryPlatform(keeps_history=True)
    thread = next(iter(platform.threads.values()))

    def replica():
        adapter = Standby(
            platform, SimpleNamespace(has_crashed=False, pass_crash_point=lambda point: None)
        )
        return Engine(
            store_at(postgres_url),
            compiler=Compiler(),
            adapters=[adapter],
            allowed=frozenset("*"),
            serving=True,
        )

    # One only listens, so that every step falls to the other.
    async with replica() as listener, replica() as worker:
        serving = asyncio.create_task(worker.serve(stop := asyncio.Event()))
        try:
            inbox = listener.inboxes["memory"]
            await inbox.connected("bot")
            platform.write(thread, "ask")
            await inbox.accept(*thread.written)
            await wait_until(lambda: thread.posts, "the question", 20)
            platform.write(thread, "answer")
            await inbox.connected("bot")
            await wait_until(lambda: thread.posts[1:], "the answer to be found", 10)
        finally:
            stop.set()
            await serving
    assert thread.posts[1].text == f"got {thread.written[1].text}"
