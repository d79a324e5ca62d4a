"""Compares the console's pages over 1,000 and 1,000,000 finished runs.

Run `python -m benchmarks.console`. It exits 1 if a page's median time more than doubles.
"""

import argparse
import asyncio
import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator

import aiohttp
from aiohttp import web

from hellig import Bot
from hellig.chat import Address
from hellig.engine.limits import DAY, ENDED_RUN_SECONDS
from hellig.http.server import create_application, set_up_runner
from hellig.state.runs import Run
from hellig.store import Store, tables
from hellig.store.base import Connection
from hellig.store.unit_of_work import encode_run

TOKEN = "benchmark-console-token"
BASELINE_COUNT = 1000
REQUEST_COUNT = 21
MAX_RATIO = 2
# Each filter matches a full page in both stores, or nothing in either.
PAGES = {
    "All runs": "",
    "By status": "?status=failed",
    "By flow": "?flow=access",
    "By a flow with no runs": "?flow=unused",
    "By chat": "?chat=slack:C1",
    "By a chat with no runs": "?chat=slack:C404",
    "By person": "?person=slack:U1",
    "By time": "?until={two_weeks_ago}",
    "By flow, chat and person": "?flow=deploy&chat=slack:C0&person=slack:U0",
    "By two common values that never meet": "?chat=slack:C1&person=slack:U0",
    "One run": "runs/0000000000000001",
    "Audit trail": "audit",
    "Audit trail of one run": "audit?run=0000000000000001",
    "Health, 24 hours": "health",
    "Health, 30 days": "health?period=month",
}


def generate_runs(count: int, now: float) -> Iterator[Run]:
    """Spread runs over the retention period. Nine in ten share a flow, a chat and a starter."""
    for index in range(count):
        group = int(index % 10 == 0)
        chat, started_at = f"slack:C{group}", now - ENDED_RUN_SECONDS * (1 - index / count)
        run = Run(f"{index:016x}", chat, f"{chat}|1", Address(chat[6:]), "/deploy", started_at)
        run.status = {0: "failed", 1: "cancelled", 2: "expired"}.get(index % 17, "done")
        run.flow, run.starter = "access" if group else "deploy", f"slack:U{group}"
        run.ended_at, run.is_runnable = started_at + 5, False
        yield run


async def fill_store(store: Store, count: int) -> None:
    for runs in itertools.batched(generate_runs(count, time.time()), 10_000, strict=False):

        def insert_runs(connection: Connection, runs: tuple[Run, ...] = runs) -> None:
            connection.insert_rows(tables.RUNS, [(run.id, *encode_run(run)) for run in runs])
            entries = [
                (r.ended_at, r.chat, r.id, "tool finished", r.starter, "ship", "") for r in runs
            ]
            connection.insert_rows(tables.AUDIT, entries)

        await store.write(insert_runs)
    await store.write(lambda db: db.is_shared and db.execute("ANALYZE runs, audit"))


@contextlib.asynccontextmanager
async def serve_console(location: str, count: int) -> AsyncIterator[str]:
    async with Bot().create_engine({"HELLIG_STORE": location}) as engine:
        if await engine.store.read(lambda db: db.execute("SELECT 1 FROM runs LIMIT 1")):
            sys.exit("A store already holds runs. Pass two empty databases to --postgres.")
        await fill_store(engine.store, count)
        app = create_application(engine, [], {"HELLIG_CONSOLE_TOKEN": TOKEN})
        async with set_up_runner(app) as runner:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/console/"


async def time_request(http: aiohttp.ClientSession, url: str) -> tuple[float, float]:
    """Return the request's seconds, and the CPU seconds that it took from the event loop."""
    started_at, cpu_started_at = time.perf_counter(), time.thread_time()
    async with http.get(url, raise_for_status=True) as response:
        await response.read()
    return time.perf_counter() - started_at, time.thread_time() - cpu_started_at


async def compare_stores(locations: list[str], count: int) -> bool:
    two_weeks_ago = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 14 * DAY))
    ratios = []
    async with (
        serve_console(locations[0], BASELINE_COUNT) as small_url,
        serve_console(locations[1], count) as large_url,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
    ):
        print(f"| Page | {BASELINE_COUNT:,} runs | {count:,} runs | Ratio | Slowest | Loop CPU |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, path in PAGES.items():
            path, small, large = path.format(two_weeks_ago=two_weeks_ago), [], []
            for _ in range(REQUEST_COUNT):  # Alternating, so that other load affects both alike.
                small.append(await time_request(http, small_url + path))
                large.append(await time_request(http, large_url + path))
            medians = [statistics.median(s for s, _ in samples) for samples in (small, large)]
            ratios.append(medians[1] / medians[0])
            cells = [f"{s * 1000:.1f} ms" for s in (*medians, *map(max, zip(*large, strict=True)))]
            print(f"| {' | '.join([name, *cells[:2], f'{ratios[-1]:.2f}', *cells[2:]])} |")
    return max(ratios) <= MAX_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--postgres", nargs=2, metavar="URL", help="two empty databases")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        locations = options.postgres or [f"{directory}/small.db", f"{directory}/large.db"]
        sys.exit(not asyncio.run(compare_stores(locations, options.runs)))


if __name__ == "__main__":
    main()
