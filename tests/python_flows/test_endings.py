"""Cleanup always runs, tools retry, and a failed run continues from its failed step."""

import asyncio
import contextlib

import pytest

from hellig import RunError
from tests.python_flows.conftest import get_run_id


@pytest.fixture
def access(bot):
    @bot.flow
    async def access(ctx):
        try:
            await ctx.run_tool("work", "grant")
            await asyncio.sleep(3600)
        finally:
            await ctx.run_tool("work", "revoke")
            await asyncio.sleep(60)
            await ctx.run_tool("work", "verify")


@pytest.mark.parametrize("command", ["/cancel", "/reset"])
def test_cleanup_is_durable_and_a_second_cancel_does_not_interrupt_it(
    hellig, bot, access, calls, command
):
    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("access")
    ada.dms(command)
    chat.crash()
    ada.dms(command)
    assert calls == ["grant", "revoke"]
    chat.advance(seconds=60)
    chat.expect("Cancelled")
    assert calls == ["grant", "revoke", "verify"]


def test_a_first_cancel_waits_for_cleanup_that_has_begun(hellig, bot, access, calls):
    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("access")
    chat.advance(seconds=3601)
    ada.dms("/cancel")
    chat.restart()
    chat.advance(seconds=60)
    assert calls == ["grant", "revoke", "verify"]


def test_a_context_manager_cleans_up_too(hellig, bot, calls):
    @contextlib.asynccontextmanager
    async def lease(ctx):
        try:
            yield
        finally:
            await ctx.run_tool("work", "release")

    @bot.flow
    async def hold(ctx):
        async with lease(ctx):
            await ctx.ask("Done?")

    chat = hellig(bot)
    (ada := chat.person("Ada")).says("hold")
    ada.replies("!cancel")
    assert calls == ["release"]


def test_a_crash_in_a_tool_runs_the_cleanup_and_says_that_the_outcome_is_unknown(
    hellig, bot, access, calls
):
    chat = hellig(bot)
    with chat.crash_in_tool("work"):
        chat.person("Ada").dms("access")
    chat.advance(seconds=60)
    chat.expect("outcome is unknown")
    assert calls == ["grant", "revoke", "verify"]


def test_sleeping_runs_share_a_dm_and_cancel_picks_one_by_id(hellig, bot, access, calls):
    chat = hellig(bot)
    ada = chat.person("Ada")
    ada.dms("access")
    ada.dms("access")
    ada.dms("/cancel")
    chat.expect("several")
    ada.dms("/status")
    first_id = chat.expect("sleeping", "sleeping").text.split()[1]
    chat.person("Ben").dms(f"/cancel {first_id}")
    chat.expect("Only whoever started")
    ada.dms(f"/cancel {first_id}")
    assert calls == ["grant", "grant", "revoke"]


def test_retries_back_off_durably(hellig, bot, calls):
    @bot.tool(retries=2)
    def fetch() -> str:
        calls.append(len(calls))
        raise TimeoutError("the service is slow")

    @bot.flow
    async def sync(ctx):
        await fetch()

    chat = hellig(bot)
    chat.person("Ada").dms("sync")
    chat.restart()
    assert calls == [0]
    chat.advance(seconds=3)
    chat.expect("Something went wrong")
    assert calls == [0, 1, 2]


@pytest.fixture
def failing(bot, calls):
    """A tool that raises until it is told not to."""
    state = {"fails": True}

    @bot.tool
    def deploy(service: str) -> None:
        if state["fails"]:
            raise RunError("The registry is down.")
        calls.append(service)

    return state


