"""`ctx.run_agent`: an agent's segments as recorded steps, with its approvals between them."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from hellig.actions import Request
from hellig.arguments import describe_arguments, format_arguments
from hellig.errors import ApprovalDenied
from hellig.flows.conversation import Conversation
from hellig.flows.host import FlowHost
from hellig.frame import Effect, current_run
from hellig.frameworks import registry, saved_state
from hellig.frameworks.segments import Paused, Segment, TextStream
from hellig.secrets import conceal
from hellig.text import Markdown
from hellig.values import File

type DescribedCall = tuple[str, dict[str, str]]
"""A tool's name, and its arguments from `describe_arguments`."""


class _Record(NamedTuple):
    """A segment's result. It is stored as a plain tuple."""

    text: str  # What a streaming run posts.
    output: Any = None
    is_serialized: bool = False
    calls: Sequence[DescribedCall] = ()
    state: bytes | File | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class AgentRun:
    host: FlowHost
    agent: Any
    prompt: Any
    options: Mapping[str, Any]
    streams: bool
    approve_call: Callable[[str, dict[str, str]], Awaitable[object]]  # Raises `ApprovalDenied`.

    async def run(self) -> Any:
        if not (framework := registry.find_framework(self.agent)):
            raise self.host.create_error(
                f"run_agent() cannot run a {type(self.agent).__name__}. Pass a Pydantic AI agent, "
                "an OpenAI Agents SDK agent or a compiled LangGraph graph. Their extras are "
                "pydantic-ai, openai-agents and langgraph. For a registered name, use call_agent()."
            )
        for annotation in registry.iterate_output_types(self.agent):
            self.host.register_class(annotation)
        self.host.register_class(self.options.get("output_type"))
        execute = partial(self._execute_segment, framework)
        text = format_arguments(describe_arguments({"prompt": self.prompt}, expand_objects=False))
        record = await self._run_step("run_agent", text, partial(execute, None, []))
        while record.calls:
            denials = await self._collect_decisions(record.calls)
            approved = [
                call for call, denial in zip(record.calls, denials, strict=True) if denial is None
            ]
            record = await self._resume_agent(approved, partial(execute, record.state, denials))
        if record.is_serialized:
            return registry.deserialize_output(saved_state.decompress_state(record.output))
        return Markdown(record.output) if type(record.output) is str else record.output

    async def _collect_decisions(self, calls: Sequence[DescribedCall]) -> list[str | None]:
        """Ask about all the calls at once. Return each denial's reason, or None for an approval."""

        async def get_denial(call: DescribedCall) -> str | None:
            try:
                await self.approve_call(*call)
            except ApprovalDenied as denial:
                return f"Denied by {denial.person}. The tool did not run."
            return None

        tasks = [asyncio.create_task(get_denial(call)) for call in calls]
        try:
            return await asyncio.gather(*tasks)
        finally:  # If one question expires, the others close.
            for task in tasks:
                task.cancel()

    async def _resume_agent(
        self, approved: list[DescribedCall], call: Callable[[], Any]
    ) -> _Record:
        # The step has the approved tools' names, for the audit trail and the notice of a crash.
        name = ", ".join(dict.fromkeys(name for name, _ in approved)) or "run_agent"
        text = "; ".join(format_arguments(arguments) for _, arguments in approved)
        try:
            return await self._run_step(name, text, call)
        except Exception:
            if approved:  # `retry_run` would repeat them, but refuses after a later `once` step.
                marker = Effect("once", name, "", lambda: None, False, retry_safe=True)
                await self.host.request_step(Request.from_effect(marker))
            raise

    async def _run_step(self, name: str, text: str, call: Callable[[], Any]) -> _Record:
        # Any segment may run tools, so none is repeated after a crash.
        effect = Effect("tool", name, conceal(text), call, False, retry_safe=False)
        result = await self.host.request_step(Request.from_effect(effect, self.streams))
        record = _Record(*result.value)
        if self.streams and record.text.strip():  # This post replaces the preview.
            await Conversation(self.host, "").say(Markdown(record.text), id="run_agent")
        return record

    async def _execute_segment(
        self, framework: registry.Framework, stored: bytes | File | None, denials: list[str | None]
    ) -> tuple[Any, ...]:
        """Run on the bot's event loop, outside the flow, and never on replay."""
        run_segment = await asyncio.to_thread(registry.import_runner, framework)
        state = None if stored is None else await asyncio.to_thread(saved_state.load_state, stored)
        stream = TextStream(current_run().preview) if self.streams else None
        segment = Segment(self.agent, self.prompt, self.options, stream, state, denials)
        result = await run_segment(segment)
        text = conceal(stream.shown_text) if stream else ""
        if isinstance(result, Paused):
            calls = [(name, _describe_concealed(arguments)) for name, arguments in result.calls]
            stored = await asyncio.to_thread(saved_state.dump_state, result.state)
            return tuple(_Record(text, calls=calls, state=stored))
        output = result.output
        if result.is_serialized:
            output = await asyncio.to_thread(saved_state.compress_state, output)
        elif type(output) is str:
            text = output = conceal(output)
        return tuple(_Record(text, output, result.is_serialized))


def _describe_concealed(arguments: Mapping[str, Any]) -> dict[str, str]:
    return {name: conceal(text) for name, text in describe_arguments(arguments).items()}
