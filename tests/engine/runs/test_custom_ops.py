"""Custom ops are repeated until they finish, and must behave as if they had run once."""

import collections
import itertools

import pytest

from hellig import Agent, Bot, ConfigError, Instruction, Runtime
from tests.engine.helpers import create_runtime, serve_op
from tests.world import Scripted


async def test_an_op_that_asks_in_a_loop_says_each_thing_once(world):
    def confirm(self):
        while (answer := self.io.ask("Sure?")) not in ("yes", "no"):
            self.io.say("Please answer yes or no.")
        self.scope["ok"] = answer == "yes"

    await serve_op(world, confirm, after=[Instruction.say("{ok}")])
    await world.dm("ada", "go")
    assert await world.dm("ada", "maybe") == ["Please answer yes or no.", "Sure?"]
    await world.restart()
    assert await world.dm("ada", "yes") == ["True"]


async def test_each_repeat_starts_from_the_same_mutable_values(world):
    def collect(self):
        for _ in range(3):
            self.scope["items"].append(self.io.ask("Next?"))

    await serve_op(
        world, collect, None, [Instruction.set("items", [])], [Instruction.say("{items}")]
    )
    for _ in range(2):
        for text in ("go", "a", "b", "c"):
            await world.dm("ada", text)
        assert world.last.text == "['a', 'b', 'c']"


async def test_tools_agents_and_once_are_recorded_errors_included(world):
    count = itertools.count(1)

    def pay():
        raise FileNotFoundError(2, f"attempt {next(count)}")

    def review(self):
        draft = self.agents["writer"].respond("write")
        stamp = self.once(lambda: next(count))
        try:
            self.tools["pay"]()
        except OSError as error:
            self.io.say(f"{error.errno} {error}")
        self.io.ask(f"{draft}?")
        self.io.ask("Really?")
        self.io.say(f"kept {draft} {stamp}")

    runtime = create_runtime(review).register_tool("pay", pay)
    runtime.register_agent(Agent("writer", runtime=lambda prompt: f"draft {next(count)}"))
    await serve_op(world, None, runtime)
    assert await world.dm("ada", "go") == ["2 [Errno 2] attempt 3", "draft 1?"]
    await world.dm("ada", "yes")
    assert await world.dm("ada", "yes") == ["kept draft 1 2"]
    assert next(count) == 4


async def test_nothing_happens_while_an_op_unwinds(world):
    def careless(self):
        answer = None
        try:
            answer = self.io.ask("Name?")
        finally:
            self.scope["name"] = answer
            self.io.say(f"bound {answer}")

    await serve_op(world, careless)
    assert await world.dm("ada", "go") == ["Name?"]
    assert await world.dm("ada", "Ada") == ["bound Ada"]


async def test_an_op_that_swallows_the_unwinding_still_waits(world):
    def greedy(self):
        try:
            self.scope["name"] = self.io.ask("Name?")
        except BaseException:
            self.scope["name"] = "nobody"

    await serve_op(world, greedy, after=[Instruction.say("{name}")])
    assert await world.dm("ada", "go") == ["Name?"]
    assert await world.dm("ada", "Ada") == ["Ada"]


async def test_an_old_answer_does_not_answer_a_question_that_a_redeploy_changed(world):
    await serve_op(world, lambda self: self.io.ask("Restart staging?"))
    await world.dm("ada", "go")
    await world.stop()
    await serve_op(world, lambda self: self.io.say(self.io.ask("Delete production?")))
    (notice,) = await world.dm("ada", "yes")
    assert "has changed since it began" in notice


async def test_an_endless_op_is_stopped(world):
    class Chatty(Runtime):
        def _op_chat(self):
            while True:
                self.io.say("")

    await world.serve(runtime=Chatty(), compiler=Scripted(go=[Instruction("chat")]))
    assert "I stopped after" in (await world.dm("ada", "go"))[0]


def test_a_bot_refuses_a_runtime_that_overrides_run():
    class Guarded(Runtime):
        def run(self, program):
            super().run(program)

    with pytest.raises(ConfigError, match="Override the _op_ methods"):
        Bot(Guarded())


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_an_ops_work_is_linear_in_its_tool_calls(world):
    iteration_counts, calls = collections.Counter(), []

    def call_repeatedly(self, count):
        for index in range(count):
            iteration_counts[count] += 1
            self.tools["record"](index)
        self.io.say("Done.")

    runtime = create_runtime(call_repeatedly).register_tool("record", lambda n: calls.append(n))
    programs = {f"call{count}": [Instruction("it", {"count": count})] for count in (100, 400)}
    await world.serve(runtime=runtime, compiler=Scripted(**programs))
    for request in programs:
        assert await world.dm("ada", request) == ["Done."]
    assert calls == [*range(100), *range(400)]
    # Repeating the op from the top for each call would add 75,000 iterations.
    assert iteration_counts[400] - iteration_counts[100] == 300
