"""Keeps one bot busy on all three platforms, and watches its memory, threads and file handles."""

import asyncio
import contextlib
import gc
import statistics
import sys
from collections.abc import Sequence

from benchmarks import report
from benchmarks.crowd import PLATFORMS, Crowd, crowd_on
from benchmarks.processes import Lab, running

# What each may gain from the second quarter to the last. Pools and caches fill in the first.
ALLOWANCES = {"Memory, MB": 5, "Threads": 3, "File handles": 10}
_SAMPLES = 80
_VISITORS = 15  # On each platform.


async def _visit(crowd: Crowd) -> None:
    """A newcomer talks, clicks, lets a question time out, and leaves another open."""
    await crowd.converse(1, width=1)
    question = await crowd.expect(person := crowd.newcomer(), "order", "Size?")
    await crowd.click(person, question, "Large", "Ordered LARGE large")
    await crowd.expect(person, "nudge", "Still there?")
    await crowd.hear(person, "Heard nobody")
    await crowd.expect(person, "hi", "Name?")


def quarters(samples: Sequence[float]) -> list[float]:
    size = len(samples) // 4
    return [statistics.median(samples[n * size : (n + 1) * size]) for n in range(4)]


async def run(lab: Lab, minutes: float) -> tuple[str, bool]:
    samples: list[tuple[float, ...]] = []

    async def keep_visiting(crowd: Crowd) -> None:
        while len(samples) < _SAMPLES:
            await _visit(crowd)

    async with contextlib.AsyncExitStack() as stack:
        crowds = [await stack.enter_async_context(crowd_on(name)) for name in PLATFORMS]
        settings = {name: value for c in crowds for name, value in c.platform.env.items()}
        command = lab.serve("soak_app.py")
        bot = await stack.enter_async_context(running(command, lab.new_folder(), settings))
        async with asyncio.TaskGroup() as group:
            for crowd in crowds:
                await crowd.connected()
                for _ in range(_VISITORS):
                    group.create_task(keep_visiting(crowd))
            while len(samples) < _SAMPLES:
                await asyncio.sleep(minutes * 60 / _SAMPLES)
                gc.freeze()  # The platforms keep every post, and scanning those stalls them.
                usage = bot.usage
                samples.append(
                    (usage.memory_info().rss / 1e6, usage.num_threads(), usage.num_fds())
                )
                if len(samples) % 8 == 0:
                    print("{:.1f} MB, {} threads, {} handles".format(*samples[-1]), file=sys.stderr)

    rows = []
    for (name, allowance), series in zip(
        ALLOWANCES.items(), zip(*samples, strict=True), strict=True
    ):
        medians = quarters(series)
        verdict = "flat" if medians[3] - medians[1] <= allowance else "GROWS"
        rows.append([name, *(f"{round(median, 1):g}" for median in medians), verdict])
    table = report.table(("Median", "First quarter", "Second", "Third", "Last", "Verdict"), rows)
    replies = sum(crowd.replies for crowd in crowds)
    summary = f"{replies:,} replies checked in {minutes:g} minutes."
    return f"{table}\n\n{summary}", all(row[-1] == "flat" for row in rows)
