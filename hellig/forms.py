"""Reads a dataclass or a Pydantic model as a form, and builds an instance from its answers."""

import dataclasses
import enum
import functools
import re
import sys
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from inspect import Parameter
from types import NoneType
from typing import Annotated, Any, Literal, TypeGuard, Union, get_args, get_origin
from uuid import UUID

lazy import pydantic
lazy from pydantic.fields import FieldInfo

from hellig.conversion import Converter, resolve_annotation
from hellig.fields import WHOLE_FORM, Field, FormSchema, FormValidationError
from hellig.locales import define_message, translate
from hellig.text import as_text
from hellig.validators import translate_error
from hellig.values import File

MAX_FIELD_COUNT = 50
BOOLEAN_CHOICES = frozendict({define_message("Yes"): True, define_message("No"): False})

_MAX_NAME_LENGTH = 100  # Of a component's id in a modal.
_MAX_SINGLE_LINE_LENGTH = 200
_SCALAR_TYPES: dict[Any, str] = {
    str: "",
    UUID: "",
    int: "int",
    float: "float",
    Decimal: "decimal",
    date: "date",
    datetime: "datetime",
    time: "time",
    timedelta: "timedelta",
    File: "file",
}
_PYDANTIC_TYPES = {
    "EmailStr": "email",
    "SecretStr": "",
    "AnyUrl": "",
    "AnyHttpUrl": "",
    "HttpUrl": "",
    "PastDate": "date",
    "FutureDate": "date",
}
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|_+")


