"""What both modes share: load in batches, faults in the platforms, and the final report."""

import asyncio
import contextlib
import json
import math
import operator
import random
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hellig.store import store_at
from tests.chaos.report import Report, check_pools
from tests.chaos.users import UserPool
from tests.process.server import Server, loopback_platforms, wait_until

APP = Path(__file__).with_name("app.py")
FAULTS = {0.3: "429s", "error": "500s", "lost": "lost responses", "drop": "dropped sends"}
FAULT_RATE = 0.08
STALL_TIMEOUT = 45


@dataclass(frozen=True)
class Options:
    conversations: int  # Per platform.
    kills: int
    seed: int
    pacing: bool = False


class Experiment:
    def __init__(self, options, directory, store_url, platforms):
        self.options, self.directory, self.platforms = options, directory, platforms
        self.rng = random.Random(options.seed)
        self.pools = [UserPool(platform, options.seed) for platform in platforms]
        self.events: Counter[str] = Counter()
        self.servers: list[Server] = []
        self._store_url, self._started_at = store_url, time.monotonic()
        self._batch = []
        self._faults = {platform: self._queue_faults(platform) for platform in platforms}
        (directory / "starts.log").touch()

    def _queue_faults(self, platform):
        faults = [
            self.rng.choice(list(FAULTS)) if self.rng.random() < FAULT_RATE else None
            for _ in range(self.options.conversations * 20)
        ]
        platform.fail_sends(*faults)
        return faults

    def create_server(self):
        pacing = "on" if self.options.pacing else "off"
        settings = {"HELLIG_STORE": self._store_url, "HELLIG_ALLOW": "*", "HELLIG_PACING": pacing}
        self.servers.append(server := Server(APP, self.directory, self.platforms, settings))
        return server

    def start_batch(self, remaining_batch_count, duration):
        """Start an even share of the remaining conversations in the next `duration` seconds."""
        self._batch = []
        for pool in self.pools:
            remaining_count = self.options.conversations - len(pool.orders)
            count = math.ceil(remaining_count / remaining_batch_count)
            self._batch += pool.start_conversations(count, duration, self.pools)

    async def wait_for_batch(self, fraction):
        """Wait until `fraction` of the batch has had a reply, so that a slow machine keeps up."""

        def is_reached():
            return sum(bool(each.texts) for each in self._batch) >= int(fraction * len(self._batch))

        with contextlib.suppress(AssertionError):
            await wait_until(is_reached, "replies to the batch", 10)

    async def drop_connection(self):
        pool = self.rng.choice(self.pools)
        self.events["dropped event connections"] += 1
        if pool.platform.name != "discord":
            return await pool.platform.drop_connections()
        # This ends the session. Until the next is stored, a bot has no way to learn of a chat
        # that is new to it, so only the users of known chats go on writing.
        pool.may_open_new_chats.clear()
        with contextlib.suppress(AssertionError):
            await wait_until(
                lambda: all(each.texts for each in pool.conversations if each.opener),
                "replies to the openers in flight",
                10,
            )
        await pool.platform.drop_connections()
        # Discord allows an IDENTIFY only 5 s after the previous one.
        gateway = pool.platform.gateway
        await self._wait_for_rows(
            "SELECT value FROM adapter_state WHERE name = 'discord session-0'",
            lambda rows: any(
                json.loads(bytes(value))["id"] in gateway.sessions for (value,) in rows
            ),
        )
        pool.may_open_new_chats.set()

    async def wait_for_conversations(self):
        """With no more faults, wait until every conversation has ended or none progresses."""
        post_count, progressed_at = 0, time.monotonic()
        self.start_batch(1, duration=0.2)
        while time.monotonic() - progressed_at < STALL_TIMEOUT:
            if all(each.outcome for pool in self.pools for each in pool.conversations):
                return
            if (count := sum(len(platform.shown) for platform in self.platforms)) > post_count:
                post_count, progressed_at = count, time.monotonic()
            await asyncio.sleep(0.1)

    async def _wait_for_rows(self, sql, predicate):
        store = store_at(self._store_url)
        await store.open(serving=False)

        def is_satisfied():
            return predicate(store.run_blocking(lambda connection: connection.execute(sql)))

        try:
            await wait_until(is_satisfied, f"the expected result of {sql}", STALL_TIMEOUT)
        finally:
            await store.close()

    async def create_report(self):
        await self.wait_for_conversations()
        server_faults = []
        try:  # A post that is still to come may be a duplicate.
            await self._wait_for_rows("SELECT 1 FROM threads WHERE unsent_count > 0", operator.not_)
        except AssertionError as error:
            server_faults.append(str(error))
        statuses = await asyncio.gather(*(server.terminate() for server in self.servers))
        for index, (server, status) in enumerate(zip(self.servers, statuses, strict=True)):
            if status:
                server_faults.append(f"server{index} exited with status {status} on SIGTERM")
            if count := sum("Traceback" in line for line in server.log):
                server_faults.append(f"server{index}.log has {count} tracebacks")
        for pool in self.pools:
            await pool.stop()
            injected = self._faults[pool.platform][: pool.platform.requests["send"]]
            self.events.update(FAULTS[fault] for fault in injected if fault)
        starts = Counter((self.directory / "starts.log").read_text().split())
        seconds = time.monotonic() - self._started_at
        return Report(check_pools(self.pools, starts), server_faults, self.events, seconds)


@contextlib.asynccontextmanager
async def start_experiment(options, directory, store_url):
    async with loopback_platforms() as platforms:
        # Slack's three retries span six minutes, far more than any outage here.
        platforms[0].retry_delays = (3,) * 120
        experiment = Experiment(options, directory, store_url, platforms)
        try:
            yield experiment
        finally:
            for index, server in enumerate(experiment.servers):
                if server.process:
                    await server.kill()
                (directory / f"server{index}.log").write_text("".join(server.log))
            for pool in experiment.pools:
                await pool.stop()
