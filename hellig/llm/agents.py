"""An agent that streams its reply and calls tools, one recorded effect at a time."""

import asyncio
import base64
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

from hellig.agent import Agent
from hellig.errors import ConfigError, RunError
from hellig.frame import Effect, Frame, active, current_run
from hellig.instructions import Instruction, Program
from hellig.llm.failures import ModelError
from hellig.llm.history import (
    NO_TEXT,
    Entry,
    merge_adjacent_roles,
    remove_request,
    shrink_history,
    trim_history,
)
from hellig.llm.model import Model
from hellig.llm.replies import Json
from hellig.llm.toolbox import Toolbox, serialize_call, wrap_function
from hellig.locales import translate
from hellig.runtime import Runtime
from hellig.secrets import conceal
from hellig.text import literal
from hellig.tools import Tool
from hellig.values import File

type Tools = Iterable[str | Callable[..., Any]]

MAX_CALLS_PER_STEP = 32
MAX_IMAGE_BYTES = 20_000_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def openai_agent(
    name: str,
    instructions: str = "",
    tools: Tools = (),
    *,
    model: Model | str | None = None,
    most_steps: int = 10,
) -> Agent:
    """Return an agent that knows its thread's history and images, and may call `tools`.

    `tools` are functions, or the names of registered tools. `most_steps` limits the model
    calls in one reply.
    """
    if isinstance(tools, str):
        raise TypeError(f"`tools` is a list: write tools=[{tools!r}].")
    given = [tool if isinstance(tool, str) else wrap_function(tool) for tool in tools]
    loop = ToolLoop(name, instructions, given, Model.of(model), most_steps)
    return Agent(name, instructions, loop)


def assistant(
    instructions: str = "",
    tools: Tools = (),
    *,
    model: Model | str | None = None,
    most_steps: int = 10,
) -> Assistant:
    """Return a compiler that hands every message to one agent, with no planning call."""
    agent = openai_agent("assistant", instructions, tools, model=model, most_steps=most_steps)
    return Assistant(agent)


@dataclass
class Assistant:
    agent: Agent
    stepwise = True

    def attach(self, runtime: Runtime) -> None:
        if runtime.agents.get(self.agent.name, self.agent) is not self.agent:
            raise ConfigError("assistant() registers an agent named assistant. Rename yours.")
        runtime.register_agent(self.agent)

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        if run := active.get():  # A Session has no start-up at which to attach.
            self.attach(cast(Runtime, run.runtime))
        call = Instruction.call(self.agent.name, literal(source), "_reply")
        return Program(source, [call, Instruction.say("{_reply}"), Instruction.done()])


@dataclass
class ToolLoop:
    """An agent runtime. A `Bot` calls it again after each effect, so it has no side effects."""

    name: str
    instructions: str
    given: list[str | Tool]
    model: Model
    most_steps: int
    stepwise = True

    @property
    def tools(self) -> list[str]:
        """The names that the runtime must have registered."""
        return [tool for tool in self.given if isinstance(tool, str)]

    async def diagnose(self) -> list[str]:
        """Return what is wrong with the key, the URL or the model, spending no tokens."""
        return await self.model.diagnose()

    def __call__(self, text: str, /, **scope: Any) -> str:
        if run := active.get():
            return self._run_loop(run, text)
        with Runtime().running() as run:
            return self._run_loop(run, text)

    def _run_loop(self, run: Frame, text: str) -> str:
        prompt = text.removeprefix(f"{self.instructions}\n\n") if self.instructions else text
        tools = Toolbox(self.given, cast(Runtime, run.runtime))
        history: list[Entry] | None = None
        tool_messages: list[Json] = []
        for step in range(1, self.most_steps + 1):
            call = functools.partial(self._call_model, prompt, tools, history, list(tool_messages))
            label = prompt if step == 1 else f"step {step}"
            reply = run.perform(Effect("model", self.name, label, call, False, retry_safe=True))
            if not reply["calls"]:
                return str(reply["text"])
            if step == self.most_steps or len(reply["calls"]) > MAX_CALLS_PER_STEP:
                break
            history = reply.get("history", history)
            tool_messages.append(_build_assistant_message(reply))
            for tool_call in reply["calls"]:
                result = tools.execute_call(run, tool_call)
                tool_messages.append(
                    {"role": "tool", "tool_call_id": tool_call["id"], "content": result}
                )
        raise ModelError("steps", f"The agent {self.name} was still calling tools.")

    async def _call_model(
        self,
        prompt: str,
        tools: Toolbox,
        history: list[Entry] | None,
        tool_messages: list[Json],
    ) -> Json:
        """Make one model call, and return its reply as plain data."""
        run, is_first_step = current_run(), history is None
        if history is None:
            history = trim_history(remove_request(await run.history(), prompt))
        images = await run.images()
        image_parts = await asyncio.to_thread(_encode_images, images) if images else []
        definitions = await asyncio.to_thread(tools.build_definitions) if self.given else []
        while True:
            messages = self._build_messages(history, prompt, image_parts) + tool_messages
            try:
                reply = await self.model.complete(messages, tools=definitions, preview=run.preview)
                break
            except ModelError as error:
                if error.kind != "overflow" or not history:
                    raise
                history = shrink_history(history)  # Or every later message would overflow too.
        if not reply["text"] and not reply["calls"]:
            raise ModelError("odd", "The reply was empty.")
        calls = [tools.parse_call(call) for call in reply["calls"]]
        # Recorded with the first step, so that later ones do not see this run's own approvals.
        snapshot = {"history": history} if is_first_step and calls else {}
        return {**reply, "calls": calls, **snapshot}

    def _build_messages(
        self, history: list[Entry], prompt: str, image_parts: list[Json]
    ) -> list[Json]:
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        request = {"role": "user", "content": conceal(prompt) or ("" if image_parts else NO_TEXT)}
        messages: list[Json] = [*system, *merge_adjacent_roles([*history, request])]
        if image_parts:
            text = messages[-1]["content"]
            messages[-1]["content"] = [{"type": "text", "text": text}] * bool(text) + image_parts
        return messages


def _build_assistant_message(reply: Json) -> Json:
    calls = [serialize_call(call) for call in reply["calls"]]
    message = {"role": "assistant", "content": reply["text"], "tool_calls": calls}
    if "provider_fields" in reply:
        message["provider_fields"] = reply["provider_fields"]
    return message


def _encode_images(images: list[File]) -> list[Json]:
    readable = [image for image in images if image.type in _IMAGE_TYPES]
    if sum(image.size for image in readable) > MAX_IMAGE_BYTES:
        raise RunError(
            translate(
                "Those images are too large. Send at most {size} MB.", size=MAX_IMAGE_BYTES // 10**6
            )
        )
    urls = [f"data:{i.type};base64,{base64.b64encode(i.read()).decode()}" for i in readable]
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]
