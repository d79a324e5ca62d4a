"""Three ways to get tool calls from a model. Each returns the calls, or raises if invalid.

All three are held to the same checker, and their arguments get the same conversion.
"""

import asyncio
import json
import re
from collections.abc import Callable
from typing import Any

from evals.cases import Call, Case, Json
from hellig import Program, Runtime
from hellig.flows.walk import every_step, placeholders
from hellig.llm import Model, OpenAICompiler
from hellig.llm.decoding import InvalidPlanError
from hellig.llm.failures import ModelError
from hellig.llm.foreign import function_from_schema
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.plans import read_plan
from hellig.llm.schemas import describe_tool

PLAIN_PROMPT = """\
Turn the user's message into a program. Reply with only a JSON list of instructions:
{"op": "say", "args": {"text": "..."}}
{"op": "ask", "args": {"prompt": "...", "var": "..."}}
{"op": "tool", "args": {"name": "...", "var": "...", "kwargs": {...}}}
{"op": "set", "args": {"var": "...", "value": "..."}}
{"op": "done", "args": {}}
Write {var} in a string to insert a variable. Use a tool only if it fits. The tools:
"""


async def hellig(case: Case, model: Model) -> list[Call]:
    """`OpenAICompiler`, as a bot uses it."""
    runtime = _runtime(case)
    compiler = OpenAICompiler(runtime, tools=list(runtime.tools), model=model)
    *history, request = case.messages
    program = await asyncio.to_thread(compiler.compile, request["content"], {"history": history})
    return await _calls(program, runtime)


async def plain(case: Case, model: Model) -> list[Call]:
    """A prompt that describes the JSON list and the tools: no examples, schema or repair."""
    system = {"role": "system", "content": PLAIN_PROMPT + json.dumps(case.functions)}
    reply = await model.complete([system, *case.messages])
    return await _checked(reply["text"], case)


async def native(case: Case, model: Model) -> list[Call]:
    """The server's own tool calling. A reply without calls is valid, and calls nothing."""
    names = {re.sub(r"[^\w-]", "_", f["name"]): f["name"] for f in case.functions}
    tools = [
        {"type": "function", "function": function | {"name": alias}}
        for alias, function in zip(names, case.functions, strict=True)
    ]
    try:
        reply = await model.complete(list(case.messages), tools=tools)
    except ModelError as error:
        if error.kind != "cut":
            raise
        return []  # The cap is ours, so a long answer in prose is not held against the model.
    try:
        steps = [
            {"op": "tool", "name": names[call["name"]], "kwargs": json.loads(call["arguments"])}
            for call in reply["calls"]
        ]
    except (KeyError, ValueError) as error:
        raise InvalidPlanError(repr(error)) from None
    return await _checked(json.dumps(steps), case) if steps else []


METHODS: dict[str, Callable[[Case, Model], Any]] = {
    "hellig": hellig,
    "plain": plain,
    "native": native,
}


def _runtime(case: Case) -> Runtime:
    async def echo(arguments: Json) -> Json:
        return arguments

    runtime = Runtime()
    for f in case.functions:
        function = function_from_schema(f.get("description", ""), f["parameters"], echo)
        runtime.register_tool(f["name"], function)
    return runtime


async def _checked(reply: str, case: Case) -> list[Call]:
    runtime = _runtime(case)
    plan_schema = PlanSchema({name: describe_tool(runtime.tool(name)) for name in runtime.tools})
    return await _calls(read_plan(reply, "", plan_schema, runtime, ()), runtime)


async def _calls(program: Program, runtime: Runtime) -> list[Call]:
    """Return every tool step, also those behind a question, as its tool would receive it."""
    calls = []
    for step in every_step(program.instructions):
        if step.op == "tool":
            tool = runtime.tool(step.args["name"])
            arguments = {
                name: value if placeholders(value) else tool.convert(name, value)
                for name, value in step.args["kwargs"].items()
            }
            calls.append((tool.name, await tool.function(**arguments)))
    return calls
