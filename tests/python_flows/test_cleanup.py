"""Cleanup runs to its end in every task, and after the tools that it undoes."""

import asyncio
import threading

import pytest

from hellig.engine import limits
from tests.python_flows.conftest import get_run_id


async def revoke_in_finally(ctx, name):
    try:
        await asyncio.sleep(3600)
    finally:
        await asyncio.sleep(1)
        await ctx.run_tool("work", name)


async def revoke_in_subtasks(ctx, name):
    try:
        await asyncio.sleep(3600)
    finally:
        await asyncio.gather(asyncio.sleep(1))
        await asyncio.gather(ctx.run_tool("work", name))


async def revoke_in_handler(ctx, name):
    try:
        await asyncio.sleep(3600)
    except asyncio.CancelledError:
        await asyncio.sleep(1)
        await ctx.run_tool("work", name)
        raise


async def revoke_in_task_group(ctx, name):
    async with asyncio.TaskGroup() as group:
        group.create_task(revoke_in_finally(ctx, name))


@pytest.mark.parametrize(
    "hold", [revoke_in_finally, revoke_in_subtasks, revoke_in_handler, revoke_in_task_group]
)
def test_cleanup_outlasts_a_gather_that_returns_at_the_first_cancelled_task(
    hellig, bot, calls, hold
):
    @bot.flow
    async def job(ctx):
        await asyncio.gather(asyncio.sleep(3600), hold(ctx, "revoke"))

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("job")
    ada.dms("/cancel")
    chat.restart()
    chat.advance(seconds=1)
    chat.expect("Cancelled.")
    assert calls == ["revoke"]


def test_a_failure_in_the_cleanup_of_a_task_fails_the_run(hellig, bot):
    async def hold(ctx):
        try:
            await asyncio.sleep(3600)
        finally:
            await ctx.run_tool(int, "not a number")

    @bot.flow
    async def job(ctx):
        await asyncio.gather(asyncio.sleep(3600), hold(ctx))

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("job")
    ada.dms("/cancel")
    chat.expect("Something went wrong")


def test_a_failure_waits_for_the_tools_of_other_tasks_and_can_be_retried(hellig, bot, calls):
    failures = [OSError()]

    async def check():
        if failures:
            raise failures.pop()

    async def grant():
        await asyncio.sleep(0.05)
        calls.append("grant")

    async def grant_and_notify(ctx):
        await ctx.run_tool(grant)
        await ctx.run_tool("work", "notify")

    @bot.flow
    async def job(ctx):
        await asyncio.gather(ctx.run_tool(check), grant_and_notify(ctx))

    chat = hellig(bot)
    chat.person("Ada").dms("job")
    assert calls == ["grant"]
    chat.run(bot.retry_run, get_run_id(chat))
    assert calls == ["grant", "notify"]


def test_a_cancelled_error_of_the_flow_itself_fails_the_run(hellig, bot):
    @bot.flow
    async def job(ctx):
        (task := asyncio.create_task(asyncio.sleep(1))).cancel()
        await task

    chat = hellig(bot)
    chat.person("Ada").dms("job")
    chat.expect("The flow job", "test_cleanup.py:", "CancelledError")


def test_a_tool_does_not_start_after_a_cancel_that_arrived_during_an_advance(
    hellig, bot, calls, monkeypatch
):
    monkeypatch.setattr("hellig.engine.runs.stepper.WAIT_SECONDS", 1e-6)
    run_ids, is_cancelled = [], threading.Event()

    @bot.flow
    async def job(ctx):
        run_ids.append(ctx.run_id)
        is_cancelled.wait(3)
        try:
            await ctx.run_tool("work", "grant")
        finally:
            await ctx.run_tool("work", "revoke")

    async def start_and_cancel():
        await bot.start("job", chat="slack:ops")
        while not run_ids:
            await asyncio.sleep(0.001)
        await bot._call_engine(lambda engine: engine.operations.cancel_run(run_ids[0]))
        is_cancelled.set()

    (chat := hellig(bot)).run(start_and_cancel)
    audit = chat.run(bot._call_engine, lambda engine: engine.operations.read_audit())
    assert "grant" not in str(audit)
    assert calls == ["revoke"]


@pytest.mark.parametrize("is_blocking_call", [False, True])
def test_a_flow_that_never_yields_cleans_up(hellig, bot, calls, monkeypatch, is_blocking_call):
    monkeypatch.setattr(limits, "BLOCKED_FLOW_SECONDS", 0.3)
    release = threading.Event()

    @bot.flow
    async def job(ctx):
        await ctx.run_tool("work", "grant")
        try:
            await ctx.say("Granted")
            while not release.is_set():
                if is_blocking_call:
                    release.wait()
        finally:
            await asyncio.sleep(1)
            await ctx.run_tool("work", "revoke")

    chat = hellig(bot)
    try:
        chat.person("Ada").dms("job")
        chat.restart(seconds=1)
    finally:
        release.set()
    chat.expect("The flow job", "test_cleanup.py:", "without awaiting a step")
    assert calls == ["grant", "revoke"]
    assert str(chat).count("Granted") == 1
