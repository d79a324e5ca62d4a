"""A DBOS workflow of three empty steps, on SQLite."""

import sys

import uvloop
from dbos import DBOS

from benchmarks.conversation import report_flow_cpu


@DBOS.step()
async def do_nothing(number: int) -> int:
    return number


@DBOS.workflow()
async def run(number: int) -> int:
    for _ in range(3):
        number = await do_nothing(number + 1)
    return number


async def main(flow_count: int) -> None:
    DBOS(config={"name": "peer", "system_database_url": "sqlite:///dbos.db"})
    DBOS.launch()
    await report_flow_cpu(run, flow_count)
    DBOS.destroy()


uvloop.run(main(int(sys.argv[1])))
