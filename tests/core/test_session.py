import dataclasses
import pickle

import pytest

from hellig import Agent, Compiler, Instruction, Program, RunError, Runtime, Session, StubCompiler
from tests.core.scripted import ScriptedIO


def add(a: int, b: int):
    return a + b


def session(*answers, compiler=None):
    runtime = Runtime(io=ScriptedIO(*answers)).register_tool("add", add)
    return Session(compiler=compiler or StubCompiler(), runtime=runtime.register_agent(Agent("w")))


def test_the_stub_compiler_gives_string_arguments_and_ends_in_one_done():
    program = StubCompiler().compile("tool add a=1 b=2 -> sum")
    step = Instruction.tool("add", "sum", a="1", b="2")
    assert program == Program("tool add a=1 b=2 -> sum", [step, Instruction.done()])
    assert StubCompiler().compile("done").instructions == [Instruction.done()]
    assert StubCompiler().compile("").instructions == [Instruction.done()]
    assert isinstance(StubCompiler(), Compiler)


def test_a_turn_is_appended_and_returned_with_a_snapshot_of_the_scope():
    chat = session()
    chat.runtime.scope["items"] = [1]
    first = chat.turn("set a 1")
    chat.runtime.scope["items"].append(2)
    second = chat.turn("set a 2")
    assert chat.history == [first, second]
    assert (first.user, first.program.source) == ("set a 1", "set a 1")
    assert first.scope == {"items": [1], "a": "1"}
    assert second.scope == {"items": [1, 2], "a": "2"}


def test_a_session_pickles_and_carries_on():
    chat = session("Ada")
    chat.turn("ask Name? -> name\ntool add a=1 b=2 -> sum\ncall w <{name}> -> tag")
    again = pickle.loads(pickle.dumps(chat))
    assert dataclasses.is_dataclass(again)
    assert again.history == chat.history
    again.turn("tool add a={sum} b=1 -> sum\nsay {tag} {sum}")
    assert again.runtime.io.said == ["<Ada> 4"]
    assert (len(chat.history), chat.runtime.scope["sum"]) == (1, 3)


class Recording:
    def __init__(self):
        self.histories = []

    async def compile(self, source, context=None):
        self.histories.append(context["history"])
        return StubCompiler().compile(source)


def test_an_async_compiler_sees_the_history_without_the_current_message():
    chat = session("Ada", compiler=Recording())
    chat.turn("ask Name? -> name\nsay Hi {name}")
    chat.turn("done")
    assert chat.compiler.histories == [
        [],
        [
            {"role": "user", "content": "ask Name? -> name\nsay Hi {name}"},
            {"role": "assistant", "content": "Name?"},
            {"role": "user", "content": "Ada"},
            {"role": "assistant", "content": "Hi Ada"},
        ],
    ]


def test_a_compiler_sees_only_recent_history():
    chat = session(compiler=Recording())
    for number in range(100):
        chat.turn(f"say {number}")
    assert len(chat.compiler.histories[-1]) == len(chat.compiler.histories[50])
    assert chat.compiler.histories[-1][-1] == {"role": "assistant", "content": "98"}


@pytest.mark.parametrize("source", ['say "open', "tool add a=x b=1"])
def test_a_session_goes_on_after_a_failed_turn(source):
    chat = session()
    io = chat.runtime.io
    with pytest.raises(RunError):
        chat.turn(source)
    chat.turn("say fine")
    assert chat.runtime.io is io
    assert io.said == ["fine"]


def test_a_syntax_error_runs_none_of_the_program():
    chat = session()
    with pytest.raises(ValueError, match="Line 2"):
        chat.turn('say first\nsay "open')
    assert chat.runtime.io.said == []