@pytest.mark.parametrize("kind", ["python", "file"])
def test_a_retry_keeps_answers_and_approvals(hellig, bot, failing, calls, tmp_path, kind):
    if kind == "file":
        (path := tmp_path / "a.flow").write_text(
            'flow ship\n  ask "Which?" -> s\n  ask "OK?" choices=Approve,Deny by=security -> v\n'
            "  say Going\n  tool deploy service={s}\n  say Done\n"
        )
        bot = type(bot)(bot.runtime, flows=path, roles=bot.roles)
    else:

        @bot.flow
        async def ship(ctx):
            service = await ctx.ask("Which?")
            await ctx.request_approval("OK?", by="security")
            await ctx.say("Going")
            await ctx.run_tool("deploy", service)
            await ctx.say("Done")

    chat = hellig(bot)
    (ada := chat.person("Ada")).says("ship")
    ada.replies("api")
    chat.person("Sam").clicks("Approve")
    chat.run(bot.retry_run, run_id := get_run_id(chat))
    chat.expect("The registry is down.")
    chat.restart()
    failing["fails"] = False
    chat.run(bot.retry_run, run_id)
    assert [line.text for line in chat.replies] == ["Done"]
    assert calls == ["api"]
    with pytest.raises(ValueError, match="it is done"):
        chat.run(bot.retry_run, run_id)


def test_a_retry_after_a_fix_posts_only_what_was_not_reached(hellig, create_bot):
    def create_version(divisor):
        bot = create_bot()

        @bot.flow
        async def share(ctx):
            total = await ctx.ask("Total?", type=int)
            await ctx.say("Sharing")
            await ctx.say(f"{total // divisor} each")

        return bot

    chat = hellig(create_version(0))
    (ada := chat.person("Ada")).dms("share")
    ada.dms("12")
    chat.redeploy(fixed := create_version(4))
    chat.run(fixed.retry_run, get_run_id(chat))
    assert [line.text for line in chat.replies] == ["3 each"]


@pytest.mark.parametrize("fault", ["tool", "flow"])
def test_a_retry_is_refused_once_the_cleanup_has_run_a_tool(hellig, bot, failing, fault):
    @bot.flow
    async def ship(ctx):
        try:
            await ctx.run_tool("work", "lock")
            await ctx.run_tool("deploy", "api" if fault == "tool" else {}["api"])
        finally:
            await ctx.run_tool("work", "unlock")

    chat = hellig(bot)
    chat.person("Ada").dms("ship")
    with pytest.raises(ValueError, match="the tool work has run since"):
        chat.run(bot.retry_run, get_run_id(chat))


def test_a_retry_reopens_the_questions_that_the_failure_closed(hellig, bot, failing, calls):
    @bot.flow
    async def ship(ctx):
        async with asyncio.TaskGroup() as tasks:
            note = tasks.create_task(ctx.ask("Note?"))
            tasks.create_task(ctx.run_tool("deploy", "api"))
        await ctx.say(note.result())

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("ship")
    failing["fails"] = False
    chat.run(bot.retry_run, get_run_id(chat))
    chat.expect("Note?")
    ada.dms("shipped")
    chat.expect("shipped")
    assert calls == ["api"]


def test_cancel_in_a_dm_takes_the_only_run_that_status_lists(hellig, bot, access, calls):
    chat = hellig(bot)
    (ada := chat.person("Ada")).says("access")
    ada.dms("/cancel")
    chat.expect("Cancelled.", chat=ada.id)
    assert calls == ["grant", "revoke"]


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_a_run_whose_own_chat_was_unreachable_can_be_retried(world):
    await world.serve()
    await world.stop()

    @world.bot.flow
    async def greet(ctx):
        name = await ctx.ask("Name?")
        await ctx.say(f"{name} in {await ctx.ask('City?')}")

    await world.start()
    await world.dm("ada", "greet")
    world.platform.kick(world.platform.dm_id("ada"))
    await world.dm("ada", "Ada")
    world.platform.kicked.clear()
    ((run_id,),) = await world.rows("SELECT id FROM runs WHERE status = 'failed'")
    await world.bot.retry_run(run_id)
    await world.settle()
    assert await world.dm("ada", "Lund") == ["Ada in Lund"]
