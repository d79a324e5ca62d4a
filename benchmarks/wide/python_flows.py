"""Cases where one Python flow does much, or many wake at once."""

import asyncio
from dataclasses import dataclass
from datetime import date

from benchmarks.bots.wire import Wire, served
from benchmarks.conversation import at_a_time, check
from benchmarks.wide.chats import JumpingClock, check_posts
from benchmarks.wide.meter import Case, Meter
from hellig import Bot, Context
from hellig.chat.markdown import plain


async def standup(meter: Meter, size: int) -> None:
    wire = Wire()
    bot = Bot(roles={"team": [wire.sender(person) for person in range(size)]})

    @bot.flow
    async def go(ctx: Context) -> None:
        team = await ctx.get_members("team")
        plans = await asyncio.gather(*(ctx.open_chat(p).ask("Plan?", type=int) for p in team))
        await ctx.say(f"Total {sum(plans)}")

    async def answer(person: int) -> None:
        check(plain((await questions[person]).body), "Plan?")
        await wire.inbox.accept(wire.message(person, "2"))

    async with served(bot, wire) as engine, meter.watching(engine):
        questions, total = [wire.next_post(person) for person in range(size)], wire.next_post(size)
        await wire.inbox.accept(wire.message(size, "go"))
        await at_a_time(1, answer, range(size))
        check(plain((await total).body), f"Total {size * 2}")


def _create_counting_bot(size: int) -> Bot:
    bot = Bot()

    @bot.tool
    async def increment(number: int) -> int:
        return number + 1

    @bot.flow
    async def go(ctx: Context) -> None:
        number = 0
        for _ in range(size):
            number = await increment(number)
        await ctx.say(f"Counted {number} {await ctx.ask('Unit?')}")

    return bot


async def steps(meter: Meter, size: int) -> None:
    async with served(_create_counting_bot(size), wire := Wire()) as engine, meter.watching(engine):
        await wire.expect(0, "go", "Unit?")
        await wire.expect(0, "rows", f"Counted {size} rows")


async def replay(meter: Meter, size: int) -> None:
    """Answer a long flow's last question in an engine that has not cached it."""
    async with served(_create_counting_bot(size), wire := Wire()):
        await wire.expect(0, "go", "Unit?")
    async with served(_create_counting_bot(size), wire) as engine, meter.watching(engine):
        await wire.expect(0, "rows", f"Counted {size} rows")


async def signals(meter: Meter, size: int) -> None:
    """Each run waits for its own signal."""
    bot = Bot()

    @bot.flow
    async def go(ctx: Context, key: str) -> None:
        await ctx.say("Waiting")
        await ctx.say(f"Got {await ctx.wait_for_signal('done', key)}")

    async with served(bot, wire := Wire()) as engine:
        await at_a_time(100, lambda n: wire.expect(n, f"go key={n}", "Waiting"), range(size))
        posts = [wire.next_post(person) for person in range(size)]
        async with meter.watching(engine):
            await at_a_time(100, lambda n: bot.send_signal("done", str(n), n), range(size))
            await check_posts(posts, "Got {}")


async def sleeps(meter: Meter, size: int) -> None:
    bot = Bot()

    @bot.flow
    async def go(ctx: Context) -> None:
        await ctx.say("Sleeping")
        await asyncio.sleep(3600)
        await ctx.say("Awake")

    async with served(bot, wire := Wire(), clock := JumpingClock()) as engine:
        await at_a_time(100, lambda person: wire.expect(person, "go", "Sleeping"), range(size))
        posts = [wire.next_post(person) for person in range(size)]
        async with meter.watching(engine):
            clock.ahead = 7200
            await check_posts(posts, "Awake")


async def relay(meter: Meter, size: int) -> None:
    bot, wire = Bot(), Wire()

    @bot.flow
    async def go(ctx: Context) -> None:
        await ctx.say("Listening")
        target = ctx.open_chat(wire.sender(1))
        while True:
            await target.say((await ctx.receive_message()).text)

    async with served(bot, wire) as engine, meter.watching(engine):
        await wire.expect(0, "go", "Listening")
        for number in range(size):
            post = wire.next_post(1)
            await wire.inbox.accept(wire.message(0, f"Line {number}"))
            check(plain((await post).body), f"Line {number}")


@dataclass
class Expense:
    purpose: str
    amount: int
    day: date


async def forms(meter: Meter, size: int) -> None:
    """Each person fills in a form, field by field."""
    bot = Bot()

    @bot.flow
    async def go(ctx: Context) -> None:
        expense = await ctx.ask("Expense?", type=Expense)
        await ctx.say(f"{expense.purpose} {expense.amount} {expense.day}")

    async def fill_in(person: int) -> None:
        for text in ("go", "Taxi", str(person)):
            await wire.write(person, text)
        await wire.expect(person, "4 March 2027", f"Taxi {person} 2027-03-04")

    async with served(bot, wire := Wire()) as engine, meter.watching(engine):
        await at_a_time(100, fill_in, range(size))


CASES = [
    Case("flow-forms", 200, "forms", forms),
    Case("flow-standup", 50, "people", standup),
    Case("flow-steps", 500, "tool calls", steps),
    Case("flow-replay", 500, "steps, evicted", replay),
    Case("flow-relay", 500, "messages", relay),
    Case("flow-signals", 1000, "signals", signals),
    Case("flow-sleeps", 1000, "end at once", sleeps),
]
