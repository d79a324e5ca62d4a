"""Runs a Pydantic AI agent. Its saved state is its `Conversation`."""

import dataclasses
from typing import Any, NoReturn

from pydantic_ai import (
    AgentRunResult,
    AgentRunResultEvent,
    DeferredToolRequests,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolDenied,
    UserError,
)
from pydantic_ai.agent import AbstractAgent, capture_run_conversation
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.conversation import Conversation, ConversationTypeAdapter

from hellig.errors import RunError
from hellig.frameworks.segments import Finished, Paused, PendingCall, Segment
from hellig.locales import translate

_START_OPTIONS = ("conversation", "conversation_id", "message_history", "run_id", "usage")


class _PauseError(Exception):
    def __init__(self, requests: DeferredToolRequests) -> None:
        self.requests = requests


async def run_segment(segment: Segment) -> Paused | Finished:
    options = {"infer_name": False, "user_prompt": segment.prompt, **segment.options}
    if segment.state is not None:
        conversation = ConversationTypeAdapter.validate_json(segment.state)
        requests = conversation.deferred_tool_requests
        assert requests
        results = requests.build_results(
            approvals={
                call.tool_call_id: True if denial is None else ToolDenied(denial)
                for call, denial in zip(requests.approvals, segment.denials, strict=True)
            }
        )
        options = {name: value for name, value in options.items() if name not in _START_OPTIONS}
        options |= {
            "user_prompt": None,
            "conversation": conversation,
            "deferred_tool_results": results,
        }
    output_type = [options.get("output_type") or segment.agent.output_type, DeferredToolRequests]
    with capture_run_conversation() as captured:
        try:
            result = await _run_agent(segment, options | {"output_type": output_type})
        except UserError as error:
            # With a conversation, the run had started, so the error is from a tool's own agent.
            if captured.conversation or "output validators" not in str(error):
                raise
        else:
            return _convert_result(result)
    return await _run_with_validators(segment, options)


async def _run_with_validators(segment: Segment, options: dict[str, Any]) -> Paused | Finished:
    """An agent with output validators refuses another `output_type`, so an exception pauses it."""

    async def raise_pause(context: object, requests: DeferredToolRequests) -> NoReturn:
        raise _PauseError(requests)

    capabilities = [*(options.get("capabilities") or ()), HandleDeferredToolCalls(raise_pause)]
    with capture_run_conversation() as captured:
        try:
            result = await _run_agent(segment, options | {"capabilities": capabilities})
        except _PauseError as pause:
            conversation = captured.conversation
            assert conversation
            # The last message has the results of the calls that needed no approval.
            if (last := conversation.messages.pop()).parts:
                conversation.messages.append(dataclasses.replace(last, state="complete"))
            conversation.deferred_tool_requests = pause.requests
            return _create_pause(conversation, pause.requests)
    return _convert_result(result)


async def _run_agent(segment: Segment, options: dict[str, Any]) -> AgentRunResult[Any]:
    result: AgentRunResult[Any]
    agent: AbstractAgent[Any, Any] = segment.agent
    if not (stream := segment.stream):
        result = await agent.run(**options)
        return result
    async with agent.run_stream_events(**options) as events:
        async for event in events:
            match event:
                case PartStartEvent(part=TextPart(content=text)):
                    if event.previous_part_kind != "text":
                        stream.start_message()
                    stream.append_text(text)
                case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                    stream.append_text(text)
                case AgentRunResultEvent():
                    result = event.result
    return result


def _convert_result(result: AgentRunResult[Any]) -> Paused | Finished:
    if isinstance(result.output, DeferredToolRequests):
        return _create_pause(result.conversation, result.output)
    return Finished(result.output)


def _create_pause(conversation: Conversation, requests: DeferredToolRequests) -> Paused:
    if requests.calls:
        raise RunError(
            translate("The agent is waiting for a tool that I cannot run."),
            f"{requests.calls[0].tool_name} is an external tool, and run_agent() resolves only "
            "approvals. Give the agent a HandleDeferredToolCalls capability for it.",
        )
    calls = [
        PendingCall(call.tool_name, requests.validated_args[call.tool_call_id])
        for call in requests.approvals
    ]
    return Paused(calls, ConversationTypeAdapter.dump_json(conversation))
