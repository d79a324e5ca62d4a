import base64
import threading
from typing import Literal

import pytest

from hellig import Runtime
from hellig.llm import OpenAICompiler, assistant
from hellig.syntax import parse_program
from tests.fakes.openai import Answer, calls, delta, error, events, plan
from tests.process.server import Server, loopback_platforms, wait_until

on_one_platform = pytest.mark.parametrize(
    ("platform_name", "store_url"), [("telegram", "sqlite")], indirect=["store_url"]
)
on_every_platform = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)

SCALING = (
    '{"steps": [{"tool": "scale", "args": {"replicas": 3, "env": {"ask": "Where?"}}, "var": null}]}'
)


class Stock:
    """No store would load this class."""

    def __str__(self):
        return "7 left"


def planner(ran, **options):
    def scale(replicas: int, env: Literal["staging", "prod"]):
        ran.append((replicas, env))
        return f"{replicas} in {env}"

    runtime = Runtime().register_tool("scale", scale, **options)
    return {"runtime": runtime, "compiler": OpenAICompiler(runtime, ["scale"])}


def contents(request):
    return [message["content"] for message in request["messages"]]


@on_every_platform
async def test_a_plan_asks_and_waits_for_approval_on_one_model_call(world, model):
    await world.serve(**planner(ran := [], approve="ops"), roles={"ops": ["bo"]})
    model.will(SCALING)
    await world.mention("ada", "three copies please")
    await world.click("ada", world.last, "prod")
    await world.restart()
    assert ran == []
    assert await world.click("bo", world.last, "Approve") == ["3 in prod"]
    assert (ran, len(model.requests)) == ([(3, "prod")], 1)


@on_one_platform
async def test_a_plan_pasted_into_a_flow_needs_no_model(world, model):
    await world.serve(**planner([]))
    model.will(SCALING)
    await world.dm("ada", "three copies please")
    await world.dm("ada", "prod")
    (lines,) = await world.dm("ada", "/plan")
    await world.stop()
    flow = 'flow three "Three copies"\n' + "".join(f"  {line}\n" for line in lines.splitlines())
    await world.serve(flow, **planner([]))
    await world.dm("ada", "three")
    assert await world.dm("ada", "staging") == ["3 in staging"]
    assert len(model.requests) == 1


@on_one_platform
@pytest.mark.parametrize(("result", "expected"), [("", "The result was empty."), (0, "0")])
async def test_an_empty_result_gets_a_reply(world, model, result, expected):
    runtime = Runtime().register_tool("search", lambda: result)
    await world.serve(runtime=runtime, compiler=OpenAICompiler(runtime, ["search"]))
    model.will('{"steps": [{"tool": "search", "args": {}, "var": null}]}')
    assert await world.dm("ada", "find it") == [expected]
    (plan_text,) = await world.dm("ada", "/plan")
    assert [step.op for step in parse_program(plan_text)] == ["tool", "say", "set", "if", "done"]


@on_one_platform
async def test_a_wrapped_plan_runs_and_a_cut_off_one_does_not(world, model):
    await world.serve(**planner(ran := []))
    steps = '[{"op": "tool", "args": {"name": "scale", "kwargs": {"replicas": 1, "env": "prod"}}},'
    say = '{"op": "say", "args": {"text": "Scaled."}}]'
    for cut_off in ([Answer(steps, finish="length")], [steps, steps]):
        model.will(*cut_off)
        (notice,) = await world.dm("ada", "scale")
        assert (ran, len(notice) < 150) == ([], True)
    model.will(f"<think>They want one.</think>Sure:\n```json\n{steps}{say}\n```")
    assert await world.dm("ada", "scale") == ["Scaled."]
    assert ran == [(1, "prod")]


@on_one_platform
async def test_a_plan_can_start_a_flow(world, model):
    flow = 'flow greet "Greet someone"\n  ask "Who?" -> who\n  say "Hi {who}"'
    await world.serve(flow, **planner([]))
    model.will(plan(("flow", {"name": "greet", "answers": {"who": "Bo"}})))
    assert await world.dm("ada", "say hello to Bo") == ["Hi Bo"]


@on_one_platform
async def test_a_failure_is_one_notice_and_the_log_has_the_fix(world, model, caplog):
    await world.serve(compiler=assistant())
    model.will(error(429, "Pay up.", code="insufficient_quota"), "Back again")
    (notice,) = await world.dm("ada", "hi")
    assert "out of credit" in notice
    assert "Pay up" not in notice
    assert "billing settings" in caplog.text
    assert await world.dm("ada", "hi") == ["Back again"]


