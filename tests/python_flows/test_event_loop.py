"""Standard asyncio is durable, and what cannot be is refused with its line and its fix."""

import asyncio
import contextlib
import socket
import threading
import time
from datetime import timedelta

import aiohttp
import pytest

from hellig.engine import limits


def test_completions_replay_in_recorded_order(hellig, bot, calls):
    @bot.flow
    async def race(ctx):
        order = []

        async def ask(person):
            order.append(await ctx.open_chat(person).ask("Word?"))
            await ctx.run_tool("work", "+".join(order))

        await asyncio.gather(ask("slack:sam"), ask("slack:sue"))
        await ctx.say(f"{await ctx.ask('Last?')} {order}")

    chat = hellig(bot)
    ada, sam, sue = (chat.person(name) for name in ("Ada", "Sam", "Sue"))
    ada.dms("race")
    sue.dms("second")
    chat.restart()
    sam.dms("first")
    chat.restart()
    ada.dms("end")
    chat.expect("end ['second', 'first']")
    assert calls == ["second", "second+first"]


def test_the_sets_of_asyncio_wait_keep_their_order(hellig, bot, calls):
    @bot.flow
    async def wait(ctx):
        tasks = [asyncio.create_task(asyncio.sleep(1, str(index))) for index in range(6)]
        done, _ = await asyncio.wait(tasks)
        for task in done:
            await ctx.run_tool("work", task.result())
            await ctx.ask("Go on?")

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("wait")
    chat.advance(seconds=1)
    for _ in range(6):
        chat.restart()
        ada.dms("yes")
    assert calls == list("012345")


def test_a_timeout_closes_the_question_and_survives_a_restart(hellig, bot):
    @bot.flow
    async def timed(ctx):
        started_at = ctx.get_time()
        try:
            async with asyncio.timeout(3600):
                await ctx.ask("Ship?", choices=["Yes", "No"])
        except TimeoutError:
            await ctx.say(f"Late by {ctx.get_time() - started_at == timedelta(hours=1)}")

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("timed")
    question = chat.expect("Ship?")
    chat.restart(minutes=30)
    chat.advance(minutes=31)
    chat.expect("Late by True")
    ada.clicks("Yes", on=question)
    chat.expect("no longer open")


def test_a_task_group_cancels_its_other_questions(hellig, bot):
    @bot.flow
    async def group(ctx):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ctx.open_chat("slack:sam").ask("Ship?", choices=["Yes"]))
            tasks.create_task(ctx.ask("Why?", timeout=60))

    chat = hellig(bot)
    chat.person("Ada").dms("group")
    chat.advance(seconds=61)
    chat.expect("Time ran out with no answer", chat="slack:ada")
    chat.expect("No longer open", chat="slack:sam")


def test_eviction_runs_no_cleanup(hellig, bot, calls, few_cached_runs):
    @bot.tool
    def revoke():
        calls.append("revoke")

    @bot.flow
    async def access(ctx):
        try:
            await asyncio.sleep(60)
        finally:
            await revoke()
            await ctx.say("Revoked")

    chat = hellig(bot)
    for name in ("Ada", "Ben", "Cy"):
        chat.person(name).dms("access")
    chat.restart()
    assert calls == []
    assert "Revoked" not in str(chat)
    chat.advance(seconds=60)
    assert calls == ["revoke"] * 3


def test_mutating_a_result_or_an_argument_is_the_same_on_replay(hellig, bot):
    shared = ["a"]

    @bot.tool
    def load(seen: list[str]) -> list[str]:
        seen.append("by the tool")
        return shared

    @bot.flow
    async def mutate(ctx):
        items = await load(seen := [])
        items.append("b")
        await ctx.say(f"{items} {seen} {await ctx.ask('Go?')}")

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("mutate")
    ada.dms("go")
    chat.expect("['a', 'b'] [] go")
    assert shared == ["a"]


async def open_socket():
    with socket.create_server(("127.0.0.1", 0)) as server:
        await asyncio.open_connection(*server.getsockname())


async def request_page():
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with aiohttp.ClientSession() as session:
            await session.get(f"http://127.0.0.1:{server.getsockname()[1]}/")


