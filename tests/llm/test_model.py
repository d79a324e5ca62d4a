import asyncio
import json
import socket
import threading

import pytest

from hellig import RunError, Runtime, Session
from hellig.llm import Model, OpenAICompiler, assistant, openai_agent
from tests.fakes.openai import Answer, Raw, delta, error, events, plan

HELLO = plan(("say", {"text": "Hello!"}))
HI = [{"role": "user", "content": "hi"}]


def planning():
    return OpenAICompiler(Runtime()).compile("hi")


def replying():
    return openai_agent("helper").respond("hi")


def failure(call):
    with pytest.raises(RunError) as caught:
        call()
    return caught.value


FAILURES = {
    "refusal": (Answer(refusal="I cannot."), "declined", "I cannot."),
    "content filter": (Answer("Some", finish="content_filter"), "declined", "filter"),
    "cut off": (Answer(HELLO, finish="length"), "cut off", "max_tokens"),
    "cut off by the context": (Answer(HELLO, finish="model_length"), "cut off", "max_tokens"),
    "aborted": (Answer(HELLO, finish="abort"), "broke off", "abort"),
    "overflow": (error(400, code="context_length_exceeded"), "too long", "larger context"),
    "overflow by type": (error(400, type="exceed_context_size_error"), "too long", "context"),
    "local overflow": (error(400, "exceeds the available context size"), "too long", "context"),
    "rate limit": (error(429, code="rate_limit_exceeded"), "rate limit", "higher rate limit"),
    "a long Retry-After": (error(429, headers={"Retry-After": "100"}), "rate limit", "429"),
    "quota by type": (error(429, type="insufficient_quota"), "out of credit", "billing"),
    "quota by code": (error(429, code="insufficient_quota"), "out of credit", "billing"),
    "billing": (error(429, code="billing_not_active"), "out of credit", "billing"),
    "no credit": (error(429, code="credit_balance_exhausted"), "out of credit", "billing"),
    "spend limit": (error(429, code="project_spend_limit_exceeded"), "out of credit", "billing"),
    "no such model": (error(404, code="model_not_found"), "does not have", "HELLIG_MODEL"),
    "outage": (error(503, "Overloaded"), "server failed", "Overloaded"),
    "an error in a 200": (error(200, "Upstream", code=429), "rate limit", "Upstream"),
    "a web page": (Raw("<html>Sign in</html>", "text/html"), "could not read", "OPENAI_BASE_URL"),
    "broken JSON": (Raw('{"choices": ['), "could not read", "OPENAI_BASE_URL"),
    "no choices": (Raw('{"choices": null}'), "could not read", "OPENAI_BASE_URL"),
    "odd types": (Raw('{"choices": [{"message": 5}]}'), "could not read", "OPENAI_BASE_URL"),
}


@pytest.mark.parametrize("call", [planning, replying])
@pytest.mark.parametrize(("answer", "notice", "fix"), FAILURES.values(), ids=FAILURES)
def test_each_failure_has_its_notice_and_its_fix(model, call, answer, notice, fix):
    model.will(answer)
    failed = failure(call)
    assert notice in failed.notice
    assert fix in failed.detail
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("stream", "notice"),
    [
        (events(delta(content="Half")), "broke off"),
        (events(delta(content="Half"), "[DONE]"), "broke off"),
        (events(delta(content="Half"), drop=True), "broke off"),
        (events(delta(content="Half"), {"error": {"message": "Oops"}}), "server failed"),
        (events(delta(content="Half"), "{not json"), "could not read"),
        (events(delta("stop")), "could not read"),
    ],
)
def test_half_a_stream_is_never_taken_for_a_reply(model, stream, notice):
    model.will(stream)
    assert notice in failure(replying).notice


def test_a_server_that_does_not_stream_is_understood(model):
    model.will(Raw(json.dumps({"choices": [{"message": {"content": [{"text": "Whole"}]}}]})))
    assert replying() == "Whole"


