import asyncio
import functools

import pytest

from hellig import Agent, Runtime
from tests.core.scripted import run


def with_agent(function, instructions=""):
    return Runtime().register_agent(Agent("writer", instructions, function))


def test_an_agent_gets_its_instructions_the_prompt_and_the_scope():
    runtime = with_agent(lambda text, **scope: (text, scope), "Be brief.")
    run("call writer About {topic} -> reply", runtime=runtime, topic="tea")
    assert runtime.scope["reply"] == ("Be brief.\n\nAbout tea", {"topic": "tea"})


def test_without_instructions_it_gets_just_the_prompt():
    assert Agent("a", runtime=lambda text: f"<{text}>").respond("hi", unused=1) == "<hi>"


def test_without_a_runtime_it_echoes():
    assert Agent("a").respond("hi") == "hi"


def test_an_unknown_agent_is_a_key_error_with_a_suggestion():
    with pytest.raises(KeyError, match="Did you mean writer"):
        run("call writre hi", runtime=with_agent(None))


def plain(prompt, **context):
    return f"{prompt} {context['city']}"


async def coroutine(prompt, **context):
    await asyncio.sleep(0)
    return plain(prompt, **context)


def generator(prompt, **context):
    yield from plain(prompt, **context)


async def async_generator(prompt, **context):
    for letter in plain(prompt, **context):
        yield letter


class Model:
    def __call__(self, prompt, **context):
        return f"{prompt} {context['city']}"

    def reply(self, prompt, city):
        return f"{prompt} {city}"


@pytest.mark.parametrize(
    "function",
    [
        plain,
        coroutine,
        generator,
        async_generator,
        Model(),
        Model().reply,
        functools.partial(plain),
    ],
)
def test_any_callable_works_even_with_variables_called_prompt_and_self(function):
    source = "set prompt 1\nset self 2\nset city Lund\ncall writer hi -> reply"
    assert run(source, runtime=with_agent(function)).scope["reply"] == "hi Lund"


def test_a_subclass_may_override_respond():
    class Loud(Agent):
        def respond(self, prompt, **scope):
            return super().respond(prompt, **scope).upper()

    runtime = Runtime().register_agent(Loud("writer"))
    assert run("call writer hi -> reply", runtime=runtime, prompt="x").scope["reply"] == "HI"


def test_async_agents_and_tools_share_one_loop_across_runs():
    async def loop(*prompt):
        return asyncio.get_running_loop()

    first = run("call writer hi -> loop", runtime=with_agent(loop)).scope["loop"]
    second = run("tool loop -> loop", runtime=Runtime().register_tool("loop", loop)).scope["loop"]
    assert first is second
    assert first.is_running()


def test_an_async_tool_may_await_an_async_agent():
    runtime = with_agent(coroutine)

    async def relay():
        return await runtime.agents["writer"].respond("hi", city="Lund")

    run("tool relay -> reply", runtime=runtime.register_tool("relay", relay))
    assert runtime.scope["reply"] == "hi Lund"


async def test_a_blocking_run_works_inside_a_running_loop():
    runtime = run("call writer hi -> reply", runtime=with_agent(coroutine), city="Lund")
    assert runtime.scope["reply"] == "hi Lund"
