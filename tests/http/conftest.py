import asyncio
import contextlib
import socket
from dataclasses import dataclass

import aiohttp
import pytest

from hellig import Bot, Runtime
from hellig.engine.service.engine import Engine
from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

TOKEN = "loopback-http-token-0123456789"
FLOWS = """
flow intro "Say hello"
  ask "Name?" -> name
  say "Hello, {name}."

flow alert "Report an alert"
  say "Alert: {summary}"

flow ship "Ask for a release"
  ask "Where?" choices=staging,prod -> env
  ask "Ship to {env}?" choices=Approve,Deny by=anyone -> decision

flow work "Run a tool"
  tool work -> result
  say "{result}"
"""


@dataclass
class Served:
    engine: Engine
    http: aiohttp.ClientSession
    stop: asyncio.Event

    async def get(self, path):
        async with self.http.get(path) as response:
            return response.status, await response.json()

    async def post(self, path, **request):
        async with self.http.post(path, **request) as response:
            return response.status, await response.text()

    async def until_readiness(self, status):
        async with asyncio.timeout(20):
            while (answer := await self.get("/readyz"))[0] != status:
                await asyncio.sleep(0.01)
        return answer[1]

    @contextlib.asynccontextmanager
    async def unwritable_store(self):
        """Have SQLite itself refuse every write, as it does on a full disk."""
        await self.engine.idle()
        await self.engine.store.scrub()  # No commit is in flight after this.
        self.engine.store.database.execute("PRAGMA query_only=ON")
        yield
        self.engine.store.database.execute("PRAGMA query_only=OFF")


@pytest.fixture
def port():
    """A free port, left in TIME_WAIT so that no server asking for any port is given it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return server.getsockname()[1]


@pytest.fixture(params=[FakeSlack, FakeDiscord, FakeTelegram], ids=lambda fake: fake.name)
async def platform(request):
    async with request.param() as fake:
        yield fake


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture
def serve(tmp_path, port):
    """Serve a real bot with these settings; the block begins once it reports being ready."""
    (tmp_path / "bot.flow").write_text(FLOWS)
    defaults = {
        "HELLIG_STORE": str(tmp_path / "bot.db"),
        "HELLIG_ALLOW": "*",
        "HELLIG_PACING": "off",
        "HELLIG_HTTP": str(port),
        "HELLIG_HTTP_TOKEN": TOKEN,
    }

    @contextlib.asynccontextmanager
    async def serve(settings, work=lambda: "Done.", ready=True, python_flow=None):
        bot = Bot(Runtime().register_tool("work", work), flows=tmp_path / "bot.flow")
        if python_flow:
            bot.flow(python_flow)
        async with (
            bot.opened(settings=defaults | settings) as engine,
            aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http,
        ):
            served = Served(engine, http, asyncio.Event())
            serving = asyncio.create_task(engine.serve(served.stop))
            try:
                if ready:
                    await served.until_readiness(200)
                yield served
            finally:
                served.stop.set()
                await serving

    return serve
