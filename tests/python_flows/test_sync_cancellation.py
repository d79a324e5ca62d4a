"""A sync tool that the flow cancels keeps running, so later tools wait for it."""

import asyncio
import contextlib
import threading

import pytest


@pytest.fixture
def release():
    yield (release := threading.Event())
    release.set()


@pytest.fixture
def bot(bot, calls, release):
    has_started = threading.Event()

    @bot.tool(retries=2, retry_safe=True)
    def grant(seconds, should_raise):
        has_started.set()
        release.wait(seconds)
        calls.append("grant")
        if should_raise:
            raise OSError

    @bot.tool
    def fail_during_grant():
        has_started.wait(3)
        raise ValueError

    @bot.flow
    async def job(ctx, seconds: float = 0.2, should_raise: bool = False):
        try:
            with contextlib.suppress(ValueError):
                async with asyncio.TaskGroup() as group:
                    group.create_task(grant(seconds, should_raise))
                    group.create_task(fail_during_grant())
        finally:
            await ctx.run_tool("work", "revoke")
        await ctx.say(await ctx.ask("Reason?"))

    return bot


@pytest.mark.parametrize("should_raise", ["no", "yes"])
def test_the_next_tool_starts_after_the_cancelled_one_returns(hellig, bot, calls, should_raise):
    chat = hellig(bot)
    (ada := chat.person("Ada")).dms(f"job should_raise={should_raise}")
    chat.expect("Reason?")
    assert calls == ["grant", "revoke"]
    chat.crash(minutes=1)
    ada.dms("Expired")
    chat.expect("Expired")
    assert calls == ["grant", "revoke"]


def test_a_crash_neither_repeats_nor_waits_for_the_cancelled_tool(hellig, bot, calls):
    chat = hellig(bot, timeout=1)
    with pytest.raises(AssertionError, match="still busy"):
        chat.person("Ada").dms("job seconds=30")
    assert calls == []
    chat.crash()
    chat.expect("Reason?")
    assert calls == ["revoke"]


def test_cleanup_after_a_timeout_waits_for_the_running_tool(hellig, bot, calls, release):
    @bot.flow
    async def access(ctx):
        try:
            async with asyncio.timeout(5):
                await ctx.run_tool("grant", 30, False)
        finally:
            await ctx.run_tool("work", "revoke")

    chat = hellig(bot, timeout=1)
    with pytest.raises(AssertionError, match="still busy"):
        chat.person("Ada").dms("access")
    threading.Timer(0.2, release.set).start()
    chat.advance(seconds=5)
    chat.expect("Time ran out")
    assert calls == ["grant", "revoke"]
