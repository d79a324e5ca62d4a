import asyncio
import queue
import subprocess
import sys
import threading
from functools import partial

import pytest

from hellig.engine.workers.pool import Pool

PROGRAM = """
import asyncio
import threading

from hellig.engine.workers.pool import Pool

async def main():
    started = threading.Event()

    def block():
        started.set()
        threading.Event().wait()

    pool = Pool()
    task = asyncio.create_task(pool.call(block))
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()

asyncio.run(main())
"""


def test_an_abandoned_blocking_call_does_not_delay_the_exit():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=30)


async def test_abandoned_and_failed_calls_do_not_block_later_ones():
    pool, started, released = Pool(), threading.Semaphore(0), threading.Event()

    def block():
        started.release()
        released.wait(20)

    abandoned = [asyncio.create_task(pool.call(block)) for _ in range(100)]
    await asyncio.to_thread(lambda: [started.acquire() for _ in abandoned])
    for task in abandoned:
        task.cancel()
    released.set()
    calls = (pool.call(lambda divisor=index % 2: 1 // divisor) for index in range(200))
    results = await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 20)
    assert results[1::2] == [1] * 100
    assert all(isinstance(result, ZeroDivisionError) for result in results[::2])


async def test_calls_past_the_limit_wait_and_a_cancelled_one_never_starts(monkeypatch):
    monkeypatch.setattr("hellig.engine.workers.pool.MAX_THREAD_COUNT", 3)
    pool, barrier, released, started = Pool(), threading.Barrier(4), threading.Event(), []

    def block():
        barrier.wait(20)
        released.wait(20)

    blocking = [asyncio.create_task(pool.call(block)) for _ in range(3)]
    queued = [asyncio.create_task(pool.call(partial(started.append, n))) for n in range(3)]
    await asyncio.sleep(0)
    await asyncio.to_thread(barrier.wait, 20)
    assert started == []
    queued.pop(1).cancel()
    released.set()
    await asyncio.wait_for(asyncio.gather(*blocking, *queued), 20)
    assert sorted(started) == [0, 2]


@pytest.mark.parametrize(
    ("name", "value"), [("_MAX_IDLE_COUNT", 0), ("_IDLE_SECONDS", 0.001)], ids=["count", "timeout"]
)
async def test_idle_threads_end_and_later_calls_get_new_ones(monkeypatch, name, value):
    monkeypatch.setattr(f"hellig.engine.workers.pool.{name}", value)
    pool, barrier = Pool(), threading.Barrier(20)

    def get_thread():
        barrier.wait(20)
        return threading.current_thread()

    for _ in range(3):
        threads = await asyncio.gather(*(pool.call(get_thread) for _ in range(20)))
        for thread in threads:
            await asyncio.to_thread(thread.join, 5)
        assert not any(thread.is_alive() for thread in threads)


def test_a_thread_ends_if_its_call_outlasts_the_event_loop(monkeypatch):
    monkeypatch.setattr("hellig.engine.workers.pool._IDLE_SECONDS", 0.001)
    threads, released = queue.SimpleQueue(), threading.Event()

    def block():
        threads.put(threading.current_thread())
        released.wait(20)

    async def abandon_call():
        task = asyncio.create_task(Pool().call(block))
        thread = await asyncio.to_thread(threads.get)
        task.cancel()
        return thread

    thread = asyncio.run(abandon_call())
    released.set()
    thread.join(20)
    assert not thread.is_alive()
