"""OpenAI's own URL, with a transport that delivers every request to the loopback server."""

import base64
import threading

import pytest

from hellig import RunError, Runtime, Session
from hellig.llm import Model, OpenAICompiler, assistant, openai_agent
from tests.fakes.openai import Answer, Raw, calls, error, events, plan
from tests.fakes.openai_responses import create_text_delta

HELLO = plan(("say", {"text": "Hello!"}))
on_one_platform = pytest.mark.parametrize(
    ("platform_name", "store_url"), [("telegram", "sqlite")], indirect=["store_url"]
)


@pytest.fixture
def create_model(model, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")

    def create_model(name="gpt-6.3-astra", **options):
        return Model(name, transport_factory=model.create_transport, **options)

    return create_model


def add(a: int, b: int = 10):
    return a + b


def test_a_plan_uses_a_strict_schema_and_is_not_stored(model, create_model, runtime, person):
    model.will(Answer(HELLO, reasoning="Hmm", reasoning_tokens=20_000))
    Session(OpenAICompiler(runtime, model=create_model()), runtime).turn("hi")
    (request,) = model.requests
    assert person.shown == ["Hello!"]
    assert (request["store"], request["text"]["format"]["strict"]) == (False, True)


def test_output_items_are_sent_back_in_order(model, create_model):
    tool_calls = calls(("add", {"a": 1}), ("add", "{oops"), text="Adding", reasoning="Hmm")
    model.will(tool_calls, calls(("add", {"a": 2}), reasoning="Hmm"), "11 and 12")
    agent = openai_agent("helper", "Help.", [add], model=create_model())
    assert agent.respond("Sums?") == "11 and 12"
    items = model.requests[2]["input"][2:]
    assert [item.get("id") or item["output"][:5] for item in items] == [
        *("rs_1", "msg_1", "fc_call_1_0", "fc_call_1_1", "11", "Error"),
        *("rs_2", "fc_call_2_0", "12"),
    ]
    assert items[1]["phase"] == "commentary"
    assert model.requests[0]["tools"][0]["strict"] is False


async def test_a_tool_call_without_provider_fields_is_converted(model, create_model):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    model.will("Done")
    await create_model().complete(
        [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "11"},
        ]
    )
    assert model.requests[0]["input"] == [
        {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "11"},
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reasoning_effort": "low"}, {"reasoning": {"effort": "low"}, "max_output_tokens": 29096}),
        ({"reasoning_effort": "none"}, {"max_output_tokens": 4096}),
        ({"name": "gpt-4.1", "temperature": 0}, {"max_output_tokens": 4096, "temperature": 0}),
        ({"name": "gpt-6-luna", "temperature": 0}, {"reasoning": {"effort": "none"}}),
        ({"max_tokens": 500}, {"max_output_tokens": 500}),
        ({"max_completion_tokens": 500}, {"max_output_tokens": 500}),
        ({"verbosity": "low"}, {"text": {"verbosity": "low"}}),
        (
            {"tool_choice": {"type": "function", "function": {"name": "add"}}},
            {"tool_choice": {"type": "function", "name": "add"}},
        ),
        ({"name": "gpt-6-luna", "seed": 1}, {"seed": 1, "max_completion_tokens": 4096}),
    ],
    ids=str,
)
def test_chat_completions_options_are_translated(model, create_model, options, expected):
    model.will("Hi")
    assert openai_agent("helper", "", [add], model=create_model(**options)).respond("hi") == "Hi"
    (request,) = model.requests
    assert {name: request[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"base_url": "https://eu.api.openai.com/v1"}, "max_output_tokens"),
        ({"base_url": "https://example.openai.azure.com/v1"}, "max_completion_tokens"),
        ({"base_url": "https://api.openai.com.example/v1"}, "max_tokens"),
        ({"base_url": "https://gateway.example/v1", "api": "responses"}, "max_output_tokens"),
        ({"api": "chat_completions"}, "max_completion_tokens"),
    ],
    ids=str,
)
def test_the_host_selects_the_api(model, create_model, options, expected):
    model.will("Hi")
    agent = openai_agent("helper", model=create_model(key_variable="OPENAI_API_KEY", **options))
    assert agent.respond("hi") == "Hi"
    assert expected in model.requests[0]


