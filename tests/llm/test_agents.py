import json

import pytest

from hellig import Instruction, Program, RunError, Session
from hellig.llm import assistant, openai_agent
from tests.fakes.openai import KEY, calls, delta, error, events


def add(a: int, b: int = 10):
    """Add two numbers."""
    return a + b


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def run(runtime, *tools, **options):
    runtime.register_agent(openai_agent("helper", "Help.", tools, **options))
    runtime.run(Program("", [Instruction.call("helper", "go", "out"), Instruction.say("{out}")]))


def test_an_agent_answers_with_no_run_at_all(model):
    model.will(calls(("add", {"a": "1", "b": 2}), ("add", {"a": 5, "b": None})), "3 and 15")
    agent = openai_agent("helper", "Be brief.", [add])
    assert agent.respond("Sums?", prompt="x", self="y") == "3 and 15"
    first, second = model.requests
    assert first["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Sums?"},
    ]
    assert first["tools"][0]["function"]["description"] == "Add two numbers."
    assert results(second) == ["3", "15"]


def test_an_assistant_makes_no_planning_call_and_knows_the_history(model, runtime, person):
    session = Session(assistant("Be kind."), runtime)
    runtime.scope["salary"] = "98765"
    model.will("Hi Ada, {salary}", "Ada.")
    session.turn("I am Ada, {salary}")
    session.turn("Who am I?")
    assert person.shown == ["Hi Ada, {salary}", "Ada."]
    sent = [message["content"] for message in model.requests[1]["messages"]]
    assert sent == ["Be kind.", "I am Ada, {salary}", "Hi Ada, {salary}", "Who am I?"]


def test_a_history_that_overflows_the_context_is_dropped(model, runtime, person):
    session = Session(assistant(), runtime)
    model.will("One", error(400, code="context_length_exceeded"), "Two")
    session.turn("first")
    session.turn("second")
    assert model.requests[-1]["messages"] == [{"role": "user", "content": "second"}]


def test_the_models_mistakes_go_back_to_it(model, runtime, person):
    runtime.register_tool("hidden", lambda: pytest.fail("It ran."))
    model.will(calls(("hidden", {}), ("add", "{oops"), ("add", {"a": "x"}), ("add", {})), "Sorry")
    run(runtime, add)
    complaints = ["no such tool", "JSON object", "cannot take a='x'", "needs a"]
    assert all(c in r for c, r in zip(complaints, results(model.requests[1]), strict=True))
    assert person.shown == ["Sorry"]


def test_a_list_given_for_a_string_goes_back_to_the_model(model, runtime):
    def restart(service: str):
        pytest.fail("It ran.")

    model.will(calls(("restart", {"service": ["api", "web"]})), "Sorry")
    run(runtime, restart)
    assert "one string as service" in results(model.requests[1])[0]


def test_a_file_name_that_is_not_utf_8_reaches_the_model(model, runtime, person):
    runtime.register_tool("files", lambda: b"caf\xe9.txt".decode(errors="surrogateescape"))
    model.will(calls(("files", {})), "One file")
    run(runtime, "files")
    assert (results(model.requests[1]), person.shown) == (["caf\ufffd.txt"], ["One file"])


