"""A registered function: its signature, the conversion of its arguments, and its approval."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property, partial
from typing import Any

lazy from pydantic import TypeAdapter

from hellig.arguments import describe_arguments, format_arguments
from hellig.conversion import ConversionError, Converter, resolve_annotation
from hellig.errors import HaltError, RunError
from hellig.frame import Effect, Frame, blocks
from hellig.locales import translate
from hellig.questions import APPROVE, Question, create_approval


class BadArguments(RunError, ValueError):
    """A tool cannot take the arguments that it was given."""


@dataclass
class Tool:
    name: str
    function: Callable[..., Any]
    approve: str | None = None
    retry_safe: bool = False
    retries: int = 0
    timeout: float | None = None
    _converters: dict[str, Converter] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (
            self.name,
            self.function,
            self.approve,
            self.retry_safe,
            self.retries,
            self.timeout,
        )

    @cached_property
    def signature(self) -> inspect.Signature:
        """The function's signature, with annotations resolved where they can be."""
        try:
            signature = inspect.signature(self.function, annotation_format=Format.FORWARDREF)
        except ValueError:  # A builtin with no signature.
            return inspect.signature(lambda **kwargs: None)
        inner = inspect.unwrap(getattr(self.function, "func", self.function))
        names = getattr(inspect.getmodule(inner), "__dict__", {})
        names = getattr(inner, "__globals__", names)
        return signature.replace(
            parameters=[
                _resolve_parameter(p, names)
                for p in signature.parameters.values()
                if p.name not in self._bound_keywords
            ],
            return_annotation=resolve_annotation(signature.return_annotation, names),
        )

    @cached_property
    def _bound_keywords(self) -> Collection[str]:
        """What a partial has bound, such as a tenant: no program or model may change it."""
        function = self.function
        return function.keywords if isinstance(function, partial) else ()

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters that have names of their own."""
        every = self.signature.parameters.values()
        return {p.name: p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    @cached_property
    def _var_keyword(self) -> inspect.Parameter | None:
        """Its `**kwargs`, if it has them."""
        every = self.signature.parameters.values()
        return next((p for p in every if p.kind is p.VAR_KEYWORD), None)

    @property
    def takes_any(self) -> bool:
        return self._var_keyword is not None

    @cached_property
    def _blocks(self) -> bool:
        return blocks(self.function)

    def get_converter(self, parameter: str) -> Converter:
        declared = self.parameters.get(parameter) or self._var_keyword
        if declared is None:
            return Converter(str)
        if declared.name not in self._converters:
            self._converters[declared.name] = Converter(declared.annotation)
        return self._converters[declared.name]

    def adapter(self, parameter: str) -> TypeAdapter[Any] | None:
        """Return the adapter for the JSON Schema of `parameter`, or None if it is a string."""
        return self.get_converter(parameter).adapter

    def convert(self, parameter: str, value: Any) -> Any:
        """Return `value` as the type of `parameter`, or raise `BadArguments`."""
        try:
            return self.get_converter(parameter).convert(value)
        except ConversionError as error:
            shown = f"{parameter}={str(value)[:60]!r}"
            notice = translate(
                "The tool {tool} cannot take {value}: {cause}.",
                tool=self.name,
                value=shown,
                cause=error,
            )
            raise BadArguments(notice) from None

    def run(self, frame: Frame, arguments: Mapping[str, Any]) -> Any:
        """Call the tool with a program's arguments, converted."""
        if self.takes_any:
            unknown = [name for name in arguments if name in self._bound_keywords]
        else:
            unknown = [name for name in arguments if name not in self.parameters]
        missing = [
            name
            for name, parameter in self.parameters.items()
            if parameter.default is parameter.empty and name not in arguments
        ]
        if unknown:
            raise BadArguments(
                translate(
                    "The tool {tool} has no argument {name}.", tool=self.name, name=unknown[0]
                )
            )
        if missing:
            raise BadArguments(
                translate(
                    "The tool {tool} needs {names}.", tool=self.name, names=", ".join(missing)
                )
            )
        # Recorded, because a field's `default_factory` would give another value on replay.
        recorded = frame.record_value(
            lambda: {name: self.convert(name, value) for name, value in arguments.items()}
        )
        converted = dict(recorded)
        by_position = [
            converted.pop(name, parameter.default)
            for name, parameter in self.parameters.items()
            if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        return self.call(frame, *by_position, **converted)

    def call(self, frame: Frame, /, *args: Any, **kwargs: Any) -> Any:
        """Get approval if the tool needs it, then call it as a recorded effect."""
        effect = self.create_effect(args, kwargs)
        if (approval := self.create_approval(effect)) and frame.ask(approval) != APPROVE:
            frame.io.say(self.denial_notice)
            raise HaltError
        return frame.perform(effect)

    def create_effect(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Effect:
        names = [name for name, p in self.parameters.items() if p.kind is not p.KEYWORD_ONLY]
        names += map(str, range(len(names), len(args)))
        arguments = dict(zip(names, args, strict=False)) | dict(kwargs)
        # Only an approver needs a plain object's attributes. It may be a client, whose state
        # holds credentials and changes between replays.
        described = describe_arguments(arguments, expand_objects=bool(self.approve))
        call, text = partial(self.function, *args, **kwargs), format_arguments(described)
        options = self.retry_safe, described, self.retries, self.timeout
        return Effect("tool", self.name, text, call, self._blocks, *options)

    def create_approval(self, effect: Effect) -> Question | None:
        return create_approval(self.name, effect.arguments, self.approve) if self.approve else None

    @property
    def denial_notice(self) -> str:
        return translate("Denied: {tool} did not run.", tool=self.name)


def is_worth_recording(converted: Any) -> bool:
    """Return whether converted arguments hold a record, whose defaults may vary between calls."""
    if isinstance(converted, dict):
        converted = list(converted.values())
    if isinstance(converted, list | tuple):
        return any(map(is_worth_recording, converted))
    return is_dataclass(converted) or hasattr(converted, "__pydantic_fields__")


def get_decorated_tool(function: Callable[..., Any]) -> Tool | None:
    """Return the tool of a function that `@bot.tool` returned."""
    # `functools.wraps` copies attributes, so an outer decorator's function has this one too.
    owner, tool = getattr(function, "__dict__", {}).get("hellig_tool", (None, None))
    return tool if owner is function else None


def _resolve_parameter(parameter: inspect.Parameter, names: dict[str, Any]) -> inspect.Parameter:
    """Resolve the annotation. An undefined name stays a `ForwardRef`, unlike no annotation."""
    annotation = resolve_annotation(parameter.annotation, names)
    if annotation is parameter.empty and parameter.annotation is not parameter.empty:
        annotation = ForwardRef("Undefined")
    return parameter.replace(annotation=annotation)
