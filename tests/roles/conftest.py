import asyncio

import pytest

from hellig import Bot, Context
from tests.fakes.groups import PLATFORMS
from tests.world import World

FLOWS = """
flow deploy "Ship it"
  ask "Deploy?" choices=Approve,Deny by=oncall timeout=24h remind=10h -> verdict
  say "Verdict: {verdict}"

flow standup "Ask everyone"
  ask "News?" each=oncall timeout=1h default=none -> news
  say "All in: {news}"

flow restart "Restart it" allow=oncall
  say "Restarted."

flow hello "Greet"
  say "Hello."

flow wipe "Wipe it"
  tool wipe -> result
  say "{result}"

flow zz "Probe"
  tool probe
"""


class RoleWorld(World):
    async def serve_roles(self, roles, allow="*", compiler=None):
        (path := self.folder / "bot.flow").write_text(FLOWS)
        bot = self.bot = Bot(compiler=compiler, flows=path, roles=roles)
        bot.runtime.register_tool("probe", self._probe, retry_safe=True)
        bot.runtime.register_tool("wipe", lambda: "Wiped.", approve="oncall")

        @bot.flow
        async def access(ctx: Context) -> None:
            approval = await ctx.request_approval("Grant?", by="oncall", quorum=2)
            await ctx.say(f"Granted by {', '.join(map(str, approval.approvers))}.")

        @bot.flow
        async def members(ctx: Context) -> None:
            await ctx.say(f"Members: {', '.join(map(str, await ctx.get_members('oncall')))}.")

        self.settings = self.platform.env | {
            "HELLIG_STORE": self.store_url,
            "HELLIG_ALLOW": f"{allow},{self.id('zed')}",
            "HELLIG_PACING": "off",
        }
        await self.start()

    def get_dm_post(self, person):
        return [post for post in self.platform.shown if post.chat == self.platform.dm_id(person)][
            -1
        ]

    async def click_for_notice(self, person, post, label):
        """Return the private notice that the click leads to."""
        count = len(self.platform.notices)
        await self.click(person, post, label)
        await self.until(lambda: len(self.platform.notices) > count)
        return self.platform.notices[-1][1]


@pytest.fixture
def store_url(request, tmp_path):
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "hellig.db")


@pytest.fixture
async def world(platform_name, store_url, tmp_path, monkeypatch):
    # On a loaded machine, the real limit would turn private notices into posts.
    monkeypatch.setattr("hellig.engine.service.intake.CLICK_LOOKUP_SECONDS", 2)
    async with PLATFORMS[platform_name]() as platform:
        world = RoleWorld(platform, store_url, tmp_path)
        yield world
        await world.stop()


class RoleFunction:
    """An async role function that a test can block, break and count."""

    def __init__(self, world):
        self.world, self.call_count, self.error = world, 0, None
        self.unblocked = asyncio.Event()
        self.unblocked.set()

    async def __call__(self):
        self.call_count += 1
        await self.unblocked.wait()
        if self.error:
            raise self.error
        return list(map(self.world.id, self.world.platform.members))


@pytest.fixture
def function(world):
    return RoleFunction(world)
