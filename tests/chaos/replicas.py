"""Two replicas on PostgreSQL: killed in turn, frozen and replaced, and the database restarted."""

import asyncio
import signal
from collections import deque

from tests.chaos.experiment import start_experiment
from tests.postgres import Postgres
from tests.process.server import wait_until

MAX_UPTIME_SECONDS = 1.2
FROZEN_SECONDS = 8  # Past the point at which the other replica takes over its jobs.
KILLS_PER_ROUND = 25
ROUND_FAULTS = ("freeze_primary", "restart_replicas", "restart_database")


async def run(options, directory, round_faults=ROUND_FAULTS):
    """Each round has its kills, and each `Cluster` method in `round_faults` once."""
    with Postgres() as database:
        store_url = database.new_database(migrated=False)
        async with start_experiment(options, directory, store_url) as experiment:
            cluster, rng, faults = Cluster(experiment, database), experiment.rng, []
            await cluster.start()
            for kill_count in range(0, options.kills, KILLS_PER_ROUND):
                names = ["kill_primary"] * min(KILLS_PER_ROUND, options.kills - kill_count)
                names += round_faults
                faults += rng.sample(names, len(names))
            for index, name in enumerate(faults):
                seconds = rng.uniform(0.1, MAX_UPTIME_SECONDS)
                # Half of the batch arrives during the fault.
                experiment.start_batch(len(faults) - index, duration=2 * seconds)
                await asyncio.sleep(seconds)
                await experiment.wait_for_batch(0.5)
                if index % 5 == 1:
                    await experiment.drop_connection()
                await getattr(cluster, name)()
            return await experiment.create_report()


class Cluster:
    """The primary is the older replica, which is usually the one that holds the connections."""

    def __init__(self, experiment, database):
        self._platforms, self._events = experiment.platforms, experiment.events
        self._database = database
        self._servers = deque([experiment.create_server(), experiment.create_server()])
        self._slack = self._platforms[:1]  # Only there do both replicas connect at once.

    async def start(self):
        await asyncio.gather(*(server.start(self._slack) for server in self._servers))
        await self._wait_for_connections()

    async def _wait_for_connections(self):
        for platform in self._platforms:
            await wait_until(lambda each=platform: each.connections, f"{platform.name} to connect")

    async def _replace_primary(self):
        await self._servers[0].start(self._slack)
        self._servers.rotate()
        await self._wait_for_connections()

    async def kill_primary(self):
        primary = self._servers[0]
        self._events["kill -9"] += 1
        assert await primary.kill() == -9, f"It had exited:\n{primary.get_log_tail()}"
        await self._replace_primary()

    async def restart_replicas(self):
        self._events["rolling restarts"] += 1
        for server in list(self._servers):
            status = await server.terminate()
            assert status == 0, f"It exited with status {status}:\n{server.get_log_tail()}"
            await self._replace_primary()

    async def freeze_primary(self):
        primary, standby = self._servers
        self._events["SIGSTOP"] += 1
        primary.send_signal(signal.SIGSTOP)
        await asyncio.sleep(FROZEN_SECONDS)
        await standby.wait_for_log("Discord: connected")
        primary.send_signal(signal.SIGCONT)
        self._servers.rotate()
        await asyncio.sleep(1)

    async def restart_database(self):
        mode = ("immediate", "fast")[self._events["PostgreSQL restarts"] % 2]
        self._events["PostgreSQL restarts"] += 1
        await asyncio.to_thread(self._database.restart, mode)
        await asyncio.sleep(2)
        await self._wait_for_connections()
