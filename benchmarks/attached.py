"""What `bot.attach_app` costs a host: `python -m benchmarks.attached [--quick] [PLATFORM ...]`.

It compares the CPU per message that is not Hellig's in a bare and an attached host, and then has
the attached host serve "three questions". It exits 1 if the overhead exceeds `MAX_OVERHEAD`.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.conversation import MESSAGES
from benchmarks.crowd import PLATFORMS, Crowd, crowd_on
from benchmarks.processes import ROOT, Lab, Process, running
from tests.postgres import Postgres

MAX_OVERHEAD = 0.10
BURST_SIZE = 100
WAITING_RUN_COUNT = 20


@contextlib.asynccontextmanager
async def run_host(
    lab: Lab, name: str, mode: str, store: str
) -> AsyncIterator[tuple[Crowd, Process]]:
    command = lab.hellig("benchmarks.bots.host", name, mode)
    async with crowd_on(name) as crowd:
        settings = crowd.platform.env | {"HELLIG_STORE": store}
        async with running(command, lab.new_folder(), settings) as process:
            await crowd.connected()
            yield crowd, process


async def read_cpu_seconds(crowd: Crowd) -> float:
    """Return the host's CPU time, once it has handled everything that was sent before."""
    return float((await crowd.receive_post(-1, crowd.platform.dm("person-1", "cpu"))).text)


async def measure_host_messages(crowd: Crowd, burst_count: int) -> float:
    """Return the CPU seconds per message, for DMs and channel messages in equal parts."""
    platform, cpu_before = crowd.platform, await read_cpu_seconds(crowd)
    for _ in range(burst_count):
        for index in range(BURST_SIZE // 2):
            await platform.dm(f"reader{index}", "Has anyone seen the release notes?")
            await platform.chatter(f"reader{index}", "ops", "They are in the usual channel.")
        await asyncio.sleep(0.02)
    return (await read_cpu_seconds(crowd) - cpu_before) / (burst_count * BURST_SIZE)


async def measure_platform(lab: Lab, name: str, store: str) -> float:
    """Print one platform's results, and return its overhead as a fraction."""
    async with (
        run_host(lab, name, "bare", store) as (bare, _),
        run_host(lab, name, "attached", store) as (attached, process),
    ):
        for _ in range(WAITING_RUN_COUNT):  # So that Hellig has questions open meanwhile.
            await attached.expect(attached.newcomer(), "hi", "Name?")
        # Alternating rounds, so that other load on the machine affects both alike.
        rounds = [
            [await measure_host_messages(crowd, lab.size(3, 1)) for crowd in (bare, attached)]
            for _ in range(lab.size(30, 3))
        ][1:]
        overhead = statistics.median(with_bot / alone for alone, with_bot in rounds) - 1
        alone, with_bot = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
        print(f"{name}, a host's message: {alone:.0f} µs bare, {with_bot:.0f} µs attached", end="")
        print(f" ({overhead:+.1%}, the median of {len(rounds)} rounds)")

        await attached.converse(lab.size(100, 10), 100)
        conversation_count = lab.size(500, 20)
        cpu_before, started_at = process.cpu_seconds(), time.perf_counter()
        await attached.converse(conversation_count, 100)
        message_count = conversation_count * MESSAGES
        rate = message_count / (time.perf_counter() - started_at)
        cpu = (process.cpu_seconds() - cpu_before) / message_count
        print(f"{name}, three questions: {cpu * 1e3:.2f} ms CPU a message, {rate:.0f} a second")
    return overhead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", choices=PLATFORMS)
    parser.add_argument("--quick", action="store_true", help="check that it runs; too noisy to use")
    parser.add_argument("--postgres", action="store_true", help="use a temporary PostgreSQL server")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix=".benchmark-", dir=ROOT) as directory,
        Postgres() if options.postgres else contextlib.nullcontext() as postgres,
    ):
        lab, overheads = Lab(Path(directory), options.quick), []
        for name in options.platforms or PLATFORMS:
            store = postgres.new_database() if postgres else "hellig.db"
            overheads.append(asyncio.run(measure_platform(lab, name, store)))
    if max(overheads) > MAX_OVERHEAD and not options.quick:
        sys.exit(f"The overhead of {max(overheads):.1%} exceeds {MAX_OVERHEAD:.0%}.")


if __name__ == "__main__":
    main()
