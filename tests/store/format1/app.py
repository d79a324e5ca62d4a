"""The app that wrote the fixtures. Its flows, tool calls and classes are in the stores."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import threading
import typing

import pydantic

from hellig import Agent, Bot, File, Instruction, Program, RunError, Runtime, current_run
from hellig.llm import openai_agent
from tests.store.format1 import DIRECTORY

ROLES = {"release": ["demo:rita"], "team": ["demo:tess", "demo:tom"]}
ESSAY = [f"{word} " * 70 + "end" for word in ("alpha", "bravo", "delta")]
FLOOD_SIZE = 30


class Priority(enum.Enum):
    HIGH = "high"


class Position(typing.NamedTuple):
    row: int
    column: int


@dataclasses.dataclass(frozen=True, slots=True)
class Price:
    amount: decimal.Decimal
    currency: str


class Customer(pydantic.BaseModel):
    name: str
    since: datetime.date


@dataclasses.dataclass
class Order:
    customer: Customer
    price: Price
    position: Position
    priority: Priority


ORDER = Order(
    Customer(name="Ada", since=datetime.date(2020, 2, 29)),
    Price(decimal.Decimal("12.50"), "EUR"),
    Position(3, 4),
    Priority.HIGH,
)


class DemoRuntime(Runtime):
    app: App

    def _op_interview(self, var):
        ticket = self.once(self.app.create_ticket)
        self.io.say(f"Ticket {ticket}")
        try:
            self.tools["fail"]()
        except RunError as error:
            failure = error.notice
        status = self.tools["look_up"](order=1)
        self.scope[var] = [ticket, failure, status, self.io.ask("First?"), self.io.ask("Second?")]

    def _op_crunch(self, var):
        self.app.calls.append(("crunch",))
        if self.app.hangs:
            threading.Event().wait()
        self.scope[var] = 42

    def _op_flood(self):
        for index in range(FLOOD_SIZE):
            self.io.say(f"Post {index}")

    def _op_unset(self, name):
        del self.scope[name]


class App:
    """`calls` lists the side effects. With `hangs`, the slow steps never finish."""

    def __init__(self, hangs=False):
        self.hangs, self.calls = hangs, []
        self.draft_may_end = asyncio.Event()
        runtime = DemoRuntime(scope={"currency": "EUR"})
        runtime.app = self
        for tool in (
            *(self.load_order, self.export, self.ship, self.describe, self.look_up, self.charge),
            *(self.write_essay, self.create_rows, self.count_rows, self.fail),
        ):
            runtime.register_tool(tool.__name__, tool)
        runtime.register_tool("poll", self.poll, retry_safe=True)
        runtime.register_tool("release", self.release, approve="release")
        runtime.register_tool("refund", self.refund, approve="starter")
        runtime.register_agent(Agent("delegator", runtime=self.delegate))
        runtime.register_agent(Agent("narrator", runtime=self.narrate))
        runtime.register_agent(Agent("drafter", runtime=self.write_draft))
        runtime.register_agent(openai_agent("support", "Be brief.", ["look_up", "refund"]))
        self.bot = Bot(runtime, self, DIRECTORY / "app.flow", ROLES)

    async def run_slow_step(self, name):
        self.calls.append((name,))
        if self.hangs:
            await asyncio.Future()

    async def compile(self, source, context=None):
        await self.run_slow_step("compile")
        return Program(source, [Instruction.say(f"Compiled: {source}")])

    def create_ticket(self):
        self.calls.append(("create_ticket",))
        return "T-1"

    def load_order(self) -> Order:
        self.calls.append(("load_order",))
        return ORDER

    def export(self, text: str) -> File:
        self.calls.append(("export", text))
        return File(f"{text}.txt", text.encode())

    def ship(self, order: Order, note: str, receipt: File):
        self.calls.append(("ship", order, note, receipt.read()))

    def describe(self, value: int) -> str:
        return f"{value + 1} - 1"

    def look_up(self, order: int) -> str:
        self.calls.append(("look_up", order))
        return f"order {order} is paid"

    def refund(self, order: int) -> str:
        self.calls.append(("refund", order))
        return "refunded"

    def release(self, version: str) -> str:
        run = current_run()
        self.calls.append(("release", version, run.starter, run.approver))
        return f"released {version}"

    async def charge(self):
        current_run().io.say("Charging.")
        await self.run_slow_step("charge")

    async def poll(self) -> str:
        await self.run_slow_step("poll")
        return "green"

    async def delegate(self, text):
        current_run().runtime.tools["look_up"](order=2)
        await self.run_slow_step("delegate")

    async def narrate(self, text):
        yield "Once upon"
        await self.run_slow_step("narrate")
        yield " a time."

    async def write_draft(self, text):
        yield "First half,"
        await self.draft_may_end.wait()
        yield " second half."

    def write_essay(self) -> str:
        return "\n\n".join(ESSAY)

    def create_rows(self) -> list[str]:
        return ["x" * 33_000, "y"]

    def count_rows(self, rows: list[str]) -> int:
        return sum(map(len, rows))

    def fail(self):
        self.calls.append(("fail",))
        raise RunError("Out of stock.")
