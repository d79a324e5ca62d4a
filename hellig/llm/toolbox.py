"""An agent's tools: their definitions for the model, and the execution of its calls."""

import copy
import inspect
import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from hellig.frame import Frame, blocks
from hellig.llm.failures import ToolFailed
from hellig.llm.mcp import get_agent_function
from hellig.llm.replies import Json, ToolCall
from hellig.llm.schemas import (
    ToolSpec,
    describe_tool,
    drop_unset,
    find_non_string_arguments,
    resolve_decimals,
)
from hellig.runtime import Runtime
from hellig.secrets import conceal
from hellig.tools import BadArguments, Tool

MAX_RESULT_CHARACTERS = 16_000


class _OwnTool(Tool):
    """Its result is recorded as text, since the store knows only registered tools' classes."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _OwnTool, (self.name, self.function)

    def call(self, frame: Frame, /, *args: Any, **kwargs: Any) -> Any:
        async def awaited(result: Any) -> str:
            return _format_result(await result)

        def in_thread(**_: Any) -> Any:
            result = self.function(*args, **kwargs)
            return awaited(result) if inspect.isawaitable(result) else _format_result(result)

        async def on_loop(**_: Any) -> str:
            return await awaited(self.function(*args, **kwargs))

        shown = dict(zip(self.parameters, args, strict=False)) | kwargs
        return Tool(self.name, in_thread if blocks(self.function) else on_loop).call(frame, **shown)


def wrap_function(function: Callable[..., Any]) -> Tool:
    if not callable(function):
        raise TypeError(f"A tool is a function or a registered name, not {function!r}.")
    named = getattr(function, "func", function)
    return _OwnTool(getattr(named, "__name__", type(function).__name__), function)


class Toolbox:
    def __init__(self, given: Iterable[str | Tool], runtime: Runtime) -> None:
        self._tools: dict[str, Tool] = {}  # Under names that the API accepts.
        self._specs: dict[str, ToolSpec] = {}
        for index, reference in enumerate(given):
            tool = _resolve_tool(reference, runtime)
            alias = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)
            while alias in self._tools or len(alias) > 64:
                alias, index = f"{alias[:58]}_{index}", index + 1
            self._tools[alias] = tool

    def build_definitions(self) -> list[Json]:
        """Return a request's `tools`. The first call imports libraries: use a thread."""
        self._specs = {alias: describe_tool(tool) for alias, tool in self._tools.items()}
        functions = [
            {"name": alias, "description": spec.description, "parameters": spec.parameters}
            for alias, spec in self._specs.items()
        ]
        return [{"type": "function", "function": function} for function in functions]

    def parse_call(self, call: ToolCall) -> Json:
        """Add the call's arguments as `values`, which is None if they are not a JSON object."""
        try:
            schema = spec.parameters if (spec := self._specs.get(call["name"])) else {}
            values = json.loads(call["arguments"], parse_float=Decimal)
            values = drop_unset(resolve_decimals(values, schema), schema)
        except ValueError, ArithmeticError, RecursionError:
            values = None
        return {**call, "values": values if isinstance(values, dict) else None}

    def execute_call(self, run: Frame, call: Json) -> str:
        """Run a tool. Errors that the model can correct are returned; others end the run."""
        if call["name"] not in self._tools:
            return f"Error: there is no such tool. Use one of: {', '.join(self._tools) or 'none'}."
        if call["values"] is None:
            return "Error: the arguments must be one JSON object."
        if errors := find_non_string_arguments(self._tools[call["name"]], call["values"]):
            return f"Error: {' '.join(errors)}"
        try:
            return _format_result(self._tools[call["name"]].run(run, call["values"]))
        except (BadArguments, ToolFailed) as error:
            return _format_result(f"Error: {error.notice} {error.detail}".rstrip())


def serialize_call(call: Json) -> Json:
    """Return a call as the next request must repeat it."""
    # Servers parse the arguments that are sent back, and fail on broken ones.
    arguments = "{}" if call["values"] is None else call["arguments"]
    function = {"name": call["name"], "arguments": arguments}
    extra = {"extra_content": call["extra"]} if call["extra"] else {}
    return {"id": call["id"], "type": "function", "function": function, **extra}


def _resolve_tool(given: str | Tool, runtime: Runtime) -> Tool:
    if isinstance(given, str):
        tool = runtime.tool(given)
        if function := get_agent_function(tool.function):
            tool = copy.copy(tool)
            tool.function = function
        return tool
    # A function that is registered too keeps its `approve=`.
    return runtime.find_tool(given.function) or given


def _format_result(result: Any) -> str:
    text = str(conceal("Done." if result is None else str(result)))
    if len(text) > MAX_RESULT_CHARACTERS:
        note = f"\n[Cut off: the result has {len(text)} characters.]"
        return text[: MAX_RESULT_CHARACTERS - len(note)] + note
    return text
