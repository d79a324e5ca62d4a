"""Cases where many conversations want something at once."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Sequence

from benchmarks.bots.app import bot as three_questions_bot
from benchmarks.bots.variants import ChannelWire
from benchmarks.bots.wire import Wire, served, with_flow
from benchmarks.conversation import at_a_time, check, three_questions
from benchmarks.wide.meter import Case, Meter
from hellig import Runtime
from hellig.chat import Address, Click, Message, Post
from hellig.chat.markdown import plain
from hellig.engine.clock import Clock


async def check_posts(posts: Sequence[asyncio.Future[Post]], text: str) -> None:
    for person, post in enumerate(posts):
        check(plain((await post).body), text.format(person))


async def clicks(meter: Meter, size: int) -> None:
    bot = with_flow('ask "Ship?" choices=Yes,No -> verdict', 'say "You chose {verdict}"')

    async def click(person: int) -> None:
        button = (await wire.write(person, "go")).buttons[person % 2]
        reply, chat = wire.next_post(person), wire.address(person).chat
        await wire.inbox.click(Click(chat=chat, sender=wire.sender(person), token=button.token))
        check(plain((await reply).body), f"You chose {button.label}")

    async with served(bot, wire := Wire()) as engine, meter.watching(engine):
        await at_a_time(100, click, range(size))


class JumpingClock(Clock):
    ahead = 0

    def now(self) -> float:
        return super().now() + self.ahead


async def timers(meter: Meter, size: int) -> None:
    bot = with_flow('ask "Ship?" timeout=1h default=nobody -> who', 'say "Heard {who}"')
    async with served(bot, wire := Wire(), clock := JumpingClock()) as engine:
        await at_a_time(100, lambda person: wire.expect(person, "go", "Ship?"), range(size))
        posts = [wire.next_post(person) for person in range(size)]
        async with meter.watching(engine):
            clock.ahead = 7200
            await check_posts(posts, "Heard nobody")


class _HistoryWire(Wire):
    def __init__(self) -> None:
        super().__init__()
        self.missed: dict[Address, Message] = {}

    async def history(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        if (message := self.missed.get(to)) and message.order > after:
            yield [message]


async def catch_up(meter: Meter, size: int) -> None:
    bot = with_flow('ask "Name?" -> name', 'say "Hello {name}"')
    async with served(bot, wire := _HistoryWire()) as engine:
        await at_a_time(100, lambda person: wire.expect(person, "go", "Name?"), range(size))
        wire.missed = {wire.address(n): wire.message(n, f"Ada{n}") for n in range(size)}
        posts = [wire.next_post(person) for person in range(size)]
        async with meter.watching(engine):
            await wire.inbox.connected("bench", missed=True)
            await check_posts(posts, "Hello Ada{}")


async def threads(meter: Meter, size: int) -> None:
    """Open every thread before any is answered."""

    async def finish(person: int) -> None:
        for exchange in three_questions(person)[1:]:
            await wire.expect(person, *exchange)

    async with served(three_questions_bot, wire := ChannelWire()) as engine, meter.watching(engine):
        await at_a_time(100, lambda person: wire.expect(person, "hi", "Name?"), range(size))
        await at_a_time(100, finish, range(size))


async def slow_tools(meter: Meter, size: int) -> None:
    """Each blocks until all have been asked for, and another chat has had its answer."""
    released = threading.Event()

    def wait(number: str) -> str:
        released.wait()
        time.sleep(0.2)
        return number

    steps = 'ask "Number?" -> n', "tool wait number={n} -> result", 'say "Waited {result}"'
    bot = with_flow(*steps, runtime=Runtime().register_tool("wait", wait))
    async with served(bot, wire := Wire()) as engine:
        await at_a_time(100, lambda person: wire.expect(person, "go", "Number?"), range(size))
        posts = [wire.next_post(person) for person in range(size)]
        async with meter.watching(engine):
            await at_a_time(100, lambda n: wire.inbox.accept(wire.message(n, str(n))), range(size))
            await wire.expect(size, "go", "Number?")
            released.set()
            await check_posts(posts, "Waited {}")


CASES = [
    Case("clicks", 300, "clicks", clicks),
    Case("timers", 1000, "due at once", timers),
    Case("catch-up", 100, "missed answers", catch_up),
    Case("threads", 1000, "in one channel", threads),
    Case("slow-tools", 500, "at once", slow_tools),
]
