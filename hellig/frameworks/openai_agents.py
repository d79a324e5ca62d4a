"""Runs an OpenAI Agents SDK agent. Its saved state is its `RunState`, without the context."""

import contextlib
import json
from typing import Any

from agents import RunContextWrapper, Runner, RunState, ToolApprovalItem
from agents.result import RunResult, RunResultStreaming
from pydantic_core import to_jsonable_python

from hellig.frameworks.segments import Finished, Paused, PendingCall, Segment

_BOOKKEEPING_FIELDS = ("id", "call_id", "status", "type")


async def run_segment(segment: Segment) -> Paused | Finished:
    options, input = dict(segment.options), segment.prompt
    if segment.state is not None:
        # The state carries the context. Passing it again would discard the decisions.
        context = options.pop("context", None)
        input = await RunState.from_json(
            segment.agent,
            json.loads(segment.state),
            context_override=RunContextWrapper(context),
        )
        for item, denial in zip(input.get_interruptions(), segment.denials, strict=True):
            if denial is None:
                input.approve(item)
            else:
                input.reject(item, rejection_message=denial)
    result = await _run_agent(segment, input, options)
    if not result.interruptions:
        return Finished(result.final_output)
    state = result.to_state()
    calls = [
        PendingCall(item.qualified_name or item.name or "a tool", _parse_arguments(item))
        for item in state.get_interruptions()
    ]
    saved = state.to_json(context_serializer=lambda context: {})
    _remove_contexts(saved)
    return Paused(calls, json.dumps(saved).encode())


async def _run_agent(
    segment: Segment, input: Any, options: dict[str, Any]
) -> RunResult | RunResultStreaming:
    if not (stream := segment.stream):
        return await Runner.run(segment.agent, input, **options)
    result = Runner.run_streamed(segment.agent, input, **options)
    async for event in result.stream_events():
        if event.type != "raw_response_event":
            continue
        if event.data.type == "response.created":
            stream.start_message()
        elif event.data.type == "response.output_text.delta":
            stream.append_text(event.data.delta)
    return result


def _remove_contexts(saved: Any) -> None:
    """Empty the context of each state, nested ones included: a mapping skips the serializer."""
    if isinstance(saved, dict):
        if "$schemaVersion" in saved:
            saved["context"]["context"] = {}
        saved = list(saved.values())
    for item in saved if isinstance(saved, list) else ():
        _remove_contexts(item)


def _parse_arguments(item: ToolApprovalItem) -> dict[str, Any]:
    if item.arguments is None:  # A shell, patch or computer call has fields of its own.
        fields = to_jsonable_python(item.raw_item, exclude_none=True)
        return {name: value for name, value in fields.items() if name not in _BOOKKEEPING_FIELDS}
    with contextlib.suppress(ValueError):
        if isinstance(arguments := json.loads(item.arguments or "{}"), dict):
            return arguments
    return {"input": item.arguments}
