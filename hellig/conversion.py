"""Converts an argument to the type that its parameter's annotation names."""

import contextlib
import inspect
import json
import re
import typing
from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import GenericAlias
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

lazy import pydantic
lazy import pydantic_core

from hellig.locales import translate
from hellig.locales.conventions import LIST_SEPARATOR, NEUTRAL, get_conventions
from hellig.scalars import InvalidText, parse_float
from hellig.text import NO_VALUE, Text
from hellig.validators import build_validator, current_conventions, translate_error

_EMPTY = inspect.Parameter.empty
# Linters move these imports under TYPE_CHECKING, where they are undefined at run time.
_STANDARD_NAMES = {
    cls.__name__: cls
    for cls in (date, datetime, time, timedelta, Decimal, Collection, Iterable, Mapping, Sequence)
}
_GROUPED_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_SEPARATOR_IN_NUMBER = re.compile(r"\d[.,]\d")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")


class ConversionError(ValueError):
    """The value does not fit the annotation. The message names the field and the cause."""


def resolve_annotation(annotation: Any, names: dict[str, Any]) -> Any:
    """Evaluate `annotation` in the namespace `names`, and unwrap `type` aliases.

    An undefined name gives `inspect.Parameter.empty`, or a `ForwardRef` inside another type.
    """
    if annotation is _EMPTY:
        return annotation

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    fallbacks = {name: cls for name, cls in _STANDARD_NAMES.items() if name not in names}
    try:
        hints = typing.get_type_hints(
            holder, names, fallbacks, include_extras=True, format=Format.FORWARDREF
        )
    except AttributeError, TypeError, SyntaxError:  # The annotation is prose, not a type.
        return _EMPTY
    resolved = _unwrap_aliases(hints["value"])
    return _EMPTY if isinstance(resolved, ForwardRef) else resolved


def _unwrap_aliases(annotation: Any) -> Any:
    """Unwrap the outermost aliases only, since an alias may refer to itself inside a container."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        return Union[*map(_unwrap_aliases, arguments)]
    if not isinstance(alias := origin or annotation, TypeAliasType):
        return annotation
    value: Any = call_evaluate_function(alias.evaluate_value, Format.FORWARDREF, owner=alias)
    if arguments:
        bindings = dict(zip(alias.__type_params__, arguments, strict=False))
        if isinstance(value, typing.TypeVar):
            value = bindings[value]
        elif parameters := getattr(value, "__parameters__", ()):
            value = value[*(bindings.get(parameter, Any) for parameter in parameters)]
    return _unwrap_aliases(value)


class Converter:
    """Converts text, or a variable's value, to the type of one resolved annotation."""

    def __init__(self, annotation: Any) -> None:
        self._is_unresolved = isinstance(annotation, ForwardRef)
        self.adapter: pydantic.TypeAdapter[Any] | None = None
        """Provides the JSON Schema. It is None if the argument stays a string."""
        if not self._is_unresolved and annotation not in (_EMPTY, str, Any, object):
            self.adapter = _build_adapter(_replace_iterables(annotation))
            self._validator = build_validator(self.adapter.core_schema)

    def convert(self, value: Any) -> Any:
        """Return `value` as the annotated type, or raise `ConversionError`."""
        if self.adapter is None:
            original = _get_original(value) if self._is_unresolved else NO_VALUE
            return str(value) if original is NO_VALUE else original
        if (conventions := get_conventions(value)) is NEUTRAL:
            return self._validate_candidates(value)
        with current_conventions.set(conventions):
            return self._validate_candidates(value)

    def _validate_candidates(self, value: Any) -> Any:
        message = ""
        for candidate in self._iterate_candidates(value):
            try:
                result = self._validator.validate_python(candidate)
            except pydantic.ValidationError as error:
                first = error.errors()[0]
                if first["type"] == "is_instance_of" and first["ctx"]["class"] != "File":
                    return str(value)  # No library can construct this class from a string.
                if not message or (first["loc"] and "[" not in str(first["loc"][0])):
                    message = _format_error(first)
            else:
                if isinstance(candidate, list):
                    _reject_ambiguous_commas(value, result)
                return result
        raise ConversionError(message)

    def find_errors(self, data: Any) -> list[pydantic_core.ErrorDetails]:
        """Return the errors of validating `data` as it is."""
        try:
            if self.adapter:
                self._validator.validate_python(data)
        except pydantic.ValidationError as error:
            return error.errors()
        return []

    def _iterate_candidates(self, value: Any) -> Iterator[Any]:
        """Yield the interpretations of `value`, the likeliest first."""
        if (original := _get_original(value)) is not NO_VALUE:
            yield original
        if original is None:  # Otherwise a list[str] would get ["None"].
            return
        yield (text := str(value))
        if text == "None":
            yield None
        is_json = text.lstrip().startswith(("[", "{"))
        if not is_json and current_conventions.get().decimal_symbol == ",":
            # JSON would read `2.499` differently, and `1,5` is one number.
            is_plain = not _SEPARATOR_IN_NUMBER.search(text)
            yield from self._load_json(text) if is_plain else ()
            yield [item.strip() for item in LIST_SEPARATOR.split(text) if item.strip()]
            yield from self._load_json(f"[{text}]") if is_plain else ()
            return
        yield from self._load_json(text)
        if not is_json:
            yield [item.strip() for item in text.split(",") if item.strip()]
            yield from self._load_json(f"[{text}]")  # Literal[1, 2] does not accept "1".
        if isinstance(original, bool):
            yield int(original)

    def _load_json(self, text: str) -> list[Any]:
        """Return the JSON value in a list, or no value if `text` is not JSON.

        Raises `ConversionError` if a number such as `12.000` is meant for a numeric field.
        """
        rejected: list[str] = []

        def keep_rejected(number: str) -> float | str:
            try:
                return parse_float(number)
            except InvalidText:
                rejected.append(number)
                return number

        try:
            data = json.loads(text, parse_float=keep_rejected, parse_constant=keep_rejected)
        except ValueError, RecursionError:
            return []
        if not rejected:
            return [data]
        for error in self.find_errors(data):
            if error["input"] in rejected and _get_hint(error):
                raise ConversionError(_format_error(error))
        return [json.loads(text)]


