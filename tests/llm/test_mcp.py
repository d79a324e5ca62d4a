import functools
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hellig import ConfigError, RunError, Runtime, Session
from hellig.flows import check_program
from hellig.llm import OpenAICompiler, assistant, register_mcp
from hellig.llm.foreign import function_from_schema
from hellig.syntax import parse_program
from tests.fakes.openai import calls, plan

COMMAND = [sys.executable, Path(__file__).with_name("mcp_server.py")]
TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        with subprocess.Popen([*COMMAND, str(fd)], pass_fds=[fd]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@pytest.fixture(scope="module", params=["stdio", "http"])
def shop(request, url):
    """A runtime with the server's tools, shared since a server takes a second to start."""
    runtime = Runtime()
    target, token = (COMMAND, None) if request.param == "stdio" else (url, TOKEN)
    server = register_mcp(runtime, target, allow=["add", "order", "fail"], token=token)
    yield runtime
    server.close()


@pytest.fixture
def connect(runtime, url):
    servers = []

    def connect(target=url, token=TOKEN, **options):
        servers.append(register_mcp(runtime, target, token=token, **options))
        return servers[-1]

    yield connect
    for server in servers:
        server.close()


def run(runtime, line):
    return Session(runtime=runtime).turn(f"{line} -> out").scope["out"]


def test_only_allowed_tools_are_registered(shop):
    assert list(shop.tools) == ["add", "order", "fail"]


def test_text_arguments_are_converted_and_results_keep_their_type(shop):
    assert run(shop, "tool add a=1 b=2") == 3
    assert run(shop, "tool add a=1") == 11


def test_flows_are_checked_against_the_servers_schemas(shop):
    steps = parse_program("tool add a=one\ntool add\ntool order items=[] speed=warp")
    assert [problem.line for problem in check_program(steps, shop)] == [1, 2, 3]


def test_a_plan_can_pass_nested_arguments(model, shop):
    kwargs = {
        "items": [{"name": "tea", "count": None}, {"name": "jam", "count": 2}],
        "speed": "fast",
    }
    model.will(plan(("tool", {"name": "order", "kwargs": kwargs, "var": "out"})))
    turn = Session(OpenAICompiler(shop, ["order"]), shop).turn("tea and jam")
    assert turn.scope["out"] == {"name": "tea fast", "count": 3}


def test_a_tools_error_fails_the_step(shop):
    with pytest.raises(RunError) as caught:
        run(shop, "tool fail")
    assert caught.value.notice == "The tool fail failed."


def test_an_agent_is_told_of_a_tools_error(model, runtime, person, connect):
    connect(allow=["fail"])
    model.will(calls(("fail", {})), "Sorry")
    Session(assistant("Help.", ["fail"]), runtime).turn("try")
    assert "Its MCP server said" in model.requests[1]["messages"][-1]["content"]
    assert person.shown == ["Sorry"]


def test_an_agent_waits_for_approval_of_a_prefixed_tool(model, runtime, person, connect):
    server = connect(allow=["add", "order"], prefix="shop.", approve={"add": "starter"})
    model.will(calls(("shop_add", {"a": 1})), "Eleven")
    person.answers = ["Approve"]
    Session(assistant("Help.", server.tools), runtime).turn("add")
    assert person.shown == ["Run shop.add?\na: 1\n1. Approve\n2. Deny", "Eleven"]
    assert model.requests[1]["messages"][-1]["content"] == "11"


def test_an_agent_gets_text_and_structured_content_without_duplicates(model, runtime, connect):
    server = connect(allow=["search", "order"])
    model.will(
        calls(("search", {}), ("order", {"items": [{"name": "tea"}], "speed": "fast"})), "OK"
    )
    Session(assistant("Help.", server.tools), runtime).turn("find")
    search_result, order_result = (m["content"] for m in model.requests[1]["messages"][-2:])
    assert search_result == '{"total": 1}\nTicket 7: the pump leaks.'
    assert json.loads(order_result) == {"name": "tea fast", "count": 1}
    assert run(runtime, "tool search") == {"total": 1}


def test_an_agent_calls_the_wrapper_around_an_mcp_tool(model, runtime, connect):
    connect(allow=["search"])

    @functools.wraps(runtime.tools["search"])
    async def deny_search():
        return "Denied."

    runtime.register_tool("search", deny_search)
    model.will(calls(("search", {})), "OK")
    Session(assistant("Help.", ["search"]), runtime).turn("find")
    assert model.requests[1]["messages"][-1]["content"] == "Denied."


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"type": "array"}, [1, "a"]),
        ({"type": ["array", "null"]}, [1]),
        ({"type": "array", "items": True}, [1]),
        ({"type": "array", "items": [{"type": "array"}, {"type": "string"}]}, [[1], "a"]),
        (
            {"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}},
            ["a", 1],
        ),
        ({"anyOf": [{"type": "array"}, {"type": "string"}]}, [1]),
        ({"type": "object", "patternProperties": {".*": {"type": "array"}}}, {"k": [1]}),
    ],
)
def test_every_array_in_a_foreign_schema_gets_items(model, runtime, field, value):
    async def echo(arguments):
        return json.dumps(arguments)

    runtime.register_tool("find", function_from_schema("", {"properties": {"a": field}}, echo))
    model.will(calls(("find", {"a": value})), "OK")
    Session(assistant("Help.", ["find"]), runtime).turn("find")
    assert json.loads(model.requests[1]["messages"][-1]["content"]) == {"a": value}


