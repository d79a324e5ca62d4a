"""The rows of the table, on SQLite."""

import asyncio
import contextlib
import re
import shutil
import statistics
import sys
import time
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.conversation import MESSAGES, three_questions
from benchmarks.crowd import Crowd, crowd_on
from benchmarks.processes import CannotRun, Command, Lab, Process, peer, running
from benchmarks.results import Result, Target, alternate
from benchmarks.services import redis

ALONE = "benchmarks.bots.alone"
AIOGRAM = "aiogram with Redis"
CPU_ROUNDS = 9  # On shared cores, one round's CPU can differ from the next one's by half.
_parked: dict[Path, tuple[Path, dict[str, float]]] = {}


@contextlib.asynccontextmanager
async def online(
    lab: Lab, platform: str, bot: Command, settings: Mapping[str, str] = {}
) -> AsyncIterator[tuple[Crowd, Process]]:
    async with (
        crowd_on(platform) as crowd,
        running(bot, lab.new_folder(), {**crowd.platform.env, **settings}) as process,
    ):
        await crowd.connected()
        yield crowd, process


async def _cpu(lab: Lab, platform: str, bot: Command, settings: Mapping[str, str] = {}) -> float:
    conversations = lab.size(1000, 200)
    async with online(lab, platform, bot, settings) as (crowd, process):
        await crowd.converse(100, width=100)
        process.warmed_up()
        before = process.cpu_seconds()
        await crowd.converse(conversations, width=100)
        return (process.cpu_seconds() - before) * 1000 / (conversations * MESSAGES)


async def telegram(lab: Lab) -> list[Result]:
    async def aiogram() -> float:
        async with redis(lab) as url:
            return await _cpu(lab, "telegram", peer("aiogram_redis"), {"REDIS_URL": url})

    ours = partial(_cpu, lab, "telegram", lab.serve())
    figures = await alternate(lab, ours, aiogram, rounds=CPU_ROUNDS)
    target = Target("ratio", 0.3, 0.2)
    return [Result("Telegram, CPU per message", AIOGRAM, " ms", target, *figures)]


async def slack(lab: Lab) -> list[Result]:
    sides = (partial(_cpu, lab, "slack", bot) for bot in (lab.serve(), peer("bolt")))
    figures, target = await alternate(lab, *sides, rounds=CPU_ROUNDS), Target("ratio", 0.9, 0.7)
    return [Result("Slack, CPU per message", "bare Bolt", " ms", target, *figures)]


async def discord(lab: Lab) -> list[Result]:
    sides = (partial(_cpu, lab, "discord", bot) for bot in (lab.serve(), peer("discord_py")))
    figures, target = await alternate(lab, *sides, rounds=CPU_ROUNDS), Target("ratio", 1.15, 1.0)
    return [Result("Discord, CPU per message", "bare discord.py", " ms", target, *figures)]


async def engine(lab: Lab) -> list[Result]:
    async def cpu(command: Command) -> float:
        return (await lab.result(command))["cpu_ms"]

    size = lab.size(1000, 200)
    bots = lab.hellig(ALONE, "converse", size), peer("langgraph_sqlite", size)
    figures = await alternate(lab, *(partial(cpu, bot) for bot in bots), rounds=CPU_ROUNDS)
    work, target = "Engine alone, CPU per message", Target("ratio", 0.05, 0.03)
    return [Result(work, "LangGraph with SQLite", " ms", target, *figures)]


async def interfaces(lab: Lab) -> list[Result]:
    """Compare each way to write or use the bot with a flow file in DMs."""
    must_match = Target("ratio", 1.15, 1.05)
    variants = {
        "compiler": ("A compiler", must_match),
        "python": ("A Python flow", must_match),
        "channel": ("Channel threads", None),
        "clicks": ("A Python flow with clicks", None),
        "paced": ("Pacing and an access list", None),
    }
    size = lab.size(2000, 200)
    commands = [lab.hellig(ALONE, "converse_in_turns", size, name) for name in ("file", *variants)]
    [rounds] = await alternate(lab, partial(lab.interleave_commands, commands), rounds=CPU_ROUNDS)
    base, *figures = ([result["cpu_ms"] for result in side] for side in zip(*rounds, strict=True))
    return [
        Result(
            f"{name}, CPU per message", "flow file", " ms", target or Target("ratio"), ours, base
        )
        for (name, target), ours in zip(variants.values(), figures, strict=True)
    ]


