"""A compiler that has a model write the whole plan, and checks it before anything runs."""

import asyncio
import functools
import logging
from collections.abc import Iterable
from typing import Any

from hellig.agent import perform
from hellig.errors import ConfigError
from hellig.frame import Effect, active
from hellig.instructions import Program
from hellig.llm.decoding import InvalidPlanError
from hellig.llm.failures import ModelError
from hellig.llm.history import trim_history
from hellig.llm.model import Model
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.plans import read_plan
from hellig.llm.prompt import build_planning_messages, build_repair_messages
from hellig.llm.replies import Json
from hellig.llm.schemas import collapse_whitespace, describe_tool
from hellig.runtime import Runtime
from hellig.secrets import conceal
from hellig.syntax.errors import suggest

log = logging.getLogger("hellig.llm")


class OpenAICompiler:
    """Plans with the named `tools` and `agents` of `runtime`, and no others.

    `instructions` tell the model who the bot is and how it should speak.
    """

    stepwise = True  # `compile` does not block under a Bot, so it needs no thread.

    def __init__(
        self,
        runtime: Runtime,
        tools: Iterable[str] = (),
        agents: Iterable[str] = (),
        *,
        instructions: str = "",
        model: Model | str | None = None,
    ) -> None:
        if not isinstance(runtime, Runtime):
            raise TypeError("Give the runtime first: OpenAICompiler(runtime, tools=[...]).")
        self.runtime = runtime
        self.tools, self.agents = _validate_names("tools", tools), _validate_names("agents", agents)
        self.instructions = instructions
        self.model = Model.of(model)

    def attach(self, runtime: Runtime) -> None:
        """Called as a `Bot` is made, by when every tool and agent must be registered."""
        if runtime is not self.runtime and (self.tools or self.agents):
            raise ConfigError("Give OpenAICompiler and Bot the same runtime: Bot(runtime=...).")
        self._require_names()

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """Return a checked program, or raise `RunError`. Async code in a run awaits the result."""
        self._require_names()
        call = functools.partial(self._request_plan, source, context or {})
        program: Program = perform(Effect("model", "plan", source, call, False, retry_safe=True))
        return program

    async def diagnose(self) -> list[str]:
        """Return what is wrong with the key, the URL or the model, spending no tokens."""
        return await self.model.diagnose()

    def _require_names(self) -> None:
        for kind, given, known in (
            ("tool", self.tools, self.runtime.tools),
            ("agent", self.agents, self.runtime.agents),
        ):
            for name in given:
                if name not in known:
                    hint = suggest(name, known, f"Call register_{kind} first.")
                    raise ConfigError(f"OpenAICompiler was given an unknown {kind} {name}. {hint}")

    async def _request_plan(self, source: str, context: dict[str, Any]) -> Program:
        run = active.get()
        image_count = len(await run.images()) if run and self.agents else 0
        variables = list(context.get("variables") or ())
        history = trim_history(context.get("history") or ())
        quote = conceal(context.get("quote") or "")
        plan_schema, json_schema = await asyncio.to_thread(self._build_schemas, context)
        repair: list[Json] = []
        while True:
            messages = build_planning_messages(
                conceal(source),
                plan_schema,
                self.instructions,
                variables,
                history,
                image_count,
                quote,
            )
            try:
                reply = (await self.model.complete(messages + repair, schema=json_schema))["text"]
                log.debug("The model's plan: %s", reply)
                return await asyncio.to_thread(
                    read_plan, reply, source, plan_schema, self.runtime, variables
                )
            except ModelError as error:
                if error.kind != "overflow" or not history:
                    raise
                history = []  # Or a long history would fail every later message too.
            except InvalidPlanError as problems:
                if repair:
                    raise ModelError("plan", f"Its second plan was wrong too: {problems}") from None
                log.info("Asking the model to repair its plan: %s", problems)
                repair = build_repair_messages(reply, str(problems))

    def _build_schemas(self, context: dict[str, Any]) -> tuple[PlanSchema, Json]:
        plan_schema = PlanSchema(
            {name: describe_tool(self.runtime.tool(name)) for name in self.tools},
            {
                name: collapse_whitespace(self.runtime.agents[name].instructions, 200)
                for name in self.agents
            },
            context.get("flows") or {},
        )
        return plan_schema, plan_schema.build_json_schema()


def _validate_names(kind: str, given: Iterable[str]) -> list[str]:
    names = list(given)
    if isinstance(given, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f'`{kind}` is a list of registered names, such as {kind}=["search"].')
    return list(dict.fromkeys(names))
