from datetime import date

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hellig import Instruction
from hellig.syntax import ParseError, parse_program, write_program

seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

PIECES = [
    *["say ", "ask ", "call ", "tool ", "set ", "done", "if ", "else", "elif ", "flow ", "json("],
    *["choices=", "timeout=", "default=", "type=", "by=", "a", "b=", "1", " == ", " -> ", "{a}"],
    *["\n", "\n  ", "\r\n", '{"op": ', '"if"', '"args": ', "\\u", "\\n", "\u2028", "\ufeff"],
    *"\"'“”’\\#,:=[]{}()→ \t",
]
sources = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
texts = st.text(max_size=8) | st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
names = st.sampled_from(["a", "name", "_b", "år", "var", "if"]) | texts
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
arguments = st.dictionaries(names, values, max_size=3)
durations = st.none() | st.integers(1, 10**7) | st.floats(0.001, 1000)
plain_steps = st.one_of(
    st.builds(Instruction.say, texts),
    st.builds(
        Instruction.ask,
        texts,
        names,
        choices=st.none() | texts | st.lists(texts, max_size=3),
        type=st.sampled_from([None, "int", "file"]),
        by=st.none() | names,
        timeout=durations,
        default=values,
    ),
    st.builds(Instruction.call, names, texts, st.none() | names),
    st.builds(lambda n, v, a: Instruction.tool(n, v, **a), names, st.none() | names, arguments),
    st.builds(Instruction.set, names, values),
    st.builds(Instruction.done),
    st.builds(Instruction, st.sampled_from(["confirm", "Loud", "else", "flow", "a b"]), arguments),
)
programs = st.recursive(
    st.lists(plain_steps, max_size=3),
    lambda inner: st.lists(
        plain_steps
        | st.builds(Instruction.if_, names, st.sampled_from(["==", "!="]), values, inner, inner),
        max_size=3,
    ),
    max_leaves=4,
)


@settings(seeded, max_examples=600)
@given(sources | st.text())
def test_any_text_gives_a_program_or_a_located_error(source):
    try:
        steps = parse_program(source)
    except ParseError as error:
        assert 1 <= error.line <= source.count("\n") + source.count("\r") + 1
        assert error.message and error.suggestion
    else:
        assert parse_program(write_program(steps)) == steps


@settings(seeded, max_examples=200)
@given(programs)
def test_any_program_reads_back_as_it_was_written(steps):
    assert parse_program(write_program(steps)) == steps


def test_a_program_is_written_as_a_person_would():
    source = """\
ask "Where?" choices=staging,"prod EU" by=ops timeout=90m -> env
if env == "prod EU"
  confirm prompt="Sure?" -> ok
else
  say "Two\\nlines, \\"quoted\\""
  done
tool deploy env={env} replicas=json(3) -> result
call writer "About {result}"
set last {env}"""
    assert write_program(parse_program(source)) == source


def test_plain_data_with_arguments_left_out_is_written_in_full():
    steps = [
        {"op": "tool", "args": {"name": "ping"}},
        {"op": "ask", "args": {"prompt": "Q", "var": "v", "choices": None}},
        {"op": "if", "args": {"var": "v", "value": "x", "then": [{"op": "done"}]}},
    ]
    assert write_program(steps) == 'tool ping\nask "Q" -> v\nif v == x\n  done'


def test_a_value_that_json_cannot_hold_comes_back_as_text():
    written = write_program([Instruction.set("day", date(2027, 3, 24))])
    assert parse_program(written) == [Instruction.set("day", "2027-03-24")]
