import io
import json
import subprocess
import sys

import pytest

from hellig import IO, HaltError, Instruction, Program, RunError, Runtime, current_run
from hellig.cursor import Cursor
from hellig.instructions import from_data, to_data
from hellig.syntax import parse_program
from tests.core.scripted import ScriptedIO, run


def test_the_core_imports_no_sdk_database_or_third_party_library():
    code = """
import sys
before = set(sys.modules)
import hellig, hellig.flows
hellig.Session().turn("say hello")
new = {name.partition(".")[0] for name in set(sys.modules) - before}
print([n for n in new - sys.stdlib_module_names if n[0] != "_"], "sqlite3" in new)
"""
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert shown.stdout == "hello\n['hellig'] False\n"


@pytest.mark.parametrize(
    ("step", "op", "args"),
    [
        (Instruction.say("a"), "say", {"text": "a"}),
        (Instruction.ask("a", "v"), "ask", {"prompt": "a", "var": "v"}),
        (Instruction.call("w", "a"), "call", {"agent": "w", "prompt": "a", "var": None}),
        (
            Instruction.tool("t", var="v", a=1),
            "tool",
            {"name": "t", "var": "v", "kwargs": {"a": 1}},
        ),
        (Instruction.tool(name="t"), "tool", {"name": "t", "var": None, "kwargs": {}}),
        (Instruction.set("v", [1]), "set", {"var": "v", "value": [1]}),
        (Instruction.done(), "done", {}),
    ],
)
def test_constructors_give_plain_data(step, op, args):
    assert step == Instruction(op=op, args=args)


def test_a_program_asks_binds_and_says():
    runtime = run([Instruction.ask("Name?", "name"), Instruction.say("Hi {name}")], " Ada ")
    assert runtime.io.asked == ["Name?"]
    assert runtime.io.said == ["Hi  Ada "]
    assert runtime.scope == {"name": " Ada "}


def test_the_default_io_is_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Ada\n"))
    Runtime().run(Program("", parse_program("ask Name? -> name\nsay Hi {name}")))
    assert capsys.readouterr().out == "Name?\n> Hi Ada\n"


def test_two_methods_make_an_io():
    assert isinstance(ScriptedIO(), IO)


def test_set_renders_a_string_and_stores_anything_else_as_it_is():
    record = {"a": ["{x}"]}
    scope = run([Instruction.set("a", "<{x}>"), Instruction.set("b", record)], x=1).scope
    assert scope["a"] == "<1>"
    assert scope["b"] is record


def test_done_skips_the_rest_even_from_inside_a_branch():
    assert run("say a\nif x == 1\n  done\n  say b\nsay c", x=1).io.said == ["a"]


@pytest.mark.parametrize(
    "text",
    ['{"a": {"b": 1}}', "{unknown}", "{x.__class__}", "{x!r}", "{ x }", "{0}", "{}", "{", "}"],
)
def test_other_braces_stay_as_typed(text):
    assert run([Instruction.say(text)], x="X").io.said == [text]


def test_an_inserted_value_is_never_rendered_again():
    source = "ask Say? -> a\nset b <{a}>\ntool echo text={b} -> c\nsay {a} {b} {c}"
    runtime = Runtime().register_tool("echo", lambda text: text)
    run(source, "{secret}", runtime=runtime, secret="leak")
    assert runtime.io.said == ["{secret} <{secret}> <{secret}>"]


def test_instructions_straight_from_json_may_leave_out_optional_arguments():
    calls = []
    plan = json.loads('[{"op": "tool", "args": {"name": "ping"}}, {"op": "done", "args": {}}]')
    runtime = Runtime().register_tool("ping", lambda: calls.append(1))
    run([Instruction(**step) for step in plan], runtime=runtime)
    assert calls == [1]


def test_a_program_with_branches_goes_through_json():
    steps = parse_program("if a == b\n  if c != d\n    say x\nelse\n  done")
    assert from_data(json.loads(json.dumps(to_data(steps)))) == steps


@pytest.mark.parametrize(
    ("value", "written", "same"),
    [
        ("prod", "prod", True),
        ("prod", "Prod", False),
        (5, "5", True),
        (5.0, "5", True),
        (5, "five", False),
        ("05", "5", False),
        (True, "true", True),
        (False, "true", False),
        (None, "none", True),
        ("y", "{other}", True),
    ],
)
def test_if_compares_with_what_the_flow_wrote(value, written, same):
    source = f"if x == {written}\n  say same\nelse\n  say other\nif x != {written}\n  say differs"
    said = run(source, x=value, other="y").io.said
    assert said == (["same"] if same else ["other", "differs"])


def test_if_on_a_variable_with_no_value_takes_neither_branch():
    with pytest.raises(RunError, match="verdict has no value"):
        run("if verdict != Deny\n  say deployed")


def test_a_cursor_resumes_from_its_path_inside_a_branch():
    steps = parse_program("if a == b\n  say one\n  say two\nsay three")
    cursor = Cursor(steps)
    cursor.advance("then")
    resumed = Cursor(to_data(steps), json.loads(json.dumps(cursor.path)))
    resumed.advance()
    assert resumed.current == Instruction.say("two")
    assert resumed.following() == Instruction.say("three")


class Shop(Runtime):
    def _op_confirm(self, prompt, var):
        while (answer := self.io.ask(prompt)) not in ("yes", "no"):
            self.io.say("Please answer yes or no.")
        self.scope[var] = answer == "yes"

    def _op_ticket(self, var):
        self.scope[var] = self.once(lambda: 7)

    def _op_leave(self):
        raise HaltError


def test_a_subclass_adds_ops_whose_arguments_are_rendered():
    source = 'ticket -> n\nconfirm prompt="Close {n}?" -> ok\nleave\nsay never'
    shop = run(source, "maybe", "yes", runtime=Shop())
    assert shop.io.asked == ["Close 7?", "Close 7?"]
    assert shop.io.said == ["Please answer yes or no."]
    assert shop.scope == {"n": 7, "ok": True}


def test_an_unknown_op_says_how_to_add_it():
    with pytest.raises(ValueError, match="_op_shout"):
        run("shout")


def test_runtimes_share_nothing():
    first = run("set a 1").register_tool("t", print)
    second = Runtime()
    assert (first.scope, second.scope, second.tools) == ({"a": "1"}, {}, {})


def test_a_tool_may_run_another_runtime():
    runtime = Runtime().register_tool("inner", lambda: run("set a inner\ndone").scope["a"])
    run("set a outer\ntool inner -> b\nsay {a} {b}", runtime=runtime)
    assert runtime.io.said == ["outer inner"]


def test_current_run_is_there_only_during_a_run():
    runtime = Runtime().register_tool("peek", lambda: current_run().scope["a"])
    assert run("tool peek -> b", runtime=runtime, a=1).scope["b"] == 1
    with pytest.raises(RuntimeError, match="No run is in progress"):
        current_run()


def test_an_async_op_is_refused_rather_than_skipped():
    class Guarded(Runtime):
        async def _op_guard(self):
            raise HaltError

    with pytest.raises(TypeError, match="_op_guard cannot be async"):
        run([Instruction("guard"), Instruction.say("unguarded")], runtime=Guarded())
