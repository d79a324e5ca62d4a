import asyncio
import contextlib
import socket
import time

import pytest

from hellig import Bot, Context
from hellig.testing.clock import ManualClock
from tests.fakes.slack_oauth import FakeSlackApp


def create_bot(roles=None):
    bot = Bot(roles={"leads": []} | (roles or {}))

    @bot.flow
    async def ping(ctx: Context):
        await ctx.say(f"pong {ctx.user.id}")

    @bot.flow
    async def color(ctx: Context):
        await ctx.say(f"Chose {await ctx.ask('Which?', choices=['red', 'blue'])}")

    @bot.flow
    async def deploy(ctx: Context):
        await ctx.request_approval("Deploy?", by="leads")
        await ctx.say("Deployed")

    @bot.flow
    async def roster(ctx: Context):
        await ctx.say(" ".join(person.id for person in await ctx.get_members("leads")))

    return bot


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def wait_for_text(workspace, text, count=1):
    """Return the last post that contains `text`, once there are `count` of them."""

    def find_posts():
        return [post for post in workspace.shown if text in post.text][count - 1 :]

    return (await workspace.until(find_posts))[-1]


class Replica:
    def __init__(self, slack, store_url, bot, settings):
        port = find_free_port()
        self.slack, self.bot, self.url = slack, bot, f"http://127.0.0.1:{port}"
        self.clock = ManualClock(time.time())
        self.settings = slack.env | {
            "HELLIG_STORE": store_url,
            "HELLIG_HTTP": str(port),
            "HELLIG_PACING": "off",
            "SLACK_INSTALL_ALLOW": "*",
        }
        self.settings |= settings
        self._stack = contextlib.AsyncExitStack()

    async def start(self):
        opening = self.bot.opened(settings=self.settings, clock=self.clock)
        self.engine = await self._stack.enter_async_context(opening)
        task = asyncio.create_task(self.engine.serve(stop := asyncio.Event()))
        self._stack.push_async_callback(asyncio.wait_for, task, 30)
        self._stack.callback(stop.set)
        async with asyncio.timeout(20):
            while not self.engine.platforms["slack"].online:
                assert not task.done(), task.result()
                await asyncio.sleep(0.005)
        if self.slack.http:
            self.slack.request_url = f"{self.url}/slack/events"
        return self

    async def stop(self):
        await self._stack.aclose()

    async def install(self, team, **options):
        workspace = self.slack.workspaces.get(team) or self.slack.add_workspace(team, **options)
        response = await self.slack.install(workspace, self.url)
        assert response.status == 200, await response.text()
        return workspace

    async def wait_until_idle(self):
        await self.slack.until(lambda: not self.slack.events.unacked)
        await self.engine.idle()

    async def read_records(self):
        sql = "SELECT name, value FROM adapter_state WHERE name > 'slack installation' AND name < ?"
        rows = await self.engine.store.read(lambda db: db.execute(sql, "slack j"))
        return {name.split()[-1]: bytes(value) for name, value in rows}


@pytest.fixture
def transport():
    return "http"


@pytest.fixture
async def slack(transport):
    async with FakeSlackApp(http=transport == "http") as server:
        yield server


@pytest.fixture
async def serve(slack, store_url):
    """Start a replica. Keywords override its settings."""
    replicas = []

    async def serve(bot=None, **settings):
        replicas.append(replica := Replica(slack, store_url, bot or create_bot(), settings))
        return await replica.start()

    yield serve
    for replica in replicas:
        await replica.stop()
