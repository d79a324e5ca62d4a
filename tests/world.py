"""A real Bot, served in process to a loopback platform, on a controlled clock."""

import asyncio
import textwrap
import time

from hellig import Bot, Instruction, Program, Runtime
from hellig.testing.clock import ManualClock
from hellig.text import literal


class Scripted:
    """A compiler that knows some requests by heart, and echoes the others."""

    def __init__(self, **programs):
        self.programs = programs
        self.calls = []

    def compile(self, source, context=None):
        self.calls.append((source, context))
        return Program(
            source, self.programs.get(source, [Instruction.say(literal(f"echo {source}"))])
        )


class World:
    def __init__(self, platform, store_url, folder):
        self.platform, self.store_url, self.folder = platform, store_url, folder
        self.clock = ManualClock(time.time())
        self.engine = self._serving = None
        self._probed = asyncio.Event()

    async def serve(self, flows="", runtime=None, compiler=None, roles=None, env=None, **options):
        """Start a bot. `roles` lists people by name."""
        runtime = (runtime or Runtime()).register_tool("probe", self._probe, retry_safe=True)
        path = self.folder / "bot.flow"
        path.write_text(textwrap.dedent(flows) + '\nflow zz "Probe"\n  tool probe\n', "utf-8")
        people = {role: list(map(self.id, names)) for role, names in (roles or {}).items()}
        self.bot = Bot(runtime, compiler, path, people | {"probes": [self.id("zed")]}, **options)
        defaults = {"HELLIG_STORE": self.store_url, "HELLIG_ALLOW": "*", "HELLIG_PACING": "off"}
        self.settings = self.platform.env | defaults | (env or {})
        await self.start()

    async def start(self):
        self._stop, opened = asyncio.Event(), asyncio.Event()

        async def serve():
            try:
                async with self.bot.opened(settings=self.settings, clock=self.clock) as self.engine:
                    opened.set()
                    await self.engine.serve(self._stop)
            finally:
                opened.set()

        self._serving = asyncio.create_task(serve())
        await opened.wait()
        if self._serving.done():
            self._serving.result()
        await self.until(lambda: self.engine.platforms[self.platform.name].online)
        await self.platform.until(lambda: self.platform.connections)

    async def stop(self):
        if serving := self._serving:
            self._serving = None
            self._stop.set()
            await serving
            await self.until(lambda: not self.platform.connections)

    async def restart(self):
        await self.stop()
        await self.start()
        await self.settle()

    def id(self, person):
        return self.platform.person_id(person)

    async def _probe(self):
        self._probed.set()

    async def heard(self):
        """Return once the bot has taken in everything that was sent so far."""
        self._probed.clear()
        await self.platform.dm("zed", "zz")
        await asyncio.wait_for(self._probed.wait(), 20)
        await self.until(lambda: not self.inbox.arriving_count)

    @property
    def inbox(self):
        return self.engine.inboxes[self.platform.name]

    async def settle(self):
        """Return once the bot has also done all that it can do without the clock moving."""
        await self.heard()
        async with asyncio.timeout(30):
            await self.engine.idle()
            while self.inbox.sweep and not self.inbox.sweep.done():
                await asyncio.sleep(0.005)
            await self.engine.idle()

    async def rows(self, sql, *params):
        return await self.engine.dispatcher.submit(
            "", lambda b: b.unit.connection.execute(sql, *params)
        )

    write = rows

    async def until(self, condition, ticking=0):
        """Wait for something in another task, moving the clock by `ticking` meanwhile."""
        async with asyncio.timeout(30):
            while not condition():
                self.clock.advance(ticking)
                await asyncio.sleep(0.002)

    async def wait(self, seconds):
        self.clock.advance(seconds)
        await self.settle()

    async def do(self, action):
        """Let a person act; return the texts of the posts that this leads to."""
        before = len(self.platform.shown)
        self.said = await action
        await self.settle()
        return self.texts[before:]

    async def dm(self, person, text, **options):
        return await self.do(self.platform.dm(person, text, **options))

    async def mention(self, person, text, channel="ops", **options):
        return await self.do(self.platform.mention(person, channel, text, **options))

    async def reply(self, person, text, to=None, **options):
        return await self.do(self.platform.reply(person, to or self.last, text, **options))

    async def click(self, person, post, label, **options):
        return await self.do(self.platform.click(person, post, label, **options))

    async def scope(self, chat):
        return (await self.bot.session(chat)).scope

    @property
    def last(self):
        return self.platform.shown[-1]

    @property
    def texts(self):
        return [post.text for post in self.platform.shown]
