import asyncio

import pytest

from hellig.chat import Command, Post
from hellig.chat.markdown import parse
from hellig_telegram import TelegramAdapter
from tests.adapters.inbox import RecordingInbox
from tests.fakes.telegram import FakeTelegram

COMMANDS = (Command("Deploy-app", "Ship it"), Command("help", ""))


def post(text, **fields):
    return Post(key="key1", body=parse(text), **fields)


@pytest.fixture
async def telegram():
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
def inbox(telegram):
    return RecordingInbox(telegram, COMMANDS)


@pytest.fixture
def settings(telegram):
    return telegram.env


@pytest.fixture
async def adapter(settings):
    adapter = TelegramAdapter(settings)
    await adapter.open()
    yield adapter
    await adapter.close()


@pytest.fixture
async def listen(adapter, inbox):
    tasks = []

    def start():
        tasks.append(asyncio.create_task(adapter.listen(inbox)))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def received(telegram, inbox, listen):
    """Return all messages so far, once every update is acknowledged."""
    tasks = []

    async def drain():
        if not tasks:
            tasks.append(listen())
        await telegram.until(lambda: not telegram.updates)
        return inbox.messages

    return drain
