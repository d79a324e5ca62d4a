import asyncio
import contextlib

import pytest

from hellig.chat import Address, Post, markdown
from hellig_matrix import MatrixAdapter
from tests.adapters.inbox import RecordingInbox
from tests.matrix.fixtures import matrix, synapse  # noqa: F401


class Harness:
    """An adapter that listens to Synapse. Only the inbox's state outlives a restart."""

    def __init__(self, platform):
        self.platform, self.inbox = platform, RecordingInbox(platform)
        self._listening = None

    async def start(self):
        self.adapter = MatrixAdapter(self.platform.env)
        await self.adapter.open()
        start_count = len(self.inbox.caught_up_after)
        self._listening = asyncio.create_task(self.adapter.listen(self.inbox))
        self._listening.add_done_callback(lambda _: self.platform.changed())
        await self.wait_until(lambda: len(self.inbox.caught_up_after) > start_count)

    async def stop(self):
        if listening := self._listening:
            self._listening = None
            listening.cancel()
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await listening
            await self.adapter.close()

    async def restart(self):
        await self.stop()
        await self.start()

    async def wait_until(self, condition):
        """Wait for `condition`, or raise what ended `listen`."""
        await self.platform.until(lambda: condition() or self._listening.done(), timeout=60)
        if self._listening.done():
            self._listening.result()

    async def receive(self, action):
        """Return the `Message` for what `action` writes."""
        said = await action
        await self.wait_until(lambda: said.id in [message.id for message in self.inbox.messages])
        return next(m for m in reversed(self.inbox.messages) if m.id == said.id)

    async def send(self, to, text, *, key=None, **options):
        to = to if isinstance(to, Address) else Address(to.id, direct=to.is_direct)
        key = key or f"key-{self.platform.requests['send']}"
        return await self.adapter.send(to, Post(key=key, body=markdown.parse(text), **options))

    @property
    def texts(self):
        return [message.text for message in self.inbox.messages]


@pytest.fixture
async def stopped_bot(matrix):  # noqa: F811
    harness = Harness(matrix)
    yield harness
    await harness.stop()


@pytest.fixture
async def bot(stopped_bot):
    await stopped_bot.start()
    return stopped_bot
