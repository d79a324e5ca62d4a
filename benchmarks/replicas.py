"""Hellig on PostgreSQL beside DBOS, and what each further replica costs the database."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import AsyncIterator
from functools import partial

import aiohttp
import psutil

from benchmarks.conversation import MESSAGES
from benchmarks.crowd import Crowd, crowd_on
from benchmarks.processes import CannotRun, Command, Lab, Process, peer, running
from benchmarks.results import Result, Target, alternate
from benchmarks.rows import CPU_ROUNDS, online
from benchmarks.services import free_port
from tests.postgres import NOT_INSTALLED, Postgres, find_programs


async def _ready(port: int) -> None:
    async with aiohttp.ClientSession() as http, asyncio.timeout(60):
        while True:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with http.get(f"http://127.0.0.1:{port}/readyz") as response:
                    if response.ok:
                        return
            await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def _cluster(
    lab: Lab, platform: str, store: str, count: int
) -> AsyncIterator[tuple[Crowd, list[Process]]]:
    async with crowd_on(platform) as crowd, contextlib.AsyncExitStack() as stack:
        bots = []
        for _ in range(count):
            port = free_port()
            settings = crowd.platform.env | {"HELLIG_STORE": store, "HELLIG_HTTP": str(port)}
            replica = running(lab.serve(), lab.new_folder(), settings)
            bots.append(await stack.enter_async_context(replica))
            await _ready(port)
        yield crowd, bots


def _get_database_cpu_seconds(postgres: Postgres) -> float:
    """Add up the server's processes, with those that have ended."""
    server = psutil.Process(int((postgres.data / "postmaster.pid").read_text().split()[0]))
    seconds = sum(server.cpu_times()[:4])
    for child in server.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return float(seconds)


async def _measure(
    lab: Lab, postgres: Postgres, crowd: Crowd, bots: list[Process], size: int
) -> tuple[float, float]:
    """Return the messages a second, and the database's CPU for each."""
    await crowd.converse(20, width=20)
    for bot in bots:
        bot.warmed_up()
    before, cpu = time.perf_counter(), _get_database_cpu_seconds(postgres)
    await crowd.converse(size, width=100)
    seconds, cpu = time.perf_counter() - before, _get_database_cpu_seconds(postgres) - cpu
    return size * MESSAGES / seconds, cpu * 1000 / (size * MESSAGES)


async def _measure_reply_time(lab: Lab, bot: Command, settings: dict[str, str]) -> float:
    async with online(lab, "telegram", bot, settings) as (crowd, process):
        await crowd.converse(20, width=20)
        process.warmed_up()
        return statistics.median(await crowd.reply_times(lab.size(20, 8)))


async def replicas(lab: Lab) -> list[Result]:
    if not find_programs():
        raise CannotRun(NOT_INSTALLED)

    async def hellig(platform: str, count: int) -> tuple[float, float]:
        async with _cluster(lab, platform, postgres.new_database(), count) as (crowd, bots):
            return await _measure(lab, postgres, crowd, bots, lab.size(1000, 100))

    def create_dbos() -> tuple[Command, dict[str, str]]:
        return peer("dbos_postgres"), {"DATABASE_URL": postgres.new_database(migrated=False)}

    async def dbos() -> tuple[float, float]:
        async with online(lab, "telegram", *create_dbos()) as (crowd, bot):
            return await _measure(lab, postgres, crowd, [bot], lab.size(200, 100))

    # One replica polls Telegram, whereas Slack spreads its events over all of them.
    sides = [partial(hellig, "telegram", 1), *(partial(hellig, "slack", n) for n in (1, 2, 4))]
    # Unlike /tmp it is a real disk, and unlike the project's directory its user can reach it.
    with Postgres(inside="/var/tmp") as postgres:
        figures = await alternate(lab, dbos, *sides)
        reply_times = await alternate(
            lab,
            lambda: _measure_reply_time(
                lab, lab.serve(), {"HELLIG_STORE": postgres.new_database()}
            ),
            lambda: _measure_reply_time(lab, *create_dbos()),
            rounds=CPU_ROUNDS,
        )
    theirs, ours, one, *more = ([*map(list, zip(*rounds, strict=True))] for rounds in figures)
    return [
        Result(
            "PostgreSQL, messages", "DBOS", "/s", Target("multiple", 10, 15), ours[0], theirs[0]
        ),
        Result("PostgreSQL, reply time", "DBOS", " ms", Target("ratio", 0.5, 0.3), *reply_times),
        *(
            Result(
                f"Database CPU per message, {count} replicas",
                "1 replica",
                " ms",
                Target("ratio"),
                many[1],
                one[1],
            )
            for count, many in zip((2, 4), more, strict=True)
        ),
    ]