def test_a_failing_tool_ends_the_run_and_the_model_learns_nothing(model, runtime):
    model.will(calls(("divide", {})))
    runtime.register_tool("divide", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(runtime, "divide")
    assert len(model.requests) == 1


@pytest.mark.parametrize("given", ["add", add], ids=["by name", "as a function"])
@pytest.mark.parametrize(
    ("decision", "end"), [("Approve", "11"), ("Deny", "Denied: add did not run.")]
)
def test_approval_holds_however_the_tool_is_given(model, runtime, person, given, decision, end):
    runtime.register_tool("add", add, approve="starter")
    model.will(calls(("add", {"a": 1})), "11")
    person.answers = [decision]
    run(runtime, given)
    assert person.shown == ["Run add?\na: 1\n1. Approve\n2. Deny", end]


def test_the_loop_has_a_step_limit(model, runtime):
    ran = []
    runtime.register_tool("again", lambda: ran.append(1))
    model.will(*[calls(("again", {}))] * 9)
    with pytest.raises(RunError, match="too many steps"):
        run(runtime, "again", most_steps=3)
    assert (len(model.requests), len(ran)) == (3, 2)


def test_names_that_the_api_refuses_get_distinct_aliases(model, runtime):
    runtime.register_tool("db.get", lambda: "dotted").register_tool("db_get", lambda: "plain")
    model.will(calls(("db_get", {}), ("db_get_1", {})), "Done")
    run(runtime, "db.get", "db_get")
    assert results(model.requests[1]) == ["dotted", "plain"]


def test_a_result_is_cut_and_keeps_no_secret(model, runtime):
    runtime.register_tool("dump", lambda: KEY + "x" * 100_000)
    model.will(calls(("dump", {})), "Done")
    run(runtime, "dump")
    (result,) = results(model.requests[1])
    assert len(result) < 17_000
    assert KEY not in json.dumps(model.requests)


def test_calls_without_indexes_are_told_apart_and_keep_their_signature(model, runtime):
    def call(id, a):
        function = {"name": "add", "arguments": {"a": a}}
        return delta(tool_calls=[{"id": id, "function": function, "extra_content": {"sig": id}}])

    model.will(events(call("x", 1), call("y", 2), delta("stop")), "Done")
    run(runtime, add)
    assert results(model.requests[1]) == ["11", "12"]
    assert model.requests[1]["messages"][2]["tool_calls"][1]["extra_content"] == {"sig": "y"}


@pytest.mark.parametrize(
    ("annotation", "argument", "expected"),
    [
        (tuple[int, str], [1, "a"], (1, "a")),
        (tuple[()], [], ()),
        (tuple, [1], (1,)),
        (list, [1], [1]),
        (set, [1], {1}),
        (frozenset[int] | None, [1], frozenset({1})),
        (dict[str, list[tuple[int, int]]], {"a": [[1, 2]]}, {"a": [(1, 2)]}),
    ],
    ids=str,
)
def test_every_array_schema_has_items(model, runtime, annotation, argument, expected):
    received = []

    def store(value: annotation):
        received.append(value)

    model.will(calls(("store", {"value": argument})), "Done")
    run(runtime, store)
    assert received == [expected]


def test_reasoning_content_is_sent_back_with_each_assistant_message(model, runtime, person):
    model.will(*(calls(("add", {"a": 1}), reasoning=text) for text in ("First", "Second")), "Done")
    run(runtime, add, model="deepseek-v4-pro")
    messages = [m for m in model.requests[2]["messages"] if m["role"] == "assistant"]
    assert [message["reasoning_content"] for message in messages] == ["First", "Second"]
    assert person.shown == ["Done"]


TOOL_CALL = delta("tool_calls", tool_calls=[{"id": "x", "function": {"name": "add"}}])


def test_streamed_reasoning_blocks_are_reassembled(model, runtime):
    block = {"type": "reasoning.text", "index": 0}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "abc"}
    fragments = [
        block | {"text": "a"},
        block | {"text": "b"},
        block | {"signature": "s"},
        encrypted,
    ]
    model.will(events(*(delta(reasoning_details=[f]) for f in fragments), TOOL_CALL), "Done")
    run(runtime, add)
    expected = [block | {"text": "ab", "signature": "s"}, encrypted]
    assert model.requests[1]["messages"][2]["reasoning_details"] == expected


@pytest.mark.parametrize("param", ["messages.2.reasoning", None])
def test_provider_fields_are_omitted_if_the_server_rejects_them(model, runtime, param):
    model.will(events(delta(reasoning="Hmm"), TOOL_CALL), error(400, param=param), "Done")
    run(runtime, add)
    assert ["reasoning" in request["messages"][2] for request in model.requests[1:]] == [
        True,
        False,
    ]


QUOTE = {"role": "user", "content": "Quoted text: " + "x" * 3980}
LONG_REQUEST = {"role": "user", "content": "y" * 4000}


@pytest.mark.parametrize("entries", [[QUOTE, LONG_REQUEST], [LONG_REQUEST, QUOTE]])
def test_a_quote_survives_a_long_request_and_an_overflow(model, runtime, entries):
    model.will(error(400, code="context_length_exceeded"), "Done")
    with runtime.running([{"role": "assistant", "content": "Earlier"}, *entries]):
        openai_agent("helper", "Help.").respond(LONG_REQUEST["content"])
    assert model.requests[1]["messages"] == [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": f"{QUOTE['content']}\n\n{LONG_REQUEST['content']}"},
    ]
