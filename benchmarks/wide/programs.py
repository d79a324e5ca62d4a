"""Cases where one conversation, or one command, does much."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.bots.wire import Compiling, Wire, served, with_flow
from benchmarks.conversation import at_a_time, check
from benchmarks.wide.meter import Case, Meter
from hellig import Bot, Instruction, Runtime, Session


class _Scripted:
    said = ""

    def say(self, text: str) -> None:
        self.said = text

    def ask(self, prompt: str) -> str:
        return prompt.upper()


def _double(number: int) -> int:
    return number * 2


async def _double_later(number: int) -> int:
    return number * 2


async def blocking_turns(meter: Meter, size: int) -> None:
    session = Session(runtime=Runtime(io=(io := _Scripted())).register_tool("double", _double))
    with meter.timing():
        for n in range(size):
            session.turn(f'ask "q{n}" -> a\ntool double number={n} -> b\nsay "{{a}} {{b}}"')
            check(io.said, f"Q{n} {n * 2}")


async def tools(function: Callable[[int], object], meter: Meter, size: int) -> None:
    steps = 'ask "Number?" -> n', "tool double number={n} -> result", 'say "It is {result}"'
    bot = with_flow(*steps, runtime=Runtime().register_tool("double", function))

    async def call(person: int) -> None:
        await wire.expect(person, "go", "Number?")
        await wire.expect(person, str(person), f"It is {person * 2}")

    async with served(bot, wire := Wire()) as engine, meter.watching(engine):
        await at_a_time(100, call, range(size))


class _Surveying(Runtime):
    def _op_survey(self, questions: int) -> None:
        answers = [self.io.ask(f"Question {n}?") for n in range(questions)]
        self.io.say(f"Total {sum(map(int, answers))}")


async def custom_op(meter: Meter, size: int) -> None:
    bot = Bot(_Surveying(), Compiling(Instruction("survey", {"questions": size})))
    async with served(bot, wire := Wire()) as engine, meter.watching(engine):
        await wire.expect(0, "go", "Question 0?")
        for n in range(1, size):
            await wire.expect(0, "2", f"Question {n}?")
        await wire.expect(0, "2", f"Total {size * 2}")


async def long_program(meter: Meter, size: int) -> None:
    """Nine steps in ten bind a variable, and the tenth calls a tool."""
    steps = [
        Instruction.tool("double", "last", number=str(n))
        if n % 10 == 0
        else Instruction.set(f"v{n % 10}", f"{n} after {{last}}")
        for n in range(size - 1)
    ]
    runtime = Runtime().register_tool("double", _double_later)
    bot = Bot(runtime, Compiling(*steps, Instruction.say("Last {last}")))
    async with served(bot, wire := Wire()) as engine, meter.watching(engine):
        await wire.expect(0, "go", f"Last {(size - 2) // 10 * 20}")


async def full_scope(meter: Meter, size: int) -> None:
    """Take 100 turns beside variables of 3.9 kB each: 1,000 of them fill a scope."""
    filler = "text " * 780
    values = {f"v{n}": f"{n} {filler}" for n in range(size - 1)}
    steps = [Instruction.set(f"v{n}", f"{n} {{_filler}}") for n in range(size - 1)]
    compiler = Compiling(Instruction.set("_filler", filler), *steps, Instruction.say("Full"))
    Path("go.flow").write_text('flow go "A turn"\n  ask "Word?" -> word\n  say "Got {word}"')
    bot = Bot(compiler=compiler, flows="go.flow")
    async with served(bot, wire := Wire()) as engine:
        async with meter.watching(engine):
            await wire.expect(0, "fill it", "Full")
            for n in range(100):
                await wire.expect(0, "go", "Word?")
                await wire.expect(0, f"w{n}", f"Got w{n}")
        check(dict((await bot.session(wire.sender(0))).scope), values | {"word": "w99"})


def _hellig(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, "-m", "hellig", *arguments], text=True)


async def check_flows(meter: Meter, size: int) -> None:
    Path("flows").mkdir()
    for n in range(size):
        Path(f"flows/f{n}.flow").write_text(
            f'flow f{n} "Flow {n}"\n  ask "Where?" choices=test,prod -> env\n  if env == prod\n'
            f'    ask "Why?" timeout=1h -> why{n}\n    say "{{why{n}}}"\n  say "To {{env}}"\n'
        )
    Path("app.py").write_text('from hellig import Bot\n\nbot = Bot(flows="flows")\n')
    with meter.timing():
        output = _hellig("check", "app.py")
    check(str(size) in output.replace(",", ""), True)


async def show_help(meter: Meter, size: int) -> None:
    with meter.timing():
        for _ in range(size):
            check("serve" in _hellig("--help"), True)


CASES = [
    Case("session", 1000, "blocking turns", blocking_turns),
    Case("sync-tools", 300, "calls", partial(tools, _double)),
    Case("async-tools", 300, "calls", partial(tools, _double_later)),
    Case("custom-op", 100, "questions", custom_op),
    Case("program", 1000, "steps", long_program),
    Case("scope", 100, "variables", full_scope),
    Case("check", 1000, "flows", check_flows),
    Case("help", 1, "run", show_help),
]
