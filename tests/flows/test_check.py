import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hellig import Agent, Instruction, Program, Runtime
from hellig.flows import Flows, Problem, check_flows, check_program
from hellig.syntax import parse_program
from tests.flows.samples import DEPLOY

ROLES = {"release": ["slack:U1"]}


@pytest.fixture
def check(runtime):
    def check(source, **limits):
        problems = check_program(parse_program(source), runtime, roles=ROLES, **limits)
        return [str(problem) for problem in problems]

    return check


def test_a_sound_flow_has_no_problems(load, runtime):
    assert check_flows(load(DEPLOY), runtime, ROLES) == []


@pytest.mark.parametrize(
    "source",
    [
        'confirm prompt="Sure?" -> ok\nsay {ok}\nping',
        "tool log any=1 name=2",
        'tool ship to={"city": "{c}", "floor": "{n}"}\ntool ship to={place}',
        "tool deploy service=a env={somewhere} replicas=2",
        "ask Q by=anyone -> a\nask Q by=starter -> b\nask Q each=release timeout=1h remind=5m -> c",
        "ask Q choices=1,2 type=int -> n\nif n == 2.0\n  done",
        "ask Q choices=a,b timeout=1h default=late -> v\nif v == late\n  done",
        'ask Q each=release timeout=1h -> v\nif v == ""\n  done',
        "ask Q choices=a,{b} -> v\nif v == c\n  done",
        "ask Q choices=a,b -> v\nif user == x\n  set v c\nif v == c\n  done",
        "if user == x\n  set a 1\nelse\n  set a 2\nsay {a} {channel}",
        "if user == x\n  set a 1\nelse\n  done\nsay {a}",
        "if user == x\n  ask Who? -> user\nsay {user}",
        "ask Which? choices={services} -> service\nsay {service} of {services}",
        'say {"json": {"a": 1}} `{a.b}` {} {0} {a,b} {.items} {color: red} {x | y}',
        "ask Q -> name\nsay { repo { name } } {name: 1} ${name}",
        'set brace "{"\nsay {brace}order.number}',
        "done\nsay {later}\nset later 1",
    ],
)
def test_these_are_sound(check, source):
    assert check(source) == []


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("confrim prompt=a -> b", 1, "Unknown op 'confrim'. Did you mean confirm?"),
        ("confirm promt=a -> b", 1, "no argument 'promt'. Did you mean prompt?"),
        ("confirm prompt=a", 1, "Add -> name"),
        ("if user == x\n  say b\nend", 3, "indentation"),
        ("ask Q choices=Yes,No each=release -> v\nif v == No\n  done", 2, "by person"),
        ("ping -> x", 1, "no result to bind"),
        ("tool deplyo", 1, "Unknown tool 'deplyo'. Did you mean deploy?"),
        ("tool {chosen}", 1, "Unknown tool"),
        ("tool deploy service=a", 1, "needs env"),
        ("tool deploy servce=a env=prod", 1, "Did you mean service?"),
        ("tool deploy service=a env=moon", 1, "'staging' or 'prod'"),
        ("tool deploy service=a env=prod replicas=two", 1, "whole number"),
        ('tool ship to={"cty": "{c}"}', 1, "city Field required"),
        ('tool ship to=json({"city": "{c}", "floor": "top"})', 1, "whole number"),
        ("call writre hi", 1, "Did you mean writer?"),
        ("ask Q", 1, "Bind it with -> name"),
        ("ask Q by=relase -> v", 1, "Unknown role 'relase'. Did you mean release?"),
        ("ask Q by={picked} -> v", 1, "Unknown role"),
        ("ask Q each=anyone -> v", 1, "Unknown role"),
        ("ask Q by=release each=release -> v", 1, "do not go together"),
        ("ask Q choices=a,b type=file -> v", 1, "do not go together"),
        ("ask Q choices=1,b type=int -> v", 1, "'b' is no int"),
        ("ask Q choices=yes,Yes -> v", 1, "twice"),
        ("ask Q default=a -> v", 1, "Add timeout="),
        ("ask Q timeout=1h remind=1h -> v", 1, "before the timeout"),
        ("ask Q choices=Approve,Deny -> v\nif v != approve\n  done", 2, "Did you mean Approve?"),
        ("if user == x\n  set a 1\nsay {a}", 3, "only some paths"),
        ("if user == x\n  set a 1\nelse\n  say {a}", 4, "only some paths"),
        ("if user == x\n  set a 1\nif a == 1\n  done", 3, "only some paths"),
        ('if user == x\n  set a 1\ntool log b=json([{"c": "{a}"}])', 3, "only some paths"),
        ("say {a}\nset a 1", 1, "before it is bound"),
        ("ask {a}? -> a", 1, "before it is bound"),
        ("say Order {order.number}", 1, "'{order.number}' is not a valid placeholder"),
        ('tool log a={"id": "{rows[0].id}"}', 1, "Have a tool return the value"),
        ("ask Q -> order\nsay `{order.number}`", 2, "not a valid placeholder"),
        ("ask Q -> total\nsay {total:,.2f}", 2, "not a valid placeholder"),
        ("ask Q -> total\nif user == {total + 1}\n  done", 2, "not a valid placeholder"),
        ("ask Q -> rows\nsay {len(rows)}", 2, "not a valid placeholder"),
        ("say {user|upper}", 1, "not a valid placeholder"),
        ("say {user!r}", 1, "not a valid placeholder"),
        ("say Hi { user }", 1, "Write {user}."),
        ("say Hi {{user}}", 1, "Write {user}."),
        ("say Hi {{ user }}", 1, "Write {user}."),
        ("say Hi {user, welcome to {channel}", 1, "Write {user}."),
        ("ask Q -> first_name\nsay {first-name}", 2, "Write {first_name}."),
        ("ask Q -> name\nsay {nmae}", 2, "Did you mean name?"),
        ("ask Q -> name\nsay {Name}", 2, "Did you mean name?"),
        ("ask Q -> env\nif evn == prod\n  done", 2, "Did you mean env?"),
    ],
)
def test_a_mistake_is_reported_once_with_its_line_and_the_fix(check, source, line, words):
    (problem,) = check(source)
    assert problem.startswith(f"line {line}: ")
    assert words in problem


