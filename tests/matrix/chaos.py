"""One server on SQLite and a real Synapse, both killed. DMs and half the rooms are encrypted."""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.experiment import Experiment
from tests.chaos.report import Report, check_pools
from tests.matrix.platform import SynapsePlatform
from tests.matrix.synapse import Synapse

DEFAULT_SIZE = 300, 30  # Conversations and kills.
MAX_UPTIME_SECONDS = 1.2
KILLS_PER_SYNAPSE_KILL = 10
FINAL_WAIT_SECONDS = 2  # A retry that is still to come could double a post.


async def run(options, output_directory, store_url="", replica_count=1):
    started_at = time.monotonic()
    with Synapse(output_directory / "synapse", is_durable=True) as synapse:
        platform = SynapsePlatform(synapse, invites_to_dms=True)
        platform.encrypted_channels = {f"room{n}" for n in range(0, options.conversations, 2)}
        await platform.start()
        store_url = store_url or str(output_directory / "hellig.db")
        experiment = Experiment(options, output_directory, store_url, [platform])
        servers = [experiment.create_server() for _ in range(replica_count)]
        try:
            await asyncio.gather(*(server.start() for server in servers))
            await _kill_repeatedly(experiment, synapse, servers)
            await experiment.wait_for_conversations()
            await asyncio.sleep(FINAL_WAIT_SECONDS)
            for room_id in platform.rooms:  # Synapse may hold a post that no response confirmed.
                await platform.read_posts(room_id)
        finally:
            for index, server in enumerate(servers):
                if server.process:
                    await server.kill()
                (output_directory / f"server{index}.log").write_text("".join(server.log))
            await experiment.pools[0].stop()
            await platform.stop()
    tool_starts = Counter((output_directory / "starts.log").read_text().split())
    (tally,) = check_pools(experiment.pools, tool_starts)
    for post in platform.shown:
        if "could not decrypt" in post.text:  # People then resend, which would hide a lost key.
            tally.add_fault("lost", f"a room key in {post.chat}")
    experiment.events["injected send faults"] = platform.requests["fault"]
    return Report([tally], [], experiment.events, time.monotonic() - started_at)


async def _kill_repeatedly(experiment, synapse, servers):
    for index in range(experiment.options.kills):
        seconds = experiment.rng.uniform(0.1, MAX_UPTIME_SECONDS)
        experiment.start_batch(experiment.options.kills - index, duration=seconds)
        await asyncio.sleep(seconds)
        if index % KILLS_PER_SYNAPSE_KILL == 1:
            await experiment.wait_for_batch(0.5)
            experiment.events["kill -9 of Synapse"] += 1
            await _restart_synapse(synapse)
        await experiment.wait_for_batch(0.85)
        experiment.events["kill -9"] += 1
        server = servers[index % len(servers)]
        assert await server.kill() == -9, f"It exited by itself:\n{''.join(server.log[-40:])}"
        await server.start()


async def _restart_synapse(synapse):
    def restart():
        synapse.kill()
        synapse.start()

    # The default executor fills up with requests that are waiting for Synapse.
    with ThreadPoolExecutor(1) as executor:
        await asyncio.wrap_future(executor.submit(restart))
