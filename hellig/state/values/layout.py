"""The fields of a class, read uniformly from each library that declares them."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
lazy import attr  # Loaded only for an app that uses attrs.
lazy from pydantic_core import PydanticUndefined

from hellig.state.values.annotations import (
    compute_type_digest,
    get_annotations,
    get_parameter_annotations,
)

type Values = dict[str, Any]
type DefaultFactory = Callable[[Values], Any]

_INITIALIZERS = ("__init__", "__post_init__", "__attrs_post_init__", "model_post_init")
_ARGUMENT_HOOKS = ("__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")
# These store fields by position, so the codec bypasses them.
_GENERATED_SETSTATE = ("_dataclass_setstate", "slots_setstate")


class Field(NamedTuple):
    annotation: Any = Any
    create_default: DefaultFactory | None = None  # Receives the values of the other fields.
    inferred: bool = False  # Not a declared constructor argument, so an instance may lack it.


class Layout:
    """The fields of `cls`, and the `schema` string that is stored with its instances."""

    def __init__(self, cls: Any) -> None:
        self.cls: Any = cls
        self.is_model = hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_construct")
        self.is_struct: bool = issubclass(cls, msgspec.Struct)
        self.is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
        setstate = getattr(cls, "__setstate__", None)
        code = getattr(setstate, "__code__", None)
        self.has_generated_state = code is not None and code.co_name in _GENERATED_SETSTATE
        self.has_custom_state = bool(setstate) and not (self.has_generated_state or self.is_model)
        self.has_custom_arguments = any(
            inspect.isfunction(getattr(cls, name, None)) for name in _ARGUMENT_HOOKS
        )

        self.fields = dict(self._read_fields(get_annotations(cls)))
        self.declared_names = list(self.fields)
        initializer = getattr(cls.__init__, "__code__", None)
        self.parameter_names = inspect.getargs(initializer).args if initializer else []
        parameters = get_parameter_annotations(cls)
        for name in _find_initialized_attributes(cls):
            # An initializer that assigns a field overrides its declared default.
            field = self.fields.get(name, Field(inferred=True))
            if field.inferred and field.annotation is Any:
                field = field._replace(annotation=parameters.get(name, Any))
            self.fields[name] = field._replace(create_default=None)
        self.digests = {name: compute_type_digest(f.annotation) for name, f in self.fields.items()}
        self.schema = " ".join(f"{name}:{digest}" for name, digest in self.digests.items())

    def _read_fields(self, annotations: Values) -> Iterator[tuple[str, Field]]:
        cls = self.cls
        if hasattr(cls, "__pydantic_fields__"):
            yield from _read_pydantic_fields(cls)
        elif dataclasses.is_dataclass(cls):
            for field in dataclasses.fields(cls):
                default = _wrap_default(field.default, field.default_factory, dataclasses.MISSING)
                yield field.name, Field(annotations.get(field.name, Any), default, not field.init)
        elif hasattr(cls, "__attrs_attrs__"):
            for attribute in cls.__attrs_attrs__:
                annotation = annotations.get(attribute.name, attribute.type or Any)
                default = _get_attrs_default(attribute)
                yield attribute.name, Field(annotation, default, not attribute.init)
        elif self.is_struct:
            # msgspec.structs.fields would fail on a name imported under TYPE_CHECKING.
            names, defaults = cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1]
            by_name = dict(zip(names, defaults, strict=False))
            for name in cls.__struct_fields__:
                value = by_name.get(name, msgspec.NODEFAULT)
                factory = getattr(value, "factory", msgspec.NODEFAULT)
                yield (
                    name,
                    Field(annotations[name], _wrap_default(value, factory, msgspec.NODEFAULT)),
                )
        elif self.is_named_tuple:
            missing = dataclasses.MISSING
            for name in cls._fields:
                default = _wrap_default(cls._field_defaults.get(name, missing), missing, missing)
                yield name, Field(annotations.get(name, Any), default)
        else:
            yield from _read_plain_fields(cls, annotations)


def _wrap_default(value: Any, factory: Any, missing: object) -> DefaultFactory | None:
    if factory is not missing:
        return lambda _: factory()
    return None if value is missing else lambda _: value


def _get_attrs_default(attribute: Any) -> DefaultFactory | None:
    if attribute.converter or getattr(attribute.default, "takes_self", False):
        return None  # Only the constructor can compute it.
    factory = getattr(attribute.default, "factory", attr.NOTHING)
    return _wrap_default(attribute.default, factory, attr.NOTHING)


def _read_pydantic_fields(cls: Any) -> Iterator[tuple[str, Field]]:
    def wrap_default(info: Any) -> DefaultFactory:
        return lambda values: info.get_default(call_default_factory=True, validated_data=values)

    if rebuild := getattr(cls, "model_rebuild", None):
        rebuild(raise_errors=False)  # Its fields may name models that were defined after it.
    for name, info in cls.__pydantic_fields__.items():
        default = None if info.is_required() else wrap_default(info)
        yield name, Field(info.rebuild_annotation(), default)
    annotations = get_annotations(cls)
    for name, info in getattr(cls, "__private_attributes__", {}).items():
        has_default = info.default_factory or info.default is not PydanticUndefined
        yield (
            name,
            Field(annotations.get(name, Any), wrap_default(info) if has_default else None, True),
        )


def _read_plain_fields(cls: type, annotations: Values) -> Iterator[tuple[str, Field]]:
    slots = [
        name
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if inspect.ismemberdescriptor(member)
    ]
    for name in dict.fromkeys([*annotations, *slots]):
        annotation = annotations.get(name, Any)
        if typing.ClassVar in (annotation, typing.get_origin(annotation)):
            continue
        value = dataclasses.MISSING if name in slots else getattr(cls, name, dataclasses.MISSING)
        default = _wrap_default(value, dataclasses.MISSING, dataclasses.MISSING)
        yield name, Field(annotation, default, inferred=True)


def _find_initialized_attributes(cls: type) -> list[str]:
    """Return the attributes that the initializers of `cls`, and the methods they call, assign."""
    used_names: dict[str, None] = {}
    pending = list(_INITIALIZERS)
    while pending:
        name = pending.pop()
        for base in cls.__mro__:
            member: Any = vars(base).get(name)
            function = inspect.unwrap(member)
            code = getattr(getattr(function, "fset", function), "__code__", None)
            if code:
                pending += [used for used in code.co_names if used not in used_names]
                used_names |= dict.fromkeys(code.co_names)
    assigned = {n for base in cls.__mro__ for n in vars(base).get("__static_attributes__", ())}
    return [
        name
        for name in used_names
        if name in assigned
        and not name.startswith("__")
        and not isinstance(getattr(cls, name, None), property)
    ]
