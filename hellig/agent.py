"""Agents: named functions from a prompt to a reply."""

import asyncio
import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hellig.blocking import call_now
from hellig.frame import Effect, active, blocks
from hellig.text import Text


@dataclass
class Agent:
    """`runtime(text, **scope)` may be sync or async, and may return its reply or yield it.

    A runtime whose `stepwise` attribute is true is not one effect but many: it is repeated
    like a custom op, never blocks, and does all its work through `current_run().perform`.
    """

    name: str
    instructions: str = ""
    runtime: Callable[..., Any] | None = None

    def __init_subclass__(cls) -> None:
        if respond := cls.__dict__.get("respond"):

            @functools.wraps(respond)
            def recorded(self: Agent, prompt: str, /, **scope: Any) -> Any:
                return self._perform(respond.__get__(self), str(prompt), scope)

            cls.respond = recorded  # type: ignore[method-assign]

    def respond(self, prompt: str, /, **scope: Any) -> Any:
        text = f"{self.instructions}\n\n{prompt}" if self.instructions else str(prompt)
        if self.runtime is None:
            return prompt
        if not getattr(self.runtime, "stepwise", False):
            return self._perform(self.runtime, text, scope)
        if (frame := active.get()) and frame.on_loop():
            return asyncio.to_thread(self.runtime, text, **scope)
        return self.runtime(text, **scope)

    def _perform(self, function: Callable[..., Any], text: str, scope: Mapping[str, Any]) -> Any:
        def call() -> Any:
            return function(text, **_select_arguments(function, scope))

        return perform(Effect("agent", self.name, text, call, blocks(function), retry_safe=True))


def perform(effect: Effect) -> Any:
    """Carry out an effect through the run in progress, or at once if there is none."""
    frame = active.get()
    return frame.perform(effect) if frame else call_now(effect)


def _select_arguments(function: Callable[..., Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out variables that the function cannot take, or that clash with `self` or `prompt`."""
    if not inspect.isroutine(function) and not isinstance(function, functools.partial):
        function = function.__call__  # type: ignore[operator]
    try:
        unbound = getattr(function, "__func__", function)
        signature = inspect.signature(unbound, annotation_format=Format.FORWARDREF)
    except ValueError:  # A builtin with no signature.
        return {}
    parameters = list(signature.parameters.values())
    filled = 2 if inspect.ismethod(function) else 1
    clashing = {p.name for p in parameters[:filled] if p.kind is p.POSITIONAL_OR_KEYWORD}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return {
        name: str(value) if isinstance(value, Text) else value
        for name, value in scope.items()
        if name not in clashing and (takes_any or name in named)
    }