class FormDefinitionError(TypeError):
    """The class cannot be a form. `message` names the field, and `advice` the fix."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(f"{message} {advice}")
        self.message, self.advice = message, advice


def is_form_class(value: object) -> TypeGuard[type]:
    return isinstance(value, type) and (
        dataclasses.is_dataclass(value) or hasattr(value, "__pydantic_fields__")
    )


def get_class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def describe_form(cls: type) -> FormSchema:
    """Return the form of `cls` with its current defaults, or raise `FormDefinitionError`."""
    fields, choices, has_secrets = [], {}, False
    for name, info in _iterate_field_infos(cls):
        field, choices[name], item_type = _describe_field(cls, name, info)
        fields.append(field)
        has_secrets |= item_type is pydantic.SecretStr
    if not 0 < len(fields) <= MAX_FIELD_COUNT:
        raise FormDefinitionError(
            f"The form {cls.__name__} has {len(fields)} fields.",
            f"A form takes 1 to {MAX_FIELD_COUNT}.",
        )
    title = getattr(cls, "model_config", {}).get("title") or _format_label(cls.__name__)
    create_instance = functools.partial(_create_instance, _get_adapter(cls), choices)
    return FormSchema(get_class_path(cls), title, tuple(fields), has_secrets, create_instance)


@functools.lru_cache(maxsize=128)
def _get_adapter(cls: type) -> pydantic.TypeAdapter[Any]:
    adapter = Converter(cls).adapter
    assert adapter
    return adapter


def _iterate_field_infos(cls: type) -> Iterator[tuple[str, FieldInfo]]:
    if infos := getattr(cls, "__pydantic_fields__", None):
        yield from ((name, info) for name, info in infos.items() if info.init is not False)
    elif dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            if field.init:
                annotation = _resolve_field_type(cls, field)
                info = FieldInfo.from_annotated_attribute(annotation, field)
                if field.metadata.get("multiline"):
                    info.json_schema_extra = {"multiline": True}
                yield field.name, info


@functools.lru_cache(maxsize=1024)
def _find_declaring_class(cls: type, name: str) -> type:
    return next(base for base in cls.__mro__ if name in get_annotations(base, format=Format.STRING))


def _resolve_field_type(cls: type, field: dataclasses.Field[Any]) -> Any:
    owner = _find_declaring_class(cls, field.name)
    names = getattr(sys.modules.get(owner.__module__), "__dict__", {}) | dict(vars(owner))
    names.pop(field.name, None)  # The default of `date: date = ...` is not its type.
    annotation = resolve_annotation(field.type, names)
    return ForwardRef(str(field.type)) if annotation is Parameter.empty else annotation


def _unwrap_type(annotation: Any, metadata: list[Any]) -> tuple[Any, bool]:
    """Return a type without `Annotated`, `NewType` and `| None`, and whether it allowed None."""
    if isinstance(annotation, ForwardRef):
        return annotation, False
    annotation = resolve_annotation(getattr(annotation, "__supertype__", annotation), {})
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        for item in arguments[1:]:
            metadata += getattr(item, "metadata", [item])
        return _unwrap_type(arguments[0], metadata)
    if origin is Union and NoneType in arguments:
        others = [argument for argument in arguments if argument is not NoneType]
        return _unwrap_type(Union[*others], metadata)[0], True
    return annotation, False


def _describe_field(cls: type, name: str, info: FieldInfo) -> tuple[Field, dict[str, Any], Any]:
    """Return the field, its choices by label, and the type of one item."""
    metadata, where = list(info.metadata), f"The field {name} of the form {cls.__name__}"
    item_type, is_nullable = _unwrap_type(info.annotation, metadata)
    origin, arguments = get_origin(item_type), get_args(item_type)
    is_list = origin in (list, set, frozenset, Sequence) or (
        origin is tuple and arguments[1:] == (...,)
    )
    if is_list and arguments:
        item_type = _unwrap_type(arguments[0], [])[0]
    choices, field_type = _map_choices(item_type, where), _find_field_type(item_type)
    if field_type is None and not choices:
        shown = getattr(item_type, "__name__", None) if not get_args(item_type) else None
        raise FormDefinitionError(
            f"{where} has the unsupported type {shown or item_type}.",
            "Use str, int, float, Decimal, bool, date, time, datetime, timedelta, EmailStr, File, "
            "an Enum or a Literal, a list of one of them, or one of them or None.",
        )
    if len(name) > _MAX_NAME_LENGTH:
        raise FormDefinitionError(f"{where} has too long a name.", "Shorten it, and set a title.")
    extra = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
    is_long = any((getattr(m, "max_length", 0) or 0) > _MAX_SINGLE_LINE_LENGTH for m in metadata)
    field = Field(
        name=name,
        label=(info.title or "").strip() or _format_label(name),
        type=field_type or "",
        has_own_choices=item_type is bool,
        choices=tuple(choices),
        is_list=is_list,
        is_multiline=item_type is str and bool(extra.get("multiline") or is_long),
        is_required=info.is_required() and not is_nullable,
        is_nullable=is_nullable,
        default=() if field_type == "file" else _format_default(info, is_list, choices),
        description=(info.description or "").strip(),
    )
    return field, choices, item_type


def _find_field_type(item_type: Any) -> str | None:
    if not isinstance(item_type, type):
        return None
    if item_type.__module__.startswith("pydantic."):
        return _PYDANTIC_TYPES.get(item_type.__name__)
    return _SCALAR_TYPES.get(item_type)


def _map_choices(item_type: Any, where: str) -> dict[str, Any]:
    if item_type is bool:
        return dict(BOOLEAN_CHOICES)
    values: Sequence[Any] = get_args(item_type) if get_origin(item_type) is Literal else ()
    if isinstance(item_type, enum.EnumType):
        values = list(item_type)
    choices = {format_choice(value): value for value in values}
    if len(choices) < len(values) or not all(label.strip() for label in choices):
        raise FormDefinitionError(
            f"{where} has choices whose labels are blank or equal.", "Give each a distinct value."
        )
    return choices


def format_choice(value: Any) -> str:
    """The number that `enum.auto()` assigns means nothing to a reader, so the name shows."""
    if isinstance(value, enum.Enum) and not isinstance(value.value, str):
        return _format_label(value.name.lower())
    return as_text(value)


def _format_label(name: str) -> str:
    words = _WORD_BOUNDARY.sub(" ", name).split()
    text = " ".join(word if word.isupper() and word[1:] else word.lower() for word in words)
    return text[:1].upper() + text[1:] or name


def _format_default(info: FieldInfo, is_list: bool, choices: dict[str, Any]) -> tuple[str, ...]:
    if info.is_required() or info.default_factory_takes_validated_data:
        return ()
    default = info.get_default(call_default_factory=True)
    if default is None or isinstance(default, pydantic.SecretStr):
        return ()
    items = list(default) if is_list else [default]
    if choices:
        return tuple(label for label, value in choices.items() if value in items)
    texts = [f"{i.total_seconds():.15g}s" if isinstance(i, timedelta) else str(i) for i in items]
    return tuple(filter(None, sorted(texts) if isinstance(default, set | frozenset) else texts))


def _create_instance(
    adapter: pydantic.TypeAdapter[Any],
    choices: dict[str, dict[str, Any]],
    values: Mapping[str, Any],
) -> Any:
    data, errors = {}, {}
    for name, value in values.items():
        if name not in choices:  # A redeploy removed the field.
            continue
        try:
            if choices[name] and isinstance(value, list):
                value = [choices[name][label] for label in value]
            elif choices[name] and value is not None:
                value = choices[name][value]
        except KeyError:
            errors[name] = translate("That choice is no longer offered.")
        data[name] = value
    try:
        instance = adapter.validate_python(data, strict=False, by_alias=False, by_name=True)
    except pydantic.ValidationError as error:
        for item in error.errors(include_input=False):
            name = str(item["loc"][0]) if item["loc"] and item["loc"][0] in choices else WHOLE_FORM
            message = (
                translate_error(item)
                .removeprefix("Value error, ")
                .removeprefix("Assertion failed, ")
            )
            errors.setdefault(name, message.strip() or translate("That value is not valid."))
    if errors:
        raise FormValidationError(errors)
    return instance
