"""Runs many scenarios at once against one server, so that they share its kills and start-ups."""

import asyncio
import contextlib
import json
import sqlite3
from pathlib import Path

from tests.process.server import Server, loopback_platforms, wait_until

APP = Path(__file__).with_name("app.py")
ROLES = {"release": ("rita", "ravi"), "team": ("tom", "tia", "tim")}
PEOPLE = ("ada", "bob", "cy", "dee", "eve", "fay")


@contextlib.asynccontextmanager
async def create_server(directory):
    """Yield a server, not yet started, that admits the people named above."""
    async with loopback_platforms() as platforms:

        def ids(people):
            return [platform.person_id(person) for platform in platforms for person in people]

        roles = {role: ids(people) for role, people in ROLES.items()}
        settings = {"ROLES": json.dumps(roles | {"staff": ids(PEOPLE)}), "HELLIG_PACING": "off"}
        (directory / "starts.log").touch()
        async with Server(APP, directory, platforms, settings) as server:
            yield server


async def wait_for_empty_outbox(server):
    """Wait until each post is known to be out: Telegram would repeat one that is not."""
    with contextlib.closing(sqlite3.connect(server.directory / "hellig.db")) as store:
        unsent = "SELECT 1 FROM threads WHERE unsent_count > 0"
        await wait_until(lambda: not store.execute(unsent).fetchall(), "an empty outbox")


class Conversation:
    """One conversation, as the people in it see it."""

    def __init__(self, platform, opener):
        self.platform, self.opener = platform, opener
        self._in_dm = opener.chat == platform.dm_id(opener.person)
        self._first_index, self._read_count = len(platform.shown), 0

    @property
    def posts(self):
        here = (
            post
            for post in self.platform.shown[self._first_index :]
            if post.chat == self.opener.chat
        )
        return [post for post in here if self._in_dm or post.root is self.opener]

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def expect_post(self, text):
        """Return the bot's next post, which must contain the text."""
        await self.platform.until(lambda: len(self.posts) > self._read_count, 40)
        self._read_count += 1
        self.last = self.posts[self._read_count - 1]
        assert text in self.last.text, self.texts
        return self.last

    async def answer(self, text, by=None):
        await self.platform.reply(by or self.opener.person, self.last, text)


class Client:
    """What one scenario can do on one platform."""

    def __init__(self, server, platform, barrier=None):
        self.platform, self._server, self._barrier = platform, server, barrier

    async def dm(self, person, text):
        return Conversation(self.platform, await self.platform.dm(person, text))

    async def mention(self, person, channel, text):
        return Conversation(self.platform, await self.platform.mention(person, channel, text))

    def name_job(self, name):
        """Name a tool call, so that each platform's are counted apart."""
        return f"{self.platform.name}-{name}"

    def count_starts(self, job):
        return (self._server.directory / "starts.log").read_text().split().count(job)

    async def wait_for_start(self, job, times=1):
        await wait_until(lambda: self.count_starts(job) >= times, f"{job} to start")

    def release_tool(self, job):
        (self._server.directory / f"{job}.go").touch()

    @contextlib.asynccontextmanager
    async def downtime(self):
        """Run the body between a `kill -9` and the next start."""
        await self._barrier.wait()
        yield
        await self._barrier.wait()

    async def kill_and_restart(self):
        async with self.downtime():
            pass


class RestartBarrier:
    """Kills or starts the server whenever every scenario that is still running waits for that."""

    def __init__(self, server):
        self._server = server
        self._waiting: list[asyncio.Future] = []

    async def wait(self):
        self._waiting.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    async def run_scenarios(self, scenarios):
        """Return the finished task of each scenario on each platform."""
        server = self._server
        await server.start()
        tasks = {
            (scenario, platform.name): asyncio.create_task(scenario(Client(server, platform, self)))
            for scenario in scenarios
            for platform in server.platforms
        }

        def count_running():
            return sum(not task.done() for task in tasks.values())

        while True:
            await wait_until(lambda: len(self._waiting) == count_running(), "the scenarios")
            if not self._waiting:
                return tasks
            if server.is_running:
                await wait_for_empty_outbox(server)
                await server.kill()
            else:
                await server.start()
            while self._waiting:
                self._waiting.pop().set_result(None)
