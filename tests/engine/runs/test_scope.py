"""Values and the scope look the same to an app's code under a Bot as without one."""

import copy
import dataclasses
import enum
import threading

import pydantic
import pytest

from hellig import Agent, Instruction, Runtime
from hellig.state.values import ValueCodec
from tests.engine.helpers import create_runtime, serve_op
from tests.world import Scripted


@dataclasses.dataclass
class Rating:
    score: int


@dataclasses.dataclass
class Ticket:
    number: int


async def test_copies_of_the_scope_are_snapshots(world):
    def snapshot(self):
        self.scope["n"] = 1
        copies = [copy.copy(self.scope), copy.deepcopy(self.scope)]
        copies += [self.scope | {}, {"n": 0} | self.scope]
        self.scope["n"] = 2
        self.io.say(" ".join(str(each["n"]) for each in copies))

    await serve_op(world, snapshot, create_runtime(snapshot))
    assert await world.dm("ada", "go") == ["1 1 1 1"]


async def test_an_agents_return_annotation_names_its_class(world):
    def judge(prompt) -> Rating:
        return Rating(7)

    program = [Instruction.call("judge", "Well?", "rating"), Instruction.say("{rating}")]
    runtime = Runtime().register_agent(Agent("judge", runtime=judge))
    await world.serve(runtime=runtime, compiler=Scripted(go=program))
    assert await world.dm("ada", "go") == ["Rating(score=7)"]


@pytest.mark.parametrize("annotation", ["the name", "typing.OnlyInStubs", "int | 'Later'"])
def test_an_annotation_that_cannot_be_evaluated_is_ignored(annotation):
    def echo(text):
        return text

    echo.__annotations__ = {"text": annotation, "return": annotation}
    assert Runtime().register_tool("echo", echo).tool("echo").convert("text", "5") == "5"


@pytest.mark.parametrize(
    "value", [threading.Lock(), Ticket(1), "x" * 1_000_001], ids=["lock", "unnamed", "huge"]
)
async def test_a_value_that_cannot_be_stored_fails_its_step_by_name(world, value):
    flows = 'flow put "P"\n  set good 1\nflow go "G"\n  tool make -> thing\n  ask "?" -> x'
    await world.serve(flows, Runtime().register_tool("make", lambda: value))
    await world.dm("ada", "put")
    assert "the variable thing" in (await world.dm("ada", "go"))[0]
    assert await world.scope(world.platform.dm_id("ada")) == {"good": "1"}


async def test_a_class_named_by_a_return_annotation_is_stored(world):
    def make() -> list[Ticket]:
        return [Ticket(7)]

    def first(tickets: list[Ticket]):
        return tickets[0].number

    flows = (
        'flow go "G"\n  tool make -> t\n  ask "?" -> x\n  tool first tickets={t} -> n\n  say "{n}"'
    )
    await world.serve(flows, Runtime().register_tool("make", make).register_tool("first", first))
    await world.dm("ada", "go")
    await world.restart()
    assert await world.dm("ada", "x") == ["7"]


@dataclasses.dataclass
class Report:
    rating: Rating
    client: OnlyForCheckers = None  # noqa: F821


class Size(enum.Enum):
    SMALL = "s"


class Early(pydantic.BaseModel):
    late: Late


class Late(pydantic.BaseModel):
    size: Size


def test_fields_whose_annotations_are_text_name_their_classes():
    values = ValueCodec([Early, Report], bytes)
    value = [Early(late=Late(size="s")), Report(Rating(1))]
    assert values.load(values.dump(value, [])) == value
