"""A call whose coroutine is discarded fails the run."""

import asyncio
import contextlib
import inspect

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture
def record(bot, calls):
    @bot.tool
    def record(name):
        calls.append(name)

    return record


@pytest.mark.parametrize("name", ["record", "ask", "run_tool"])
def test_a_discarded_call_fails_the_run_before_its_next_step(hellig, bot, calls, record, name):
    @bot.flow
    async def job(ctx):
        function = record if name == "record" else getattr(ctx, name)
        try:
            function("work")
            await record("next")
        finally:
            await record("cleanup")

    chat = hellig(bot)
    chat.person("Ada").dms("job")
    line_number = inspect.getsourcelines(job)[1] + 4
    chat.expect("The flow job", f"missing_await.py:{line_number}", f"`await` before {name}()")
    assert calls == ["cleanup"]


@pytest.mark.parametrize("later_calls", [[], ["revoke"]])
def test_a_discarded_call_in_cleanup_fails_the_run_after_the_cleanup(
    hellig, bot, calls, record, later_calls
):
    @bot.flow
    async def job(ctx):
        try:
            await ctx.ask("Done?")
        finally:
            record("discarded")
            for name in later_calls:
                await record(name)

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("job")
    ada.dms("/cancel")
    chat.expect("The flow job", "`await` before record()")
    assert calls == later_calls


def test_coroutines_can_be_awaited_later_or_left_after_an_error(hellig, bot, calls, record):
    @bot.flow
    async def job(ctx):
        await asyncio.gather(record(1), record(2))
        asyncio.create_task(record(3))  # noqa: RUF006
        coroutines = [record(4)]
        coroutines.extend(map(record, [5, 6]))
        for coroutine in coroutines:
            await coroutine
        with contextlib.suppress(ValueError):
            for coroutine in [ctx.run_tool(int, "x"), record("skipped")]:
                await coroutine
        await ctx.say("Finished")

    chat = hellig(bot)
    chat.person("Ada").dms("job")
    chat.expect("Finished")
    assert inspect.iscoroutinefunction(record)
    asyncio.run(record(7))
    assert sorted(calls) == [1, 2, 3, 4, 5, 6, 7]
