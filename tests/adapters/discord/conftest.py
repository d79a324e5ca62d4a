import asyncio
import itertools

import pytest

from hellig.chat import Post
from hellig.chat.markdown import parse
from hellig_discord import DiscordAdapter, identify
from tests.adapters.inbox import RecordingInbox
from tests.fakes.discord import FakeDiscord

_keys = itertools.count()


def create_post(text, **fields):
    return Post(**{"key": f"key{next(_keys)}", "body": parse(text), **fields})


def strip_prefix(id):
    return id.removeprefix("discord:")


class Bots:
    """Starts adapters against one loopback Discord, and stops them all."""

    def __init__(self, discord):
        self.discord = discord
        self.inbox = RecordingInbox(discord)
        self.adapters = []
        self.listen_tasks = []

    async def open(self, **settings):
        self.adapters.append(adapter := DiscordAdapter(self.discord.env | settings))
        await adapter.open()
        return adapter

    def create_inbox(self, state=None):
        """Switch to the inbox of another process, whose store holds `state`."""
        self.inbox = RecordingInbox(self.discord, self.inbox.commands)
        self.inbox.state = {} if state is None else state

    async def listen(self, adapter=None, **settings):
        adapter = adapter or await self.open(**settings)
        before = len(self.inbox.connections)
        self.listen_tasks.append(asyncio.create_task(adapter.listen(self.inbox)))
        await self.discord.until(lambda: len(self.inbox.connections) > before)
        return adapter

    async def wait_for_message(self, said):
        messages = self.inbox.messages
        return (await self.discord.until(lambda: [m for m in messages if m.id == said.id]))[0]

    async def stop(self):
        for task in self.listen_tasks:
            task.cancel()
        await asyncio.gather(*self.listen_tasks, return_exceptions=True)
        for adapter in self.adapters:
            await adapter.close()
        self.listen_tasks, self.adapters = [], []


@pytest.fixture(autouse=True)
def short_identify_interval(monkeypatch):
    monkeypatch.setattr(identify, "IDENTIFY_INTERVAL", 0)


@pytest.fixture
async def discord():
    async with FakeDiscord() as server:
        yield server


@pytest.fixture
async def bots(discord):
    started = Bots(discord)
    yield started
    await started.stop()


@pytest.fixture
async def adapter(bots):
    return await bots.listen()
