"""Short ways to use a store."""

import asyncio
import inspect

from hellig.store.base import Job
from hellig.store.tables import COUNTERS


async def read_rows(store, sql, *parameters):
    return await store.read(lambda connection: connection.execute(sql, *parameters))


async def write_sql(store, sql, *parameters):
    return await store.write(lambda connection: connection.execute(sql, *parameters))


async def read_counters(store):
    return dict(await read_rows(store, "SELECT name, value FROM counters"))


async def increment_counter(store, name):
    """Read, add one and write under a lock; return the new value."""

    def increment(connection):
        if connection.lock([name], wait=True):
            return None
        value = 1 + sum(value for _, value in connection.select_rows(COUNTERS, [(name,)]))
        connection.insert_rows(COUNTERS, [(name, value)])
        return value

    while not (value := await store.write(increment)):
        pass
    return value


async def defer_jobs(store, *ids, is_local):
    def defer(connection):
        for id in ids:
            connection.defer_job(Job(id, [f"chat|{id}"]), is_local=is_local)

    await store.write(defer)


async def wait_until(condition):
    """`condition` returns a truth value, or an awaitable of one."""
    async with asyncio.timeout(30):
        while not (await result if inspect.isawaitable(result := condition()) else result):
            await asyncio.sleep(0.01)


class Consumer:
    """Fetches at first, and then only after a notification or a fetch that returned jobs."""

    def __init__(self, store):
        self.store, self.jobs, self.notified = store, [], asyncio.Event()
        self.notified.set()

    async def wait_for_ids(self, count):
        async with asyncio.timeout(30):
            while len(self.jobs) < count:
                await self.notified.wait()
                self.notified.clear()
                while jobs := await self.store.jobs.fetch():
                    self.jobs += jobs
        return sorted(job.id for job in self.jobs)


async def start_consumer(store):
    consumer = Consumer(store)
    await store.jobs.start(consumer.notified.set)
    return consumer
