"""Runs a compiled LangGraph graph. Without a persistent checkpointer, Hellig saves checkpoints."""

import asyncio
import io
import pickle
import uuid
from collections.abc import Mapping
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, convert_to_messages
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt

from hellig.arguments import describe_arguments
from hellig.errors import RunError
from hellig.frameworks.registry import deserialize_output, serialize_output
from hellig.frameworks.segments import Finished, Paused, PendingCall, Segment, TextStream
from hellig.locales import translate


class _BuiltinUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a graph's saved state cannot hold {module}.{name}")


class _Collector:
    """Gathers a graph's output and interrupts from its stream."""

    def __init__(self, stream: TextStream | None) -> None:
        self._stream = stream
        self._message_id: str | None = None
        self.output: Any = None
        self.interrupts: dict[str, Interrupt[Any]] = {}
        self.is_at_breakpoint = False

    def add_part(self, part: Mapping[str, Any]) -> None:
        data = part["data"]
        if part["type"] == "messages":
            if self._stream and isinstance(message := data[0], AIMessage) and message.text:
                if message.id != self._message_id:
                    self._stream.start_message()
                self._message_id = message.id
                self._stream.append_text(message.text)
        elif part["ns"]:  # A subgraph's.
            return
        elif part["type"] == "values":
            self.output = data
        elif isinstance(data, dict) and "__interrupt__" in data:
            self.is_at_breakpoint |= not data["__interrupt__"]
            self.interrupts |= {item.id: item for item in data["__interrupt__"]}


async def run_segment(segment: Segment) -> Paused | Finished:
    graph, options, memory = segment.agent, dict(segment.options), None
    if not isinstance(own := graph.checkpointer, BaseCheckpointSaver) or isinstance(
        own, InMemorySaver
    ):
        memory = InMemorySaver(serde=getattr(own, "serde", None))
        graph = graph.copy({"checkpointer": memory})
        options["durability"] = "exit"  # Only the last checkpoint is ever resumed.
    saved = _BuiltinUnpickler(io.BytesIO(segment.state)).load() if segment.state else {}
    config = dict(options.get("config") or {})
    configurable = dict(config.get("configurable", {}))
    default_id = (graph.config or {}).get("configurable", {}).get("thread_id") or uuid.uuid7()
    thread_id = saved.get("thread_id") or str(configurable.get("thread_id", default_id))
    config["configurable"] = configurable | {"thread_id": thread_id}
    is_async = await _supports_async(graph.checkpointer, config)

    input = segment.prompt
    if saved:
        if memory:
            _merge_tables(vars(memory), saved["tables"])
        snapshot = await (
            graph.aget_state(config) if is_async else asyncio.to_thread(graph.get_state, config)
        )
        input = _create_resume(snapshot.interrupts, saved["requests"], segment)
    elif isinstance(input, str) and "messages" in graph.channels:
        input = {"messages": convert_to_messages([input])}

    collector = _Collector(segment.stream)
    modes = ["values", "updates", *["messages"] * bool(segment.stream)]
    options |= {"config": config, "stream_mode": modes, "subgraphs": True, "version": "v2"}
    if is_async:
        async for part in graph.astream(input, **options):
            collector.add_part(part)
    else:
        await asyncio.to_thread(list, map(collector.add_part, graph.stream(input, **options)))

    if interrupts := list(collector.interrupts.values()):
        saved = {
            "thread_id": thread_id,
            "requests": {item.id: _describe_calls(item) for item in interrupts},
            "tables": _copy_tables(vars(memory)) if memory else {},
        }
        calls = [call for item in interrupts for call in _parse_calls(item.value)]
        return Paused(calls, pickle.dumps(saved))
    if collector.is_at_breakpoint:
        raise RunError(
            translate("The agent stopped at a breakpoint, which I cannot resume."),
            "Replace interrupt_before and interrupt_after with interrupt() or "
            "HumanInTheLoopMiddleware, which can receive a denial.",
        )
    return _convert_output(collector.output, isinstance(segment.prompt, str))


async def _supports_async(checkpointer: BaseCheckpointSaver[Any], config: Any) -> bool:
    """`SqliteSaver` and `PostgresSaver` have only synchronous methods."""
    try:
        await checkpointer.aget_tuple(config)
    except NotImplementedError:
        return False
    return True


def _copy_tables(tables: dict[Any, Any], is_root: bool = True) -> dict[Any, Any]:
    """Return an `InMemorySaver`'s tables as plain dictionaries. Their rows are already bytes."""
    return {
        key: _copy_tables(value, False) if isinstance(value, dict) else value
        for key, value in tables.items()
        if not is_root or isinstance(value, dict)
    }


def _merge_tables(target: dict[Any, Any], tables: dict[Any, Any]) -> None:
    """Fill `target` in place, so that its `defaultdict`s remain."""
    for key, value in tables.items():
        if isinstance(value, dict) and (key in target or hasattr(target, "default_factory")):
            _merge_tables(target[key], value)
        else:
            target[key] = value


def _parse_calls(value: Any) -> list[PendingCall]:
    match value:
        case {"action_requests": [_, *_] as requests, "review_configs": _}:
            return [PendingCall(request["name"], request["args"]) for request in requests]
        case {"type": "tool_approval", "name": name, "args": arguments}:
            return [PendingCall(name, arguments)]
        case dict() if all(isinstance(key, str) for key in value):
            return [PendingCall("this step", value)]
    return [PendingCall("this step", {"request": value})]


def _describe_calls(interrupt: Interrupt[Any]) -> list[tuple[str, dict[str, str]]]:
    """Return the calls as they are in a checkpoint, where a tuple, for one, becomes a list."""
    calls = _parse_calls(deserialize_output(serialize_output(interrupt.value)))
    return [(call.name, describe_arguments(call.arguments)) for call in calls]


def _create_resume(
    interrupts: tuple[Interrupt[Any], ...], requests: Mapping[str, list[Any]], segment: Segment
) -> Command[Any]:
    current, denials, resume = {item.id: item for item in interrupts}, iter(segment.denials), {}
    for id, calls in requests.items():
        # Another run may share the graph's thread.
        if id not in current or _describe_calls(current[id]) != calls:
            raise RunError(
                translate(
                    "The agent is no longer waiting for this approval, so I did not resume it."
                ),
                "The graph's thread changed, or its checkpointer lost it.",
            )
        decisions = [
            {"type": "approve"} if denial is None else {"type": "reject", "message": denial}
            for denial in (next(denials) for _ in calls)
        ]
        answer: object
        match current[id].value:
            case {"action_requests": [_, *_], "review_configs": _}:
                answer = {"decisions": decisions}
            case {"type": "tool_approval", "name": _, "args": _}:
                answer = decisions[0]
            case _:
                answer = decisions[0]["type"] == "approve"
        resume[id] = answer
    return Command(resume=resume)


def _convert_output(output: Any, is_text_prompt: bool) -> Finished:
    if is_text_prompt:
        match output if isinstance(output, dict) else getattr(output, "__dict__", None):
            case {"structured_response": response} if response is not None:
                output = response
            case {"messages": [*_, last]}:
                output = str(convert_to_messages([last])[0].text)
    if isinstance(output, str):
        return Finished(output)
    serialized = serialize_output(output)
    # LangGraph loads an instance of a class that it cannot import as a dictionary or None.
    if type(deserialize_output(serialized)) is not type(output):
        raise RunError(
            translate("I could not store the agent's output."),
            f"Define {type(output).__qualname__} at the top level of a module.",
        )
    return Finished(serialized, is_serialized=True)
