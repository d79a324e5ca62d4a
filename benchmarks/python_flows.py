"""A Python flow of three empty tools, beside two engines for durable functions."""

import asyncio
import contextlib
from functools import partial

import aiohttp

from benchmarks.conversation import measure_flow_cpu
from benchmarks.processes import Command, Lab, peer, running
from benchmarks.results import Result, Target, alternate
from benchmarks.rows import ALONE
from benchmarks.services import find_restate_server, free_port


async def _post_until_accepted(http: aiohttp.ClientSession, url: str, body: object) -> None:
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with http.post(url, json=body) as response:
                    if response.ok:
                        return
            await asyncio.sleep(0.2)


async def _measure_restate(lab: Lab, flow_count: int) -> float:
    """Return the CPU of Restate's server and of the service. The client's is not counted."""
    ingress, admin, fabric, service = (free_port() for _ in range(4))
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "warn",
        "RESTATE_BIND_PORT": str(fabric),
        "RESTATE_INGRESS__BIND_PORT": str(ingress),
        "RESTATE_ADMIN__BIND_PORT": str(admin),
    }
    loopback = ["--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1", "--listen-mode", "tcp"]
    async with (
        running(Command([find_restate_server(), *loopback]), lab.new_folder(), settings) as server,
        running(peer("restate_tools", service), lab.new_folder()) as handler,
        aiohttp.ClientSession() as http,
    ):
        deployment = {"uri": f"http://127.0.0.1:{service}"}
        await _post_until_accepted(http, f"http://127.0.0.1:{admin}/deployments", deployment)
        await _post_until_accepted(http, url := f"http://127.0.0.1:{ingress}/flow/run", 0)

        async def run_flow(number: int) -> int:
            async with http.post(url, json=number, raise_for_status=True) as response:
                return int(await response.json())

        return await measure_flow_cpu(
            run_flow, flow_count, lambda: server.cpu_seconds() + handler.cpu_seconds()
        )


async def tools(lab: Lab) -> list[Result]:
    async def measure(command: Command) -> float:
        return (await lab.result(command))["cpu_ms"]

    count = lab.size(1000, 200)
    ours, restate, dbos = await alternate(
        lab,
        partial(measure, lab.hellig(ALONE, "tools", count)),
        partial(_measure_restate, lab, count),
        partial(measure, peer("dbos_sqlite", count // 4)),
    )
    work, target = "Python flow of three tools, CPU", Target("ratio", 0.25, 0.10)
    return [
        Result(work, "Restate", " ms", target, ours, restate),
        Result(work, "DBOS on SQLite", " ms", target, ours, dbos),
    ]
