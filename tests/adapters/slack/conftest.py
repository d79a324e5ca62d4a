import asyncio
import itertools

import pytest

from hellig.chat import Command, Post
from hellig.chat.markdown import parse
from hellig_slack import SlackAdapter
from tests.adapters.inbox import RecordingInbox
from tests.fakes.slack import FakeSlack


@pytest.fixture
async def slack():
    async with FakeSlack() as server:
        yield server


@pytest.fixture
async def adapter(slack):
    adapter = SlackAdapter(slack.env)
    await adapter.open()
    yield adapter
    await adapter.close()


@pytest.fixture
async def inbox(slack, adapter):
    inbox = RecordingInbox(slack, [Command("deploy", "Ship a service")])
    listening = asyncio.create_task(adapter.listen(inbox))
    await slack.until(lambda: inbox.connections)
    yield inbox
    assert not listening.done(), listening.exception()
    listening.cancel()
    await asyncio.wait([listening])


@pytest.fixture
def wait_for_acks(slack, inbox):
    """Wait until all that was delivered is acknowledged, and return the last message."""

    async def wait_for_acks():
        await slack.until(lambda: not slack.events.unacked)
        return inbox.messages[-1] if inbox.messages else None

    return wait_for_acks


@pytest.fixture
def create_post():
    keys = itertools.count()

    def create_post(text, **fields):
        return Post(body=parse(text), **{"key": f"key{next(keys)}"} | fields)

    return create_post
