"""One server on SQLite: killed over and over, and twice out of disk space."""

import asyncio

from tests.chaos.disk import create_small_disk
from tests.chaos.experiment import start_experiment

MAX_UPTIME_SECONDS = 1.2


async def run(options, directory):
    with create_small_disk(directory / "disk") as disk:
        async with start_experiment(options, directory, str(disk.store)) as experiment:
            server = experiment.create_server()
            await server.start()
            for index in range(options.kills):
                seconds = experiment.rng.uniform(0.1, MAX_UPTIME_SECONDS)
                # Part of the batch may arrive while the server is down.
                experiment.start_batch(options.kills - index, duration=seconds + 0.3)
                if index == options.kills // 3:
                    await _fill_disk(experiment, server, disk)
                    disk.free(server)
                    seconds += 2  # Time to recover without a restart.
                if index % 5 == 1:
                    await asyncio.sleep(seconds / 2)
                    await experiment.drop_connection()
                if is_disk_full := index == 2 * options.kills // 3:
                    await _fill_disk(experiment, server, disk)
                else:
                    await asyncio.sleep(seconds)
                    await experiment.wait_for_batch(0.75)
                experiment.events["kill -9"] += 1
                assert await server.kill() == -9, f"It had exited:\n{server.get_log_tail()}"
                if is_disk_full:
                    disk.free(server)
                await server.start()
            return await experiment.create_report()


async def _fill_disk(experiment, server, disk):
    await asyncio.sleep(0.2)
    experiment.events[disk.name] += 1
    disk.fill(server)
    for pool in experiment.pools:
        pool.start_conversations(1, 0.2, experiment.pools)
    await server.wait_for_log("The store failed")
    await asyncio.sleep(1)
