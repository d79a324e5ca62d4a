"""What idle Slack workspaces cost: `python -m benchmarks.workspaces [COUNT]`.

It installs the app in COUNT loopback workspaces, and compares `hellig serve` on that store with
one that has a single installation. It exits 1 if the workspaces add over 20 MB for each 1,000.
"""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator
from itertools import batched
from pathlib import Path

import aiohttp
import psutil

from benchmarks.services import free_port
from tests.fakes.slack_oauth import FakeSlackApp, Workspace, fetch_page

MAX_MEGABYTES_PER_WORKSPACE = 20 / 1000
ROUND_COUNT, MESSAGE_COUNT, CONCURRENCY = 3, 200, 20
APP = """
from hellig import Bot

bot = Bot()

@bot.flow
async def ping(ctx):
    await ctx.say("pong")
"""


@contextlib.asynccontextmanager
async def serve_bot(slack: FakeSlackApp, store: Path) -> AsyncIterator[tuple[psutil.Process, str]]:
    """Yield the bot's process and URL once it is ready."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    settings = slack.env | {
        "HELLIG_STORE": str(store),
        "HELLIG_HTTP": str(port),
        "HELLIG_PACING": "off",
        "HELLIG_LOG_LEVEL": "warning",
        "SLACK_INSTALL_ALLOW": "*",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    command = sys.executable, "-m", "hellig", "serve", "app.py"
    process = await asyncio.create_subprocess_exec(*command, cwd=store.parent, env=settings)
    try:
        async with asyncio.timeout(120):
            while True:
                with contextlib.suppress(aiohttp.ClientConnectionError):
                    if (await fetch_page(f"{url}/readyz")).ok:
                        break
                await asyncio.sleep(0.05)
        slack.request_url = f"{url}/slack/events"
        yield psutil.Process(process.pid), url
    finally:
        slack.request_url = ""
        process.terminate()
        await process.wait()


def get_cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def get_megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


async def send_ping(workspace: Workspace, person: str) -> None:
    post_count = len(workspace.shown)
    await workspace.dm(person, "ping")
    await workspace.until(lambda: len(workspace.shown) > post_count, timeout=60)


async def measure_start(slack: FakeSlackApp, store: Path, workspace: Workspace) -> list[float]:
    """Return start-up CPU in seconds, memory in MB, and CPU per message in milliseconds."""
    async with serve_bot(slack, store) as (process, _):
        start_seconds = get_cpu_seconds(process)
        await send_ping(workspace, "ada")
        cpu_before = get_cpu_seconds(process)
        for _ in range(MESSAGE_COUNT):
            await send_ping(workspace, "ada")
        message_seconds = (get_cpu_seconds(process) - cpu_before) / MESSAGE_COUNT
        return [start_seconds, get_megabytes(process), message_seconds * 1000]


async def run_benchmark(directory: Path, count: int) -> bool:
    (directory / "app.py").write_text(APP)
    stores = directory / "one.db", directory / "many.db"
    async with FakeSlackApp(http=True) as slack:
        workspaces = [slack.add_workspace(f"T{index:05}") for index in range(count + 1)]
        groups = workspaces[:1], workspaces[1:]
        for store, group in zip(stores, groups, strict=True):
            async with serve_bot(slack, store) as (_, url):
                for batch in batched(group, CONCURRENCY, strict=False):
                    responses = await asyncio.gather(*(slack.install(each, url) for each in batch))
                    assert all(response.ok for response in responses)
        samples: tuple[list[list[float]], ...] = [], []
        for _ in range(ROUND_COUNT):
            for store, group, rows in zip(stores, groups, samples, strict=True):
                rows.append(await measure_start(slack, store, group[0]))
        async with serve_bot(slack, stores[1]) as (process, _):
            await send_ping(groups[1][0], "ada")
            megabytes_before = get_megabytes(process)
            for batch in batched(groups[1], CONCURRENCY, strict=False):
                await asyncio.gather(*(send_ping(each, "ada") for each in batch))
            used_megabytes = get_megabytes(process) - megabytes_before
    one, many = (list(map(statistics.median, zip(*rows, strict=True))) for rows in samples)
    print(f"| Median of {ROUND_COUNT} | 1 workspace | {count:,} workspaces |\n|---|---|---|")
    labels = "Start-up CPU, s", "Memory, MB", "CPU per message, ms"
    for label, single, multiple in zip(labels, one, many, strict=True):
        print(f"| {label} | {single:.2f} | {multiple:.2f} |")
    print(f"\nAfter a conversation in each workspace, memory has grown by {used_megabytes:.1f} MB.")
    return max(many[1] - one[1], used_megabytes) <= MAX_MEGABYTES_PER_WORKSPACE * count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        workspace_count = int(sys.argv[1]) if sys.argv[1:] else 1000
        sys.exit(not asyncio.run(run_benchmark(Path(path), workspace_count)))