def _get_original(value: Any) -> Any:
    """Return the value that `value` was rendered from, or `NO_VALUE` if it is only text."""
    if isinstance(value, Text):
        return value.value
    return NO_VALUE if isinstance(value, str) else value


def _get_hint(error: pydantic_core.ErrorDetails) -> str:
    cause = error.get("ctx", {}).get("error")
    return cause.hint if isinstance(cause, InvalidText) else ""


def _format_error(error: pydantic_core.ErrorDetails) -> str:
    # The location of a union's member holds the name of its validator.
    path = [str(part) for part in error["loc"] if "[" not in str(part)]
    cause = _get_hint(error).replace("Please answer with", "Input should be") or translate_error(
        error
    )
    return " ".join([*path, cause.removesuffix(".")])


def _reject_ambiguous_commas(value: Any, items: Any) -> None:
    """Refuse a list of numbers that was split at a comma which may be part of a number."""
    if _get_original(value) is not NO_VALUE or value.lstrip().startswith("["):
        return
    if current_conventions.get().decimal_symbol == ",":  # It was not split inside a number.
        return
    if not isinstance(items, Collection) or not _COMMA_IN_NUMBER.search(value):
        return
    # A flow's own `ports=80,443` is a list. An answer, which has spans, may mean 80443.
    is_answer = isinstance(value, Text) and bool(value.spans)
    is_ambiguous = ", " in value or (is_answer and _GROUPED_NUMBER.search(value))
    if is_ambiguous and any(isinstance(item, int | float | Decimal) for item in items):
        raise ConversionError(
            translate(
                "The commas are ambiguous. Please put a space after each comma between two "
                "numbers, and no comma inside a number."
            ).removesuffix(".")
        )


def _build_adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    # Pydantic takes no config for a bare dataclass, and without one it refuses a File field.
    wrapped = typing.NewType("wrapped", annotation)  # type: ignore[valid-newtype]
    with contextlib.suppress(pydantic.PydanticUserError, NameError):
        config = pydantic.ConfigDict(arbitrary_types_allowed=True)
        if (adapter := pydantic.TypeAdapter(wrapped, config=config)).pydantic_complete:
            return adapter
    return pydantic.TypeAdapter(_erase_parameters(annotation))


def _erase_parameters(annotation: Any) -> Any:
    """Reduce a type that contains an undefined name to a check of its outermost class."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _erase_parameters(arguments[0])
    if origin is Union:
        return Union[*map(_erase_parameters, arguments)]
    cls = dict if typing.is_typeddict(origin or annotation) else origin or annotation
    if not isinstance(cls, type):
        return annotation if origin is typing.Literal else Any
    if cls.__module__ in ("builtins", "collections.abc", "datetime", "decimal"):
        return cls
    schema = pydantic_core.core_schema.is_instance_schema(cls)
    return Annotated[Any, pydantic.GetPydanticSchema(lambda *_: schema)]


def _replace_iterables(annotation: Any) -> Any:
    """Read `Iterable[str]` as `list[str]`, or the tool would iterate over characters."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        return Union[*map(_replace_iterables, arguments)]
    if (origin or annotation) in (Iterable, Collection):
        return GenericAlias(list, arguments or Any)
    return annotation