@on_every_platform
async def test_an_assistant_streams_and_sees_images(world, model):
    await world.serve(compiler=assistant("Describe."))
    model.will(Answer("**Tabby** cat, {asleep}", gate=(go_on := threading.Event())))
    await world.platform.mention("ada", "ops", "what is it?", file=("a.png", "image/png", b"PNG"))
    await world.until(model.waiting.is_set)
    await world.until(lambda: world.texts, ticking=0.1)
    assert world.texts == ["Tabby"]
    go_on.set()
    await world.settle()
    assert (world.texts, world.last.streaming) == (["Tabby cat, {asleep}"], False)
    words, picture = contents(model.requests[0])[-1]
    assert words["text"] == "what is it?"
    assert picture["image_url"]["url"].endswith(base64.b64encode(b"PNG").decode())


@on_every_platform
async def test_words_before_a_tool_call_give_way_to_the_reply(world, model):
    await world.serve(compiler=assistant("Help.", [lambda: Stock()]))
    looking = calls(("_lambda_", {}), text="Looking now")
    looking.gate = threading.Event()
    model.will(looking, "Seven.")
    await world.platform.mention("ada", "ops", "how many?")
    await world.until(model.waiting.is_set)
    await world.until(lambda: world.texts, ticking=0.1)
    looking.gate.set()
    await world.settle()
    assert world.texts == ["Seven."]
    assert contents(model.requests[1])[-1] == "7 left"


@on_one_platform
async def test_an_agent_knows_its_own_thread_only(world, model):
    await world.serve(compiler=assistant())
    model.will("Hi Ada", "Hi Bo", "Ada")
    await world.mention("ada", "I am Ada")
    first = world.last
    await world.mention("bo", "I am Bo")
    await world.reply("ada", "Who am I?", to=first, mention=True)
    assert contents(model.requests[2]) == ["I am Ada", "Hi Ada", "Who am I?"]


@on_one_platform
@pytest.mark.parametrize("plans", [True, False])
async def test_cancel_hangs_up_on_the_model_and_still_counts(world, model, plans):
    await world.serve(**planner([]) if plans else {"compiler": assistant()})
    model.will(Answer("Never ending", gate=threading.Event()))
    await world.platform.dm("ada", "think hard")
    await world.until(model.waiting.is_set)
    (notice,) = await world.dm("ada", "/cancel")
    assert "ancelled" in notice
    await world.until(model.hung_up.is_set)
    assert [person for (person,) in await world.rows("SELECT person FROM token_usage")] == [
        world.id("ada")
    ]


@on_one_platform
async def test_the_daily_cap_is_per_person_and_survives_a_restart(world, model, monkeypatch):
    monkeypatch.setenv("HELLIG_DAILY_TOKENS", "150")
    await world.serve(compiler=assistant())
    model.will("One", "Two", "For Bo", "Tomorrow")
    assert await world.dm("ada", "a") + await world.dm("ada", "b") == ["One", "Two"]
    assert list(await world.rows("SELECT used FROM token_usage")) == [(100,), (100,)]
    await world.restart()
    assert "today's limit" in (await world.dm("ada", "c"))[0]
    assert await world.dm("bo", "d") == ["For Bo"]
    await world.wait(86400)
    assert await world.dm("ada", "e") == ["Tomorrow"]


@on_one_platform
async def test_tokens_are_estimated_for_a_server_that_reports_none(world, model):
    await world.serve(compiler=assistant())
    model.will(events(delta("stop", content="y" * 400)))
    await world.dm("ada", "x" * 400)
    assert list(await world.rows("SELECT used FROM token_usage")) == [(201,)]


APP = """
from hellig import Bot, Runtime
from hellig.llm import assistant

def note(word: str):
    with open("ran.txt", "a") as file:
        print(word, file=file)

def pay(amount: int):
    note(f"paid {amount}")

runtime = Runtime().register_tool("pay", pay, approve="starter")
bot = Bot(runtime, assistant("Help.", [note, "pay"]))
"""


async def test_a_killed_tool_loop_repeats_no_tool_and_leaves_one_reply(model, tmp_path):
    (app := tmp_path / "app.py").write_text(APP)
    settings = model.env | {"HELLIG_ALLOW": "*", "HELLIG_PACING": "off"}
    model.will(
        calls(("note", {"word": "looked"}), ("pay", {"amount": 5})),
        Answer("Half written", gate=threading.Event()),
        "All paid.",
    )
    async with loopback_platforms() as (slack, *_), Server(app, tmp_path, [slack], settings) as bot:
        await bot.start()
        await slack.mention("ada", "ops", "pay five")
        (question,) = await slack.until(lambda: slack.shown)
        await bot.kill()
        await bot.start()
        await slack.click("ada", question, "Approve")
        await slack.until(lambda: slack.shown[-1].text == "Half")
        await bot.kill()
        await bot.start()
        await wait_until(lambda: slack.shown[-1].text == "All paid.", "the reply")
        await bot.terminate()
        assert [post.text for post in slack.shown[1:]] == ["All paid."]
    assert (tmp_path / "ran.txt").read_text() == "looked\npaid 5\n"
    assert model.requests[1:] == [model.requests[1]] * 2
