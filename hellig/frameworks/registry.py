"""Recognises an agent's framework without importing it, and loads that framework's runner."""

import contextlib
import importlib
import inspect
import sys
from annotationlib import Format
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

lazy from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from hellig.errors import RunError
from hellig.frameworks.segments import Finished, Paused, Segment
from hellig.text import literal

type Runner = Callable[[Segment], Awaitable[Paused | Finished]]


class Framework(NamedTuple):
    extra: str
    package: str
    class_names: tuple[str, ...]


# `agents` is last, because an app's own module may have that name.
FRAMEWORKS = (
    Framework("pydantic-ai", "pydantic_ai", ("AbstractAgent", "Agent")),
    LANGGRAPH := Framework("langgraph", "langgraph", ("Pregel", "CompiledStateGraph")),
    Framework("openai-agents", "agents", ("Agent",)),
)
# The first request imports these, which would block the event loop for about a second.
_DEFERRED_MODULES = {"openai": "openai.resources", "anthropic": "anthropic.resources"}


def find_framework(agent: object) -> Framework | None:
    bases = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(agent).__mro__}
    for framework in FRAMEWORKS:
        if any((framework.package, name) in bases for name in framework.class_names):
            return framework
    return None


def import_runner(framework: Framework) -> Runner:
    """Return the framework's `run_segment`. This blocks, so call it in a thread."""
    try:
        module = importlib.import_module(f"hellig.frameworks.{framework.extra.replace('-', '_')}")
    except ImportError as error:
        notice = (
            f"This agent needs the {framework.extra} extra. "
            f"Install it: pip install 'hellig-bots[{framework.extra}]'"
        )
        raise RunError(literal(notice), str(error)) from error
    for package, name in _DEFERRED_MODULES.items():
        if package in sys.modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    runner: Runner = module.run_segment
    return runner


def iterate_output_types(agent: object) -> Iterator[Any]:
    """Yield the annotations that the agent, and each agent that it hands off to, declares."""
    pending, visited = [agent], dict[int, object]()
    while pending:
        if id(item := pending.pop()) in visited:
            continue
        visited[id(item)] = item
        if isinstance(item, list | tuple):
            pending += item
        elif inspect.isroutine(item):  # An output function.
            yield inspect.get_annotations(item, format=Format.FORWARDREF).get("return")
        elif isinstance(item, type) or type(item).__module__ == "typing":
            yield item
        else:  # An agent, a wrapper such as `ToolOutput`, or an alias such as `list[Item]`.
            names = "output_type", "handoffs", "output", "outputs", "output_function", "__args__"
            pending += (getattr(item, name, None) for name in names)


def serialize_output(output: Any) -> bytes:
    """Encode a graph's output, whose classes the graph does not declare, as its checkpoints are."""
    encoding, data = JsonPlusSerializer().dumps_typed(output)
    return encoding.encode() + b" " + data


def deserialize_output(serialized: bytes) -> Any:
    encoding, _, data = serialized.partition(b" ")
    return JsonPlusSerializer().loads_typed((encoding.decode(), data))
