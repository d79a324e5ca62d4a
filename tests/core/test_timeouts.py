"""`SharedTimeout` behaves like `asyncio.timeout` for each task that is inside it."""

import asyncio
import time

import pytest

from hellig.timeouts import SharedTimeout


class SkippingLoop(asyncio.SelectorEventLoop):
    """Its clock moves only when a test says so."""

    now = time.monotonic()

    def time(self):
        return self.now


async def advance_clock(seconds):
    asyncio.get_running_loop().now += seconds
    for _ in range(5):
        await asyncio.sleep(0)


async def start_wait(timeout, future=None):
    async def wait():
        with timeout:
            return await (future or asyncio.Future())

    task = asyncio.create_task(wait())
    await advance_clock(0)
    return task


async def check_own_deadlines(timeout):
    future = asyncio.Future()
    answered, first = await start_wait(timeout, future), await start_wait(timeout)
    await advance_clock(6)
    second = await start_wait(timeout)
    future.set_result("answer")
    await advance_clock(5)
    assert (answered.result(), first.cancelling(), second.done()) == ("answer", 0, False)
    assert isinstance(first.exception(), TimeoutError)
    await advance_clock(6)
    assert isinstance(second.exception(), TimeoutError)


async def check_cancellation(timeout):
    task = await start_wait(timeout)
    task.cancel()
    await advance_clock(11)
    assert task.cancelled()


async def check_later_work(timeout):
    with timeout:
        pass
    await advance_clock(11)
    assert not asyncio.current_task().cancelling()


@pytest.mark.parametrize("check", [check_own_deadlines, check_cancellation, check_later_work])
def test_waits_in_successive_event_loops(check):
    timeout = SharedTimeout(10)
    for _ in range(2):
        asyncio.run(check(timeout), loop_factory=SkippingLoop)