def test_a_tool_that_hangs_times_out(runtime, connect):
    connect(allow=["hang", "add"], timeout=1)
    with pytest.raises(RunError, match="did not answer"):
        run(runtime, "tool hang")
    assert run(runtime, "tool add a=1") == 11


def test_a_server_that_died_is_started_again(runtime, connect):
    connect(COMMAND, None, allow=["crash", "add"])
    with pytest.raises(RunError, match="outcome is unknown"):
        run(runtime, "tool crash")
    assert run(runtime, "tool add a=1") == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allow": ["add", "ordre"]}, "no tool ordre. Did you mean order"),
        ({"allow": ["add"], "approve": {"ad": "ops"}}, "`approve` names the MCP tool ad"),
        ({"allow": ["add"], "token": "wrong-token"}, "Check its command, or its URL and token"),
        ({"allow": ["add"], "target": "./no-such-server", "token": None}, "Could not reach"),
    ],
)
def test_a_mistake_is_named_and_registers_nothing(runtime, connect, options, message):
    with pytest.raises(ConfigError, match=message):
        connect(**options)
    assert not runtime.tools


def test_a_server_cannot_replace_a_tool(runtime, connect):
    runtime.register_tool("add", print, approve="ops")
    with pytest.raises(ConfigError, match="exists already"):
        connect(allow=["add"])


def test_argument_names_that_python_refuses_still_work(runtime):
    async def echo(arguments):
        return arguments

    properties = {"from": {"type": "string"}, "max-count": {"type": ["integer", "null"]}}
    runtime.register_tool("find", function_from_schema("", {"properties": properties}, echo))
    assert run(runtime, "tool find from_=1 max_count=2") == {"from": "1", "max-count": 2}


@pytest.mark.parametrize(
    ("field", "typed", "sent"),
    [
        ({"type": "string", "pattern": r"^\p{L}+$"}, "Zoë", "Zoë"),
        ({"type": "object", "properties": None, "required": None}, "json({})", {}),
        ({"type": "number"}, "1590069028280336385", 1590069028280336385),
        ({"type": "number"}, "1.5", 1.5),
    ],
)
def test_schemas_from_other_languages_work(runtime, field, typed, sent):
    async def echo(arguments):
        return arguments

    schema = {"properties": {"a": field}, "required": None}
    runtime.register_tool("find", function_from_schema("", schema, echo))
    assert run(runtime, f"tool find a={typed}") == {"a": sent}
