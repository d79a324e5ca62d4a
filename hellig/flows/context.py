"""The first argument of a Python flow, and the tools that it awaits."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import UTC, datetime
from string.templatelib import Template
from typing import Any, Protocol, overload

from hellig.actions import Request
from hellig.flows.agent_frame import AgentFrame, Raised, Unwind
from hellig.flows.agent_run import AgentRun
from hellig.flows.conversation import AskOptions, Content, Conversation, People
from hellig.flows.host import FlowHost, current_host, require_await
from hellig.frame import Effect, active
from hellig.questions import ANYONE, APPROVE, Duration, create_approval
from hellig.text import Markdown, format_content
from hellig.tools import Tool
from hellig.values import Person

CHAT_ID = re.compile(r"[a-z][a-z0-9_]*(?:@[A-Za-z0-9_]{1,64})?:[^\s|]+")
SIGNAL_NAME = re.compile(r"[\w.:-]{1,100}")


class AgentResult[T](Protocol):
    @property
    def output(self) -> T: ...


class TypedAgent[T](Protocol):
    """The part of a Pydantic AI agent that gives the type of its output."""

    def run_sync(self, user_prompt: str, /) -> AgentResult[T]: ...


class Context(Conversation):
    """The run's own conversation, and its way to other chats, tools, agents and signals."""

    def __init__(self, host: FlowHost) -> None:
        super().__init__(host, "")
        self._open_counts: dict[str, int] = {}

    @property
    def user(self) -> Person:
        """Who started the run, or whose DM it started in. Otherwise its `id` is empty."""
        return self._host.user

    @property
    def run_id(self) -> str:
        return self._host.run_id

    def get_time(self) -> datetime:
        """Return the recorded UTC time of the latest step, which is the same on replay."""
        return datetime.fromtimestamp(self._host.time(), UTC)

    def open_chat(self, chat: str | Person) -> Conversation:
        """Return a conversation in a person's DM, or in a new thread of a channel."""
        id = chat.id if isinstance(chat, Person) else chat
        if not isinstance(id, str) or not CHAT_ID.fullmatch(id):
            raise self._host.create_error(
                f"{id!r} is not a chat. Pass a Person, or an id such as slack:C123, which "
                "/whoami shows in that chat."
            )
        count = self._open_counts[id] = self._open_counts.get(id, 0) + 1
        return Conversation(self._host, id if count == 1 else f"{id}|{count}")

    async def get_members(self, role: str) -> list[Person]:
        """Return the role's members, in its order, as they were when this first ran."""
        if role not in self._host.role_names:
            known = ", ".join(self._host.role_names) or "none; add them with Bot(roles=...)"
            raise self._host.create_error(f"There is no role {role!r}. The roles are: {known}.")
        return await self._host.get_members(role)

    async def wait_for_signal(
        self, name: str, key: str | int = "", *, timeout: Duration | None = None
    ) -> Any:
        """Return the value of the next signal with this name and key, or raise `TimeoutError`."""
        try:
            topic = get_signal_topic(name, key)
        except ValueError as error:
            raise self._host.create_error(str(error)) from None
        request = Request("signal", topic, deadline=self._get_deadline(timeout))
        return (await self._host.request_step(request)).value

    @overload
    async def run_tool[**P, T](
        self, tool: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def run_tool[**P, T](
        self, tool: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def run_tool(self, tool: str, /, *args: Any, **kwargs: Any) -> Any: ...
    @require_await
    async def run_tool(self, tool: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        """Call any function, or the tool with this name, as one recorded step."""
        runtime = self._host.runtime
        if isinstance(tool, str):
            try:
                return await self._call_tool(runtime.tool(tool), args, kwargs)
            except KeyError as error:
                if tool in runtime.tools:
                    raise
                raise self._host.create_error(error.args[0]) from None
        if not callable(tool):
            raise self._host.create_error("run_tool() takes the function, uncalled, or its name.")
        found = runtime.find_tool(tool)
        while not found and isinstance(tool, functools.partial):  # So that `approve=` holds.
            args, kwargs = (*tool.args, *args), tool.keywords | kwargs
            tool = tool.func
            found = runtime.find_tool(tool)
        name = getattr(tool, "__name__", type(tool).__name__)
        return await self._call_tool(found or Tool(name, tool), args, kwargs)

    async def _call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._host.register_class(tool.signature.return_annotation)
        # Neither the tool nor another task may change what the flow holds or what was approved.
        copied = {name: _copy_argument(value) for name, value in kwargs.items()}
        effect = tool.create_effect([*map(_copy_argument, args)], copied)
        if approval := tool.create_approval(effect):
            await self._await_approval(approval, notice=tool.denial_notice)
        return (await self._host.request_step(Request.from_effect(effect))).value

    async def call_agent(self, name: str, prompt: Content, *, stream: bool = False) -> Markdown:
        """Return the agent's reply. With `stream`, also show it in the thread as it is written."""
        agents = self._host.runtime.agents
        if name not in agents:
            known = ", ".join(agents) or "none; add one with runtime.register_agent"
            raise self._host.create_error(f"There is no agent {name!r}. The agents are: {known}.")
        agent, text = agents[name], str(format_content(prompt))
        reply = await self._run_steps(lambda: agent.respond(text), stream)
        reply = Markdown(reply) if isinstance(reply, str) else reply
        if stream:
            await self.say(reply, id=f"agent {name}")
        return reply

    @overload
    async def run_agent[T](
        self,
        agent: TypedAgent[T],
        prompt: Content | Sequence[Any],
        *,
        approve: People | None = None,
        timeout: Duration | None = None,
        stream: bool = False,
        **options: Any,
    ) -> T: ...
    @overload
    async def run_agent(
        self,
        agent: object,
        prompt: object,
        *,
        approve: People | None = None,
        timeout: Duration | None = None,
        stream: bool = False,
        **options: Any,
    ) -> Any: ...
    async def run_agent(
        self,
        agent: object,
        prompt: object,
        *,
        approve: People | None = None,
        timeout: Duration | None = None,
        stream: bool = False,
        **options: Any,
    ) -> Any:
        """Run a Pydantic AI agent, an OpenAI Agents SDK agent or a graph, and return its output.

        `approve` decides the agent's approval requests, each within `timeout`. `options`, such as
        `deps` or `context`, go to the framework's own run method.
        """
        if approve == ANYONE:
            raise self._host.create_error('run_agent() cannot take approve="anyone". Name a role.')
        template = self._create_question("", AskOptions(by=approve, timeout=timeout), True)

        async def approve_call(name: str, described: dict[str, str]) -> None:
            if approve is None:
                raise self._host.create_error(
                    f'The agent needs approval for {name}. Pass approve="role" to run_agent().'
                )
            question = create_approval(name, described, template.by)
            question.people, question.timeout = template.people, template.timeout
            await self._await_approval(question)

        if isinstance(prompt, str | Template):
            prompt = str(format_content(prompt))
        prompt = _copy_argument(prompt)
        return await AgentRun(self._host, agent, prompt, options, stream, approve_call).run()

    async def _run_steps(self, function: Callable[[], Any], streams: bool) -> Any:
        """Run synchronous code that does all its work through `current_run()`, as steps."""
        frame = AgentFrame(self._host)
        while True:
            frame.index, token = 0, active.set(frame)
            try:
                return function()
            except Unwind as unwind:
                pending = unwind.pending
            finally:
                active.reset(token)
            try:
                if isinstance(pending, Effect):
                    request = Request.from_effect(pending, streams and pending.kind != "tool")
                    frame.outcomes.append((await self._host.request_step(request)).value)
                elif pending.approves:
                    notice = Tool(pending.approves[0], str).denial_notice
                    await self._await_approval(pending, notice=notice)
                    frame.outcomes.append(APPROVE)
                else:
                    step = await self._request_answer(pending, pending.prompt, "")
                    frame.outcomes.append(step.value)
            except Exception as error:
                frame.outcomes.append(Raised(error))


def _copy_argument(value: Any) -> Any:
    """Copy data. Any other object may be a client or a connection, so it is shared."""
    is_data = isinstance(value, list | dict | set | tuple) or dataclasses.is_dataclass(value)
    if is_data or hasattr(value, "__pydantic_fields__"):
        with contextlib.suppress(TypeError):
            return copy.deepcopy(value)
    return value


def normalize_id(typed: str) -> str:
    """Return an id with its platform's name in lower case. The rest is case-sensitive."""
    return re.sub(r"^[^:@]*", lambda name: name[0].lower(), typed)


def get_signal_topic(name: str, key: str | int) -> str:
    if not isinstance(name, str) or not SIGNAL_NAME.fullmatch(name):
        raise ValueError(
            f"{str(name)[:100]!r} is no signal name. Use up to 100 letters, digits, _, ., : or -."
        )
    if not isinstance(key, str | int) or len(text := str(key)) > 500 or not text.isprintable():
        raise ValueError(
            "A signal's key must be a whole number, or up to 500 printable characters."
        )
    return f"{name} {text}"


def wrap_tool(tool: Tool) -> Callable[..., Coroutine[Any, Any, Any]]:
    """Return an async function that is a recorded step in a flow, and a plain call elsewhere."""

    @require_await
    @functools.wraps(tool.function)
    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        if host := current_host.get():
            return await Context(host)._call_tool(tool, args, kwargs)
        if isinstance(sys.exception(), GeneratorExit):  # A dropped flow's `finally` must not act.
            raise GeneratorExit
        if frame := active.get():
            result = tool.call(frame, *args, **kwargs)
        elif tool.approve:
            raise RuntimeError(f"The tool {tool.name} needs approval, so it runs only in a flow.")
        else:
            result = tool.function(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    vars(call_tool)["hellig_tool"] = call_tool, tool
    return call_tool
