"""A Restate service whose handler runs three empty steps."""

import asyncio
import sys

import hypercorn.asyncio
import restate
import uvloop

service = restate.Service("flow")


async def do_nothing(number: int) -> int:
    return number


@service.handler()
async def run(context: restate.Context, number: int) -> int:
    for step in range(3):
        number = await context.run_typed(f"step {step}", do_nothing, number=number + 1)
    return number


async def main(port: int) -> None:
    config = hypercorn.Config.from_mapping(
        bind=[f"127.0.0.1:{port}"], h2_max_concurrent_streams=10_000, keep_alive_max_requests=2**31
    )
    app = restate.app([service])
    await hypercorn.asyncio.serve(app, config, shutdown_trigger=asyncio.Event().wait)


uvloop.run(main(int(sys.argv[1])))
