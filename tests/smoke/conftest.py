import asyncio
import contextlib
import json
from pathlib import Path

import aiohttp
import pytest

from hellig import Bot

FLOW = """
flow intro "Say hello"
  ask "Name?" -> name
  ask "City?" choices=Lund,Oslo -> city
  say "{name} lives in {city}."
"""


@pytest.fixture
def serve(tmp_path):
    """Serve the flow with these settings; the block begins once the platform is connected."""
    (tmp_path / "intro.flow").write_text(FLOW)
    defaults = {"HELLIG_STORE": str(tmp_path / "bot.db"), "HELLIG_ALLOW": "*"}

    @contextlib.asynccontextmanager
    async def serve(settings):
        async with Bot(flows=tmp_path).opened(settings=defaults | settings) as engine:
            stop = asyncio.Event()
            serving = asyncio.create_task(engine.serve(stop))
            try:
                async with asyncio.timeout(20):
                    while not all(platform.online for platform in engine.platforms.values()):
                        assert not serving.done()
                        await asyncio.sleep(0.02)
                yield
            finally:
                stop.set()
                await serving

    return serve


@contextlib.asynccontextmanager
async def stand_in(platform, seed=None):
    """Run a stand-in under Node.js, and yield its URL and a client for it."""
    script = Path(__file__).with_name("stand_in.js")
    node = await asyncio.create_subprocess_exec(
        "node", script, platform, json.dumps(seed), stdout=asyncio.subprocess.PIPE
    )
    try:
        url = (await node.stdout.readline()).decode().strip()
        assert url, "The stand-in did not start. Run `make smoke`, which installs it."
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            yield url, http
    finally:
        if node.returncode is None:
            node.terminate()
        await node.wait()


async def wait_for_post(read_posts, text):
    """Wait for the bot's latest post to hold this text, and return that post."""
    for _ in range(400):
        if (posts := await read_posts()) and text in posts[-1]["text"]:
            return posts[-1]
        await asyncio.sleep(0.05)
    raise AssertionError(f"No {text!r} in {posts}")
