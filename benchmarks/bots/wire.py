"""The least that an adapter can be, for running a real Bot with no network."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from benchmarks.conversation import WrongReply, check
from hellig import Bot, Instruction, Program, Runtime
from hellig.chat import Address, Inbox, Limits, Message, Post, Sent
from hellig.chat.markdown import Capacity, plain
from hellig.engine.clock import Clock
from hellig.engine.service.engine import Engine

FIRST_ID = 200_000_000  # Clear of the ids that the loopback Telegram gives out.


class Wire:
    """It keeps nothing for a chat that is not awaiting a post, so it hides no growth."""

    name = "telegram"  # So that `hellig serve` can take over a store that this has filled.
    limits = Limits(capacity=Capacity(4096), buttons=24)
    inbox: Inbox

    def __init__(self) -> None:
        self.listening = asyncio.Event()
        self.unexpected: list[Post] = []
        self._expected: dict[Address, asyncio.Future[Post]] = {}
        self._ids = itertools.count(1)

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def listen(self, inbox: Inbox) -> None:
        self.inbox = inbox
        await inbox.connected("bench")
        self.listening.set()
        await asyncio.Future()

    async def send(self, to: Address, post: Post) -> Sent:
        if waiting := self._expected.pop(to, None):
            waiting.set_result(post)
        else:
            self.unexpected.append(post)
        return Sent(str(id := next(self._ids)), id)

    async def locate(self, chat: str) -> Address:
        return Address(chat, direct=True)

    async def person_name(self, person: str) -> str:
        return person

    async def chat_name(self, chat: str) -> str:
        return chat

    def address(self, person: int) -> Address:
        return Address(str(FIRST_ID + person), direct=True)

    def sender(self, person: int) -> str:
        return f"{self.name}:{FIRST_ID + person}"

    def message(self, person: int, text: str) -> Message:
        id, to, sender = next(self._ids), self.address(person), self.sender(person)
        return Message(
            id=str(id),
            order=id,
            address=to,
            sender=sender,
            text=text,
            addressed=True,
            sender_name="Ada",
            server="telegram:server",
        )

    def next_post(self, person: int) -> asyncio.Future[Post]:
        post = self._expected[self.address(person)] = asyncio.get_running_loop().create_future()
        return post

    async def write(self, person: int, text: str) -> Post:
        reply = self.next_post(person)
        await self.inbox.accept(self.message(person, text))
        return await reply

    async def exchange(self, person: int, text: str) -> str:
        return plain((await self.write(person, text)).body)

    async def expect(self, person: int, text: str, reply: str) -> None:
        check(await self.exchange(person, text), reply)


@contextlib.asynccontextmanager
async def served(
    bot: Bot, wire: Wire, clock: Clock | None = None, **settings: str
) -> AsyncIterator[Engine]:
    """Serve on a SQLite store in the working folder, synced as always."""
    settings = {"HELLIG_ALLOW": "*", "HELLIG_PACING": "off"} | settings
    stop = asyncio.Event()
    wire.listening.clear()
    async with (
        bot.opened(settings=settings, adapters=[wire], clock=clock) as engine,
        asyncio.TaskGroup() as group,
    ):
        group.create_task(engine.serve(stop))
        await wire.listening.wait()
        yield engine
        await engine.idle()
        stop.set()
    if wire.unexpected:
        raise WrongReply(f"Nobody asked for {plain(wire.unexpected[0].body)!r:.200}.")


def with_flow(*steps: str, runtime: Runtime | None = None) -> Bot:
    """Return a bot with one flow, which `go` starts."""
    Path("go.flow").write_text("\n  ".join(['flow go "A benchmark"', *steps]))
    return Bot(runtime, flows="go.flow")


class Compiling:
    """A compiler that always writes the same program."""

    def __init__(self, *instructions: Instruction) -> None:
        self._instructions = instructions

    async def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        return Program(source, list(self._instructions))
