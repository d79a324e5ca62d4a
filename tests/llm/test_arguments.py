"""A model's arguments are parsed as strictly as a person's text, in plans and in agents."""

import contextlib
from datetime import date, datetime

import pytest

from hellig import RunError, Session
from hellig.flows import Flow
from hellig.llm import OpenAICompiler, assistant
from hellig.llm.foreign import function_from_schema
from hellig.syntax import parse_program
from tests.fakes.openai import calls


@pytest.fixture(params=["plan", "agent"])
def send_argument(request, model, runtime):
    """Have the model call `function` with the JSON text `literal` as its argument `value`."""

    def send_argument(function, literal):
        runtime.register_tool("store", function)
        arguments = f'{{"value": {literal}}}'
        if request.param == "plan":
            model.will(f'{{"steps": [{{"tool": "store", "args": {arguments}}}]}}')
            compiler = OpenAICompiler(runtime, ["store"])
        else:
            model.will(calls(("store", arguments)))
            compiler = assistant(tools=["store"])
        model.will('{"steps": [{"say": "OK"}]}')
        Session(compiler, runtime).turn("go")

    return send_argument


@pytest.mark.parametrize(
    ("annotation", "literal", "expected"),
    [
        (int, '"12.000"', []),
        (int, "12.000", []),
        (list[int], "[12.000]", []),
        (datetime, "1800000000", []),
        (datetime, '"1800000000"', []),
        (list[datetime], "[1800000000]", []),
        (date, '"4-5 March 2027"', []),
        (date, '"4 March 2027"', [date(2027, 3, 4)]),
        (int, "3.0", [3]),
        (float, "1.125", [1.125]),
        (str, "1.10", ["1.10"]),
        (dict, '{"a": [1.50]}', [{"a": [1.5]}]),
        (tuple[str, float], "[1.10, 1.10]", [("1.10", 1.1)]),
    ],
    ids=str,
)
def test_an_argument_is_exact_or_rejected(model, send_argument, annotation, literal, expected):
    received = []

    def store(value: annotation):
        received.append(value)

    send_argument(store, literal)
    assert repr(received) == repr(expected)
    if not expected:
        assert "cannot take value=" in model.requests[1]["messages"][-1]["content"]


def test_a_foreign_tool_rejects_an_ambiguous_number(model, send_argument):
    async def store(arguments):
        pytest.fail("The tool ran.")

    schema = {"properties": {"value": {"type": "integer"}}}
    send_argument(function_from_schema("", schema, store), '"12.000"')
    assert "cannot take value=" in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("options", "literal", "expected"),
    [("type=int", "12.000", []), ("", '["a"]', []), ("", "1.10", ["Got 1.10"])],
)
def test_a_flow_answer_is_exact_or_rejected(model, runtime, person, options, literal, expected):
    flows = {"order": Flow("order", "", parse_program(f'ask "?" {options} -> n\nsay "Got {{n}}"'))}
    model.will(*[f'{{"steps": [{{"flow": "order", "answers": {{"n": {literal}}}}}]}}'] * 2)
    with contextlib.suppress(RunError):
        runtime.run(OpenAICompiler(runtime).compile("order", {"flows": flows}))
    assert (person.shown, len(model.requests)) == (expected, 1 if expected else 2)
