"""The rows that need no network: `python -m benchmarks.bots.alone WORK SIZE` prints JSON."""

import asyncio
import json
import os
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import psutil
import uvloop

from benchmarks import profiling
from benchmarks.bots.app import bot
from benchmarks.bots.variants import VARIANTS
from benchmarks.bots.wire import Wire, served
from benchmarks.conversation import at_a_time, report_cpu, report_flow_cpu, three_questions
from hellig import Bot, Context, Instruction, Program
from hellig.engine.service.engine import Engine


async def converse(conversations: int, variant: str = "file") -> None:
    bot, wire, settings = VARIANTS[variant]()
    async with served(bot, wire, None, **settings):
        await report_cpu(wire.exchange, conversations, profiling.discard_warm_up)


async def converse_in_turns(conversations: int, variant: str) -> None:
    """Standard input is a socket, on which `Lab.interleave_commands` grants each turn."""
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=os.dup(0)))

    async def wait_for_turn() -> None:
        writer.write(b".")
        await reader.readexactly(1)

    bot, wire, settings = VARIANTS[variant]()
    async with served(bot, wire, None, **settings):
        await report_cpu(wire.exchange, conversations, profiling.discard_warm_up, wait_for_turn)


async def tools(flow_count: int) -> None:
    """Start each flow by a message, and take its result from its post."""
    bot = Bot()

    @bot.tool
    async def do_nothing(number: int) -> int:
        return number

    @bot.flow
    async def go(ctx: Context, start: str) -> None:
        number = int(start)
        for _ in range(3):
            number = await do_nothing(number + 1)
        await ctx.say(str(number))

    async def run_flow(number: int) -> int:
        return int(await wire.exchange(number, f"go start={number}"))

    async with served(bot, wire := Wire()):
        await report_flow_cpu(run_flow, flow_count, profiling.discard_warm_up)


async def sleep(run_count: int) -> None:
    """Leave Python flows sleeping, and report the memory used."""
    bot = Bot()

    @bot.flow
    async def go(ctx: Context) -> None:
        await ctx.say("Sleeping")
        await asyncio.sleep(86400)

    async with served(bot, wire := Wire()) as engine:
        await _report_memory(
            engine, lambda person: wire.expect(person, "go", "Sleeping"), run_count
        )


async def _report_memory(
    engine: Engine, start: Callable[[int], Awaitable[None]], count: int
) -> None:
    megabytes = []
    for people in (range(100), range(100, count + 1)):
        await at_a_time(100, start, people)
        await engine.idle()
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    print(json.dumps({"few": megabytes[0], "many": megabytes[1]}))


async def park(conversations: int) -> None:
    """Leave conversations waiting at their first question, and report the memory used."""
    async with served(bot, wire := Wire()) as engine:
        await _report_memory(
            engine, lambda person: wire.expect(person, "hi", "Name?"), conversations
        )
        for text, reply in three_questions(0)[1:]:  # The longest parked must still be there.
            await wire.expect(0, text, reply)


class Noting:
    """A compiler, so that each turn reads the history as well as adding to it."""

    async def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        return Program(source, [Instruction.set("last", source), Instruction.say("Noted {last}")])


async def turns(count: int) -> None:
    """Take late turns in one chat, alternating with tenth turns in others."""
    others = range(1, 1 + min(count // 10, 200))
    async with served(Bot(compiler=Noting()), wire := Wire()) as engine:

        async def turn(person: int, number: int) -> float:
            before = time.process_time()
            await wire.expect(person, f"item {number}", f"Noted item {number}")
            await engine.idle()
            return (time.process_time() - before) * 1000

        for number in range(1, count):
            await turn(0, number)
        for person in others:
            for number in range(1, 10):
                await turn(person, number)
        profiling.discard_warm_up()
        pairs = [(await turn(person, 10), await turn(0, count + person - 1)) for person in others]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    print(json.dumps({"early": early, "late": late}))


if __name__ == "__main__":
    works: list[Callable[..., Any]] = [converse, converse_in_turns, tools, sleep, park, turns]
    work = next(work for work in works if work.__name__ == sys.argv[1])
    uvloop.run(work(int(sys.argv[2]), *sys.argv[3:]))