@pytest.mark.parametrize(
    "do_io",
    [
        open_socket,
        request_page,
        lambda: asyncio.to_thread(print),
        lambda: asyncio.create_subprocess_exec("true"),
    ],
)
def test_io_outside_a_tool_names_the_flow_the_line_and_the_fix(hellig, bot, do_io):
    @bot.flow
    async def fetch(ctx):
        await do_io()

    chat = hellig(bot)
    chat.person("Ada").dms("fetch")
    chat.expect("The flow fetch", "test_event_loop.py:", "@bot.tool")


async def spin():
    while True:
        pass


async def spin_on_the_loop():
    while True:
        await asyncio.sleep(0)


@pytest.mark.parametrize("block", [spin, spin_on_the_loop, "call"])
def test_a_flow_that_never_yields_fails_and_delays_no_other(hellig, bot, monkeypatch, block):
    monkeypatch.setattr(limits, "BLOCKED_FLOW_SECONDS", 0.5)
    release = threading.Event()

    @bot.flow
    async def stuck(ctx):
        release.wait() if block == "call" else await block()

    @bot.flow
    async def quick(ctx):
        await ctx.say("Quick")

    async def start_both():
        await bot.start("stuck", chat="slack:a")
        await bot.start("quick", chat="slack:b")

    chat = hellig(bot)
    chat.run(start_both)
    release.set()
    chat.expect("Quick", "The flow stuck", "test_event_loop.py:", "without awaiting a step")


def test_a_slow_flow_goes_on_outside_its_transaction(hellig, bot, monkeypatch):
    monkeypatch.setattr("hellig.engine.runs.stepper.WAIT_SECONDS", 1e-6)

    @bot.flow
    async def slow(ctx):
        for _ in range(2):
            time.sleep(0.01)
            await ctx.say(await ctx.ask("Word?"))

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("slow")
    for word in ("one", "two"):
        ada.dms(word)
        chat.expect(word)


@pytest.mark.parametrize("step", ["say", "tool"])
def test_a_run_past_the_step_limit_cleans_up_and_fails(hellig, bot, calls, monkeypatch, step):
    monkeypatch.setattr(limits, "STEPS_PER_PYTHON_RUN", 30)

    @bot.flow
    async def endless(ctx):
        try:
            while True:
                await (ctx.say("again") if step == "say" else ctx.run_tool(str, 1))
        finally:
            await ctx.run_tool("work", "cleanup")

    chat = hellig(bot)
    chat.person("Ada").dms("endless")
    chat.expect("I stopped after 30 steps")
    assert calls == ["cleanup"]


def test_a_finalizer_cannot_renumber_the_steps(hellig, bot):
    class Client:
        def __del__(self):  # As the OpenAI client's does, in whichever thread collects it.
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop().create_task(asyncio.sleep(0))

    garbage = [Client()]

    @bot.flow
    async def survey(ctx):
        garbage.clear()
        await ctx.say(await asyncio.create_task(ctx.ask("Name?")))

    chat = hellig(bot)
    ada = chat.person("Ada")
    ada.says("survey")
    chat.restart()
    ada.replies("Lovelace")
    chat.expect("Lovelace")


def test_as_completed_starts_its_coroutines_in_argument_order(hellig, bot, calls):
    names = [str(index) for index in range(20)]

    @bot.flow
    async def job(ctx):
        steps = asyncio.as_completed([ctx.run_tool("work", name) for name in names])
        results = [await step for step in steps]
        await ctx.ask("Go?")
        await ctx.say(f"Got {len(results)}")

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("job")
    chat.restart()
    ada.dms("yes")
    chat.expect("Got 20")
    assert calls == names


def test_the_exception_of_a_task_that_nothing_awaits_is_logged(hellig, bot, caplog):
    async def fail(error):
        raise error

    @bot.flow
    async def job(ctx):
        tasks = [asyncio.create_task(fail(error)) for error in (KeyError(), OSError())]
        await asyncio.sleep(1)
        try:
            await tasks[1]
        except OSError:
            await ctx.say("Handled")

    chat = hellig(bot)
    chat.person("Ada").dms("job")
    chat.advance(seconds=1)
    chat.expect("Handled")
    assert "KeyError" in caplog.text
    assert "OSError" not in caplog.text