def test_a_rejected_schema_is_omitted(model, create_model):
    model.will(error(400, param="text.format.schema"), HELLO)
    OpenAICompiler(Runtime(), model=create_model()).compile("hi")
    assert ["text" in request for request in model.requests] == [True, False]


HALF = create_text_delta("Half")
FAILED = {"status": "failed", "error": {"code": "server_error", "message": "Oops"}}


@pytest.mark.parametrize(
    ("answer", "notice"),
    [
        (Answer(refusal="No."), "declined"),
        (Answer("Some", finish="content_filter"), "declined"),
        (Answer("Some", finish="length", reasoning="Hmm"), "cut off"),
        (events(HALF), "broke off"),
        (events(HALF, drop=True), "broke off"),
        (events(HALF, {"type": "response.failed", "response": FAILED}), "server failed"),
        (events({"type": "error", "code": "rate_limit_exceeded"}), "rate limit"),
        (events({"type": "error", "error": {"code": "context_length_exceeded"}}), "too long"),
        (Raw('{"status": "completed", "output": [{"type": 5}]}'), "could not read"),
        (Raw("{}"), "could not read"),
    ],
)
def test_an_incomplete_response_is_an_error(model, create_model, answer, notice):
    model.will(answer)
    with pytest.raises(RunError, match=notice):
        openai_agent("helper", model=create_model()).respond("hi")
    assert len(model.requests) == 1


async def test_diagnosis_spends_no_tokens(model, create_model):
    assert await create_model("gpt-6-luna").diagnose() == []
    assert "lists no model" in (await create_model().diagnose())[0]
    model.models = error(403)
    assert await create_model().diagnose() == []
    assert model.requests == []


@on_one_platform
async def test_a_reply_streams_with_an_image_and_counts_tokens(world, model, create_model):
    await world.serve(compiler=assistant(model=create_model()))
    model.will(Answer("Tabby cat", gate=(gate := threading.Event())))
    await world.platform.mention("ada", "ops", "what is it?", file=("a.png", "image/png", b"PNG"))
    await world.until(model.waiting.is_set)
    await world.until(lambda: world.texts, ticking=0.1)
    assert world.texts == ["Tabby"]
    gate.set()
    await world.settle()
    assert world.texts == ["Tabby cat"]
    _, image = model.requests[0]["input"][-1]["content"]
    assert image["image_url"].endswith(base64.b64encode(b"PNG").decode())
    assert list(await world.rows("SELECT used FROM token_usage")) == [(100,)]


@on_one_platform
async def test_reasoning_items_survive_a_restart(world, model, create_model):
    runtime = Runtime().register_tool("add", add, approve="starter")
    await world.serve(runtime=runtime, compiler=assistant(tools=["add"], model=create_model()))
    model.will(calls(("add", {"a": 1}), reasoning="Hmm"), "Eleven")
    await world.dm("ada", "add")
    await world.restart()
    assert await world.click("ada", world.last, "Approve") == ["Eleven"]
    assert model.requests[1]["input"][1]["encrypted_content"] == "encrypted:rs_1"


@on_one_platform
async def test_a_rejected_image_has_its_own_notice(world, model, create_model):
    await world.serve(compiler=assistant(model=create_model()))
    model.will(error(400, param="input[0].content[1]"))
    await world.platform.mention("ada", "ops", "what is it?", file=("a.png", "image/png", b"PNG"))
    await world.until(lambda: world.texts, ticking=0.1)
    assert "cannot read images" in world.texts[0]