def test_plan_may_quote_braces_that_name_no_variable(check):
    assert check("say Use {row.id}", bound=["order"]) == []
    assert "not a valid placeholder" in check("say {order.id}", bound=["order"])[0]


def test_op_that_cannot_run_is_reported(load):
    class Ops(Runtime):
        async def _op_fetch(self): ...

        async def _op_unused(self): ...

        def _op_stream(self):
            yield

        def _op_greet(self, name, /): ...

    problems = check_flows(load("flow a\n  fetch\n  stream\n  greet name=Ada"), Ops())
    assert [(problem.path == __file__, problem.message) for problem in problems] == [
        (False, "_op_fetch cannot be async."),
        (False, "_op_stream cannot be a generator."),
        (False, "The parameter name of _op_greet is positional-only."),
        (True, "_op_unused cannot be async."),
    ]


def test_a_name_that_a_flow_never_binds_is_an_input(load, runtime):
    flows = load(
        "flow a\n  ask Q -> name\n  say {user} {name} {last} {last}\n  if day == x\n    done"
    )
    assert check_flows(flows, runtime, {}) == []
    assert flows["a"].inputs == ("last", "day")


def test_a_name_that_another_flow_binds_is_no_slip(load, runtime):
    reader = "flow a\n  ask Q -> item\n  say {items}\n"
    assert len(check_flows(load(reader), runtime, {})) == 1
    assert check_flows(load(reader + "flow b\n  set items 1"), runtime, {}) == []


def test_a_plan_may_read_only_what_is_there_or_what_it_binds(check):
    assert check("set n {n}{user}", bound=["n"]) == []
    assert check("say {city}", bound=[]) == [
        "line 1: The variable 'city' is never bound. Bind it first, with ask, tool or set."
    ]


@pytest.mark.parametrize("allowed", [[], ["log"]])
def test_a_plan_learns_nothing_of_what_it_was_not_given(check, allowed):
    limits = {"tools": allowed, "agents": []}
    hidden = check("tool deploy\ncall writer a", **limits)
    missing = check("tool deplox\ncall writex a", **limits)
    assert len(hidden) == 2
    assert [
        p.replace("'deploy'", "'deplox'").replace("'writer'", "'writex'") for p in hidden
    ] == missing
    assert not any("deploy" in problem or "writer" in problem for problem in missing)


def test_length_counts_the_steps_inside_branches(check):
    source = "if user == x\n  say 1\n  say 2"
    assert check(source, most_steps=3) == []
    assert "more than 2 steps" in check(source, most_steps=2)[0]


def test_a_program_nested_too_deep_is_refused(runtime):
    steps = [Instruction.done()]
    for _ in range(5000):
        steps = [Instruction.if_("user", "==", "x", steps)]
    assert "nest at most" in check_program(steps, runtime)[0].message


def test_a_file_gets_all_its_mistakes_in_order_and_none_twice(load, runtime):
    source = """\
flow help
  tool nope
flow a-b
  ask "Open -> name
  say {name}
  call nobody {name}
flow A_b
  done
"""
    problems = check_flows(load(source), runtime, {})
    assert [problem.line for problem in problems] == [1, 2, 4, 6, 7]
    assert "built-in command" in problems[0].message
    assert "taken, at a.flow:3" in problems[-1].message


def test_a_tool_approved_by_an_unknown_role_is_located_in_its_own_file(runtime):
    runtime.register_tool("mine", print, approve="starter")
    runtime.register_tool("drop", lambda: None, approve="relase")
    (problem,) = check_flows(Flows(), runtime, ROLES)
    assert (problem.path, problem.suggestion) == (__file__, "Did you mean release?")
    assert "drop" in problem.message


KEYS = "op args text prompt var choices type by each timeout default agent name kwargs value test"
WORDS = st.sampled_from([*KEYS.split(), "then", "else", "", "{var}", "int", "a"])
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
SOUND = parse_program("say a\nask a -> a\ncall a a\ntool a\nset a a\nif a == a\n  done\ndone")
damaged = st.builds(
    lambda step, more: {"op": step.op, "args": step.args | more},
    st.sampled_from(SOUND),
    st.dictionaries(WORDS, junk, max_size=2),
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(damaged, max_size=3) | junk)
def test_any_json_is_checked_and_what_passes_can_run(plan):
    class Obliging:
        def say(self, text): ...

        def ask(self, prompt):
            return "1"

    runtime = Runtime(Obliging()).register_agent(Agent("a")).register_tool("a", lambda **given: 1)
    problems = check_program(plan, runtime, bound=["a"])
    assert all(isinstance(problem, Problem) and problem.suggestion for problem in problems)
    if not problems:
        runtime.scope["a"] = "a"
        runtime.run(Program("", plan))