async def instructions(lab: Lab) -> list[Result]:
    """Count machine instructions, which load does not move, as the difference of two runs."""
    if not shutil.which("valgrind"):
        raise CannotRun("Counting instructions needs valgrind. Install it, or name other rows.")

    async def count_total(variant: str, conversation_count: int) -> int:
        words = lab.hellig(ALONE, "converse", conversation_count, variant).words
        command = Command(["valgrind", "--tool=cachegrind", "--cache-sim=no", *words])
        async with running(command, lab.new_folder(), {"PYTHONHASHSEED": "0"}) as process:
            await process.ended()
        return int(re.findall(r"I\s+refs:\s+([\d,]+)", process.output())[-1].replace(",", ""))

    async def count_per_message(variant: str, size: int = 400) -> list[float]:
        small, large = await asyncio.gather(count_total(variant, 1), count_total(variant, size + 1))
        return [(large - small) / (size * MESSAGES) / 1e6]

    base, target = await count_per_message("file"), Target("ratio")
    return [
        Result(
            f"{name}, instructions per message",
            "flow file",
            " M",
            target,
            await count_per_message(variant),
            base,
        )
        for variant, name in (("compiler", "A compiler"), ("python", "A Python flow"))
    ]


async def reply(lab: Lab) -> list[Result]:
    async def median(bot: Command, settings: Mapping[str, str] = {}) -> float:
        async with online(lab, "telegram", bot, settings) as (crowd, process):
            await crowd.converse(10, width=1)
            process.warmed_up()
            return statistics.median(await crowd.reply_times(lab.size(50, 15)))

    async def aiogram() -> float:
        async with redis(lab) as url:
            return await median(peer("aiogram_redis"), {"REDIS_URL": url})

    figures = await alternate(lab, partial(median, lab.serve()), aiogram)
    return [Result("Reply time, median", AIOGRAM, " ms", Target("ratio", 1.0, 0.5), *figures)]


def _parked_count(lab: Lab) -> int:
    return lab.size(100_000, 5_000)


async def _park(lab: Lab) -> tuple[Path, dict[str, float]]:
    """Fill a store through the engine, once a run; return its folder and the memory it took."""
    if lab.folder not in _parked:
        folder, command = lab.new_folder(), lab.hellig(ALONE, "park", _parked_count(lab))
        _parked[lab.folder] = folder, await lab.result(command, folder)
    return _parked[lab.folder]


async def memory(lab: Lab) -> list[Result]:
    _, used = await _park(lab)
    work, target = f"Memory, {_parked_count(lab):,} parked", Target("excess", 15, 5)
    asleep = await lab.result(lab.hellig(ALONE, "sleep", _parked_count(lab)))
    sleeping = f"Memory, {_parked_count(lab):,} sleeping flows"
    return [
        Result(work, "100 parked", " MB", target, [used["many"]], [used["few"]]),
        Result(sleeping, "100 sleeping", " MB", target, [asleep["many"]], [asleep["few"]]),
    ]


async def restart(lab: Lab) -> list[Result]:
    (full, _), empty = await _park(lab), lab.new_folder()
    async with crowd_on("telegram") as crowd:

        async def first_reply(folder: Path) -> float:
            first, *rest = three_questions(person := crowd.newcomer())
            before = time.perf_counter()
            async with running(lab.serve(), folder, crowd.platform.env):
                await crowd.expect(person, *first)
                seconds = time.perf_counter() - before
                for exchange in rest:
                    await crowd.expect(person, *exchange)
                await crowd.connected()  # The next poll acknowledges the last message.
            return seconds

        await first_reply(empty)  # Creating a store is no part of a restart.
        none, many = await alternate(
            lab, partial(first_reply, empty), partial(first_reply, full), rounds=7
        )
    work = f"Restart to first reply, {_parked_count(lab):,} parked"
    return [Result(work, "none parked", " s", Target("ratio", 1.2, 1.0), many, none)]


async def turns(lab: Lab) -> list[Result]:
    count = lab.size(10_000, 500)
    cpu = await lab.result(lab.hellig(ALONE, "turns", count))
    work, target = f"CPU of turn {count:,} in one chat", Target("ratio", 1.2, 1.0)
    return [Result(work, "turn 10", " ms", target, [cpu["late"]], [cpu["early"]])]


async def startup(lab: Lab) -> list[Result]:
    async def connect(platform: str) -> float:
        before = time.perf_counter()
        async with online(lab, platform, lab.serve()) as (crowd, _):
            seconds = time.perf_counter() - before
            await crowd.converse(1, width=1)
        return seconds

    async def import_only(module: str) -> float:
        command = Command([sys.executable, "-c", f"import os, {module}; os._exit(0)"])
        before = time.perf_counter()
        async with running(command, lab.new_folder()) as process:
            await process.ended()
            return time.perf_counter() - before

    results, target = [], Target("excess", 0.5, 0.2)
    for platform, sdk in ("telegram", "telegram"), ("slack", "slack_bolt"), ("discord", "discord"):
        sides = partial(connect, platform), partial(import_only, sdk)
        figures = await alternate(lab, *sides, rounds=5)
        work = f"Start-up to connected, {platform.title()}"
        results.append(Result(work, f"`import {sdk}`", " s", target, *figures))
    return results
