"""A flow that is an `async def`, and the conversion of its inputs."""

import contextlib
import inspect
import os
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import date
from enum import EnumType
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, Literal, get_args, get_origin

from hellig.conversion import ConversionError
from hellig.errors import ConfigError, RunError
from hellig.flows.flow import Flow
from hellig.forms import is_form_class
from hellig.instructions import Instruction, Program
from hellig.locales import translate
from hellig.text import Text, literal
from hellig.tools import Tool
from hellig.values import File
lazy from hellig.flows.context import Context

START_OP = "hellig_start"
"""The one instruction of a Python flow's `Program`, by which a compiler starts it."""

type FlowFunction = Callable[..., Coroutine[Any, Any, Any]]


@dataclass(kw_only=True)
class PythonFlow(Flow):
    function: FlowFunction

    def __post_init__(self) -> None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        if code:
            self.path, self.line = code.co_filename, code.co_firstlineno
        where = f"{self.path}:{self.line}: The flow {self.name}"
        if not inspect.iscoroutinefunction(self.function):
            raise ConfigError(f"{where} is not async. Write `async def`, with no `yield` in it.")
        self._tool = Tool(self.name, self.function)
        positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        first = next(iter(self._tool.parameters.values()), None)
        if not first or first.kind not in positional:
            raise ConfigError(f"{where} takes no context. Make `ctx: Context` its first parameter.")

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Its inputs. A new `Tool` resolves the names that were defined after the flow."""
        self._tool = Tool(self.name, self.function)
        return dict(list(self._tool.parameters.items())[1:])

    @cached_property
    def file_name(self) -> str:
        return os.path.basename(self.path)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(name for name, p in self.parameters.items() if p.annotation is not File)

    @cached_property
    def receives_messages(self) -> bool:
        """Whether it, or a function that it names, calls `receive_message`."""
        return _uses_name(self.function, "receive_message", set())

    def program(self, source: str, answers: Mapping[str, str] = frozendict()) -> Program:
        values = {self._key(key): literal(str(text)) for key, text in answers.items()}
        self.convert_inputs(values)
        return Program(source, [Instruction(START_OP, {"flow": self.name, "values": values})])

    def convert_inputs(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values` as the annotated types, or raise `RunError`."""
        converted = {}
        for key, value in values.items():
            name = key if key in self.parameters or self._tool.takes_any else self._key(key)
            parameter = self.parameters.get(name)
            if value is None and parameter and parameter.annotation is str:
                continue  # A JSON null is a missing input, not the text "None".
            try:
                converter = self._tool.get_converter(name)
                keeps_type = converter.adapter is None and not isinstance(value, str)
                keeps_type &= not parameter or parameter.annotation is not str
                converted[name] = value if keeps_type else converter.convert(value)
            except ConversionError as error:
                shown = name if name.startswith("_") else f"{name}={str(value)[:60]!r}"
                raise RunError(
                    translate(
                        "{flow} cannot take {value}: {cause}.",
                        flow=self.name,
                        value=shown,
                        cause=error,
                    )
                ) from None
        return converted

    async def run(self, context: Context, inputs: Mapping[str, Any]) -> None:
        """Ask for each required input that is missing, then call the function."""
        arguments = dict(inputs)
        for name, parameter in self.parameters.items():
            if name not in arguments and parameter.default is parameter.empty:
                arguments[name] = await self._ask_for_input(context, name, parameter.annotation)
        await self.function(context, **arguments)

    async def _ask_for_input(self, context: Context, name: str, annotation: Any) -> Any:
        prompt = f"{name.strip('_').replace('_', ' ').capitalize()}?"
        if get_origin(annotation) is Literal:
            return await context.ask(prompt, choices=get_args(annotation))
        if (
            annotation in (int, float, bool, date, File)
            or isinstance(annotation, EnumType)
            or is_form_class(annotation)
        ):
            return await context.ask(prompt, type=annotation)
        while True:
            answer = await context.ask(prompt, type=Text)
            try:
                return self.convert_inputs({name: answer})[name]
            except RunError as error:
                await context.say(error.notice)


def _uses_name(function: Any, name: str, visited: set[FunctionType]) -> bool:
    """Search `function`, and recursively the coroutine functions in its globals and closure."""
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType) or function in visited:
        return False
    visited.add(function)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = {used for code in codes for used in code.co_names}
    referenced = [function.__globals__.get(used) for used in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell is empty.
            referenced.append(cell.cell_contents)
    helpers = filter(inspect.iscoroutinefunction, referenced)
    return name in names or any(_uses_name(helper, name, visited) for helper in helpers)
