"""People on a loopback platform, who check every reply that they get."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable

from benchmarks.conversation import WrongReply, at_a_time, check, three_questions
from tests.fakes.discord import FakeDiscord
from tests.fakes.platform import FakePlatform, Shown
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

PLATFORMS = {"telegram": FakeTelegram, "slack": FakeSlack, "discord": FakeDiscord}
_PATIENCE = 60


class Crowd:
    def __init__(self, platform: FakePlatform) -> None:
        self.platform = platform
        self.replies = 0
        self.unexpected: list[str] = []
        self._expected: dict[str, asyncio.Future[Shown]] = {}
        self._people = itertools.count()
        platform.on_post = self._read

    async def _read(self, post: Shown) -> None:
        if waiting := self._expected.pop(post.chat, None):
            waiting.set_result(post)
        else:
            self.unexpected.append(post.text)

    async def connected(self, bots: int = 1) -> None:
        await self.platform.until(lambda: self.platform.connections >= bots, _PATIENCE)

    def newcomer(self) -> int:
        return next(self._people)

    async def expect(self, person: int, text: str, reply: str) -> Shown:
        return await self.hear(person, reply, self.platform.dm(f"person{person}", text))

    async def click(self, person: int, post: Shown, label: str, reply: str) -> Shown:
        return await self.hear(person, reply, self.platform.click(f"person{person}", post, label))

    async def hear(self, person: int, reply: str, cause: Awaitable[object] | None = None) -> Shown:
        """Return the next post in a person's DM, which must be `reply`."""
        post = await self.receive_post(person, cause, repr(reply))
        check(post.text, reply)
        self.replies += 1
        return post

    async def receive_post(
        self, person: int, cause: Awaitable[object] | None, description: str = "A reply"
    ) -> Shown:
        waiting: asyncio.Future[Shown] = asyncio.get_running_loop().create_future()
        self._expected[self.platform.dm_id(f"person{person}")] = waiting
        if cause:
            await cause
        try:
            async with asyncio.timeout(_PATIENCE):
                return await waiting
        except TimeoutError:
            raise WrongReply(f"{description} did not come in {_PATIENCE} s.") from None

    async def converse(self, conversations: int, width: int) -> None:
        async def talk(_: int) -> None:
            for text, reply in three_questions(person := self.newcomer()):
                await self.expect(person, text, reply)

        await at_a_time(width, talk, range(conversations))

    async def reply_times(self, conversations: int) -> list[float]:
        """Hold one conversation at a time, and return each reply's delay in milliseconds."""
        times = []
        for _ in range(conversations):
            for text, reply in three_questions(person := self.newcomer()):
                await asyncio.sleep(0.01)  # As for a person, the bot has finished its last step.
                before = time.perf_counter()
                await self.expect(person, text, reply)
                times.append((time.perf_counter() - before) * 1000)
        return times


@contextlib.asynccontextmanager
async def crowd_on(name: str) -> AsyncIterator[Crowd]:
    platform = PLATFORMS[name]()
    if isinstance(platform, FakeDiscord):
        platform.gateway.heartbeat_ms = 41_250  # Discord's own.
    await platform.start()
    try:
        yield (crowd := Crowd(platform))
    finally:
        await platform.stop()
    check(crowd.unexpected + platform.violations, [])
