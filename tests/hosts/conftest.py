import asyncio

import discord
import pytest
from yarl import URL

from hellig import Bot
from tests.conftest import PLATFORMS
from tests.forms.samples import Leave
from tests.hosts.apps import HOSTS
from tests.world import Scripted


class Deployment:
    """A loopback platform, and the hosts that are connected to it."""

    def __init__(self, host_class, platform):
        self.host_class, self.platform = host_class, platform
        self.compiler, self.hosts, self.received, self.tool_calls = Scripted(), [], [], []

    def create_bot(self):
        bot = Bot(compiler=self.compiler, roles={"leads": [self.platform.person_id("lee")]})

        @bot.flow
        async def intro(ctx):
            name = await ctx.ask("Name?")
            city = await ctx.ask("City?", choices=["Lund", "Oslo"])
            await ctx.say(f"{name} of {city}")

        @bot.flow
        async def nap(ctx):
            await ctx.say("Sleeping")
            await asyncio.sleep(0.7)
            await ctx.say("Awake")

        @bot.flow
        async def expense(ctx):
            await ctx.request_approval("Pay?", by="leads")
            await ctx.say("Paid")

        @bot.flow
        async def echo(ctx):
            await ctx.say("Listening")
            while True:
                await ctx.say(f"heard {(await ctx.receive_message()).text}")

        @bot.flow
        async def leave(ctx):
            request = await ctx.ask("When?", type=Leave)
            await ctx.say(f"Off until {request.last_day}")

        @bot.flow(allow="nobody")
        async def internal(ctx):
            await ctx.say("Internal")

        @bot.tool
        async def export():
            self.tool_calls.append("started")
            await asyncio.sleep(0.3)
            self.tool_calls.append("finished")

        @bot.flow
        async def report(ctx):
            await export()
            await ctx.say("Exported")

        return bot

    async def start(self):
        host = self.host_class(self.platform, self.create_bot(), self.received)
        await host.start()
        self.hosts.append(host)
        await self.wait_until(lambda: self.platform.connections)

    async def stop(self):
        while self.hosts:
            await self.hosts.pop().stop()
        await self.wait_until(
            lambda: self.platform.name == "telegram" or not self.platform.connections
        )

    async def wait_until(self, condition):
        try:
            async with asyncio.timeout(20):
                while not condition():
                    await asyncio.sleep(0.005)
        except TimeoutError:
            raise AssertionError(f"timed out with {self.texts=} {self.received=}") from None

    @property
    def texts(self):
        return [post.text for post in self.platform.shown]

    async def expect_post(self, action, text):
        """Await `action`, and return the first new post that contains `text`."""
        shown, start_index = self.platform.shown, len(self.platform.shown)
        await action
        await self.wait_until(lambda: any(text in post.text for post in shown[start_index:]))
        return next(post for post in shown[start_index:] if text in post.text)

    async def expect_host(self, action, text):
        """Await `action`, and check that it is the only new event that reaches the host."""
        count = len(self.received)
        result = await action
        await self.wait_until(lambda: len(self.received) > count)
        assert [event.endswith(text) for event in self.received[count:]] == [True]
        return result


@pytest.fixture(params=HOSTS)
def host_name(request):
    return request.param


@pytest.fixture
def store_url(request, tmp_path):
    if getattr(request, "param", "") == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "hellig.db")


@pytest.fixture
async def deployment(host_name, store_url, tmp_path, monkeypatch):
    """The environment has no platform token or URL: Hellig must use the host's."""
    monkeypatch.chdir(tmp_path)
    for name, value in {"STORE": store_url, "ALLOW": "*", "PACING": "off"}.items():
        monkeypatch.setenv(f"HELLIG_{name}", value)
    host_class = HOSTS[host_name]
    async with PLATFORMS[host_class.platform_name]() as platform:
        if platform.name == "discord":
            gateway_url = URL(platform.env["DISCORD_GATEWAY_URL"])
            monkeypatch.setattr(discord.http.Route, "BASE", platform.env["DISCORD_API_URL"])
            monkeypatch.setattr(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", gateway_url)
        yield (deployment := Deployment(host_class, platform))
        await deployment.stop()
    assert deployment.compiler.calls == []