@pytest.mark.parametrize(
    ("content", "reply"),
    [
        ("Let me see.\n</think>\n\nHi", "Hi"),
        ([{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": "Hi"}], "Hi"),
        ("Write:\n<think>\n</think>\nlike so", "Write:\n<think>\n</think>\nlike so"),
    ],
)
def test_reasoning_is_no_part_of_a_reply(model, content, reply):
    model.will(events(delta("stop", content=content)))
    assert replying() == reply


async def test_previews_grow_and_hide_reasoning(model):
    pieces = ["<th", "ink>Hmm", "</think>\n", "One", " two"]
    model.will(events(*(delta(content=piece) for piece in pieces), delta("stop")))
    seen = []
    reply = await Model().complete(HI, preview=seen.append)
    assert (seen, reply["text"]) == (["One", "One two"], "One two")


@pytest.mark.parametrize("call", [planning, replying])
def test_a_silent_server_times_out_once(model, monkeypatch, call):
    monkeypatch.setenv("HELLIG_MODEL_TIMEOUT", "0.3")
    model.will(Answer("Never ending", gate=threading.Event()))
    failed = failure(call)
    assert ("too long to answer" in failed.notice, len(model.requests)) == (True, 1)
    assert "HELLIG_MODEL_TIMEOUT" in failed.detail


def test_a_stream_that_is_only_kept_alive_times_out(model, monkeypatch):
    monkeypatch.setenv("HELLIG_MODEL_TIMEOUT", "0.3")
    model.will(Raw(": processing\n\n", "text/event-stream", endless=True))
    assert "too long to answer" in failure(replying).notice


def test_a_character_split_between_chunks_is_whole_again(model):
    model.will(events(delta(content="Hi \ud83d"), delta("stop", content="\ude00")))
    assert replying() == "Hi \N{GRINNING FACE}"


@pytest.mark.parametrize("compiler", [lambda: OpenAICompiler(Runtime()), assistant])
def test_no_message_is_empty(model, runtime, compiler):
    model.will(HELLO)
    Session(compiler(), runtime).turn("")
    assert all(message["content"] for message in model.requests[0]["messages"])


def test_a_passing_rate_limit_is_waited_out(model):
    model.will(error(429, headers={"Retry-After-Ms": "1"}), "Hello")
    assert replying() == "Hello"


def test_a_refused_key_stays_out_of_the_log(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789")
    failed = failure(replying)
    assert "OPENAI_API_KEY" in failed.detail
    assert "sk-wrong" not in str(failed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HELLIG_DAILY_TOKENS", "lots"),
        ("HELLIG_MODEL_TIMEOUT", "-1"),
        ("OPENAI_BASE_URL", "127.0.0.1:8080"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:port/v1"),
        ("OPENAI_API_KEY", "“sk-curly-quotes”"),
    ],
)
def test_a_bad_setting_is_named(model, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in failure(planning).detail


def test_without_a_key_or_a_server_the_fix_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert "Set OPENAI_API_KEY" in failure(planning).detail


def test_a_request_has_a_cap_and_nothing_that_reasoning_models_reject(model):
    model.will(HELLO)
    planning()
    assert model.requests[0].keys() == {"model", "messages", "response_format", "max_tokens"}
    assert model.requests[0]["model"] == "gpt-6-luna"


def test_what_a_server_rejects_is_left_out_from_then_on(model):
    model.unsupported = {"response_format", "max_tokens"}
    model.will(HELLO, HELLO)
    compiler = OpenAICompiler(Runtime(), model=Model("small", temperature=0))
    assert compiler.compile("hi") == compiler.compile("hi")
    assert len(model.requests) == 4
    assert model.requests[-1].keys() == {
        "model",
        "messages",
        "max_completion_tokens",
        "temperature",
    }


@pytest.mark.parametrize("reports_param", [True, False])
@pytest.mark.parametrize(
    ("field", "remaining"),
    [
        ("stream_options", {"reasoning_effort", "max_tokens"}),
        ("max_tokens", {"stream_options", "reasoning_effort", "max_completion_tokens"}),
        ("reasoning_effort", {"stream_options", "max_tokens"}),
    ],
)
def test_only_the_rejected_field_is_omitted(model, field, remaining, reports_param):
    model.unsupported, model.reports_param = {field}, reports_param
    model.will("One", "Two")
    agent = openai_agent("helper", model=Model("small", reasoning_effort="low"))
    assert agent.respond("hi") == "One"
    request_count = len(model.requests)
    assert agent.respond("hi") == "Two"
    assert len(model.requests) == request_count + 1
    assert model.requests[-1].keys() == {"model", "messages", "stream", *remaining}


def test_an_error_that_names_another_param_is_not_retried(model):
    model.will(error(400, "Not with response_format or max_tokens.", param="temperature"))
    assert "rejected" in failure(planning).notice
    assert len(model.requests) == 1


def test_the_default_cap_grows_once_reasoning_exhausts_it(model):
    model.will(*[Answer("Hi", reasoning="Hmm", reasoning_tokens=5000)] * 3)
    agent = openai_agent("helper", model="deepseek-v4-pro")
    assert [agent.respond("hi"), agent.respond("hi")] == ["Hi", "Hi"]
    assert [request["max_tokens"] for request in model.requests] == [4096, 29096, 29096]


def test_an_explicit_cap_never_grows(model):
    model.will(Answer("Hi", reasoning="Hmm", reasoning_tokens=5000))
    agent = openai_agent("helper", model=Model(max_tokens=1000))
    assert "cut off" in failure(lambda: agent.respond("hi")).notice
    assert [request["max_tokens"] for request in model.requests] == [1000]


def test_an_unrelated_rejection_does_not_switch_schemas_off(model):
    model.will(*[error(400)] * 4, HELLO)
    compiler = OpenAICompiler(Runtime())
    assert "rejected" in failure(lambda: compiler.compile("hi")).notice
    compiler.compile("hi")
    assert "response_format" in model.requests[-1]


def test_one_model_serves_several_loops(model):
    model.will("One", "Two")
    shared = Model()
    assert [asyncio.run(shared.complete(HI))["text"] for _ in range(2)] == ["One", "Two"]


@pytest.mark.parametrize("user", [OpenAICompiler(Runtime()), openai_agent("helper").runtime])
async def test_diagnosis_checks_model_key_and_address_for_free(model, monkeypatch, user):
    diagnose = user.diagnose
    assert await diagnose() == []
    monkeypatch.setenv("HELLIG_MODEL", "gpt-6-lunar")
    assert "It has: gpt-6-luna" in (await diagnose())[0]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another-key")
    assert "OPENAI_API_KEY" in (await diagnose())[0]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        assert "OPENAI_BASE_URL" in (await diagnose())[0]
    assert model.requests == []


@pytest.mark.parametrize("listing", [error(404), error(403, "Missing scopes: api.model.read")])
async def test_diagnosis_tells_a_missing_list_from_a_wrong_address(model, monkeypatch, listing):
    model.models = listing
    assert await Model().diagnose() == []
    monkeypatch.setenv("OPENAI_BASE_URL", model.url.removesuffix("/v1"))
    assert "ends in /v1" in (await Model().diagnose())[0]
    assert model.requests == []


def test_a_server_of_ones_own_gets_only_the_key_that_is_named_for_it(model):
    def reply(**key):
        return openai_agent("writer", model=Model(base_url=model.url, **key)).respond("hi")

    model.will("Hello!")
    refused = failure(reply)
    assert "provided: none" in refused.detail
    assert "key_variable" in refused.detail
    assert reply(key_variable="OPENAI_API_KEY") == "Hello!"
