"""Instances and enum members of the app's classes, to and from their fields by name.

Restoring calls no constructor, so validators and `__post_init__` are not applied a second time.
"""

import contextlib
import copyreg
import enum
import functools
import operator
import types
from typing import Any

import msgspec

from hellig.state.values.errors import ClassChangedError
from hellig.state.values.evolution import evolve_values, parse_schema
from hellig.state.values.layout import Layout, Values

_NEW_OBJECT = (copyreg.__newobj__, copyreg.__newobj_ex__)  # type: ignore[attr-defined]
_ATTRS_HASH_CACHE = "_attrs_cached_hash"


def create_instance(layout: Layout) -> Any:
    """Allocate an instance with no fields set, which lets its fields refer back to it."""
    if layout.is_named_tuple:
        raise ClassChangedError(f"{layout.cls.__qualname__} has become a NamedTuple")
    if layout.is_struct:
        struct = _get_struct_allocator(layout.cls)(**dict.fromkeys(layout.declared_names))
        vars(object)["__class__"].__set__(struct, layout.cls)
        return struct
    return layout.cls.__new__(layout.cls)


@functools.cache
def _get_struct_allocator(cls: Any) -> Any:
    """Return a class with the layout of `cls`: msgspec cannot allocate without `__post_init__`."""
    if not hasattr(cls, "__post_init__"):
        return cls
    return type(cls)(cls.__name__, (cls,), {"__post_init__": lambda _: None})


def build_instance(layout: Layout, schema: str, values: Values) -> Any:
    """Create an instance in one step, as an immutable tuple requires."""
    if not layout.is_named_tuple:
        instance = create_instance(layout)
        restore_fields(layout, instance, (schema, values))
        return instance
    if schema != layout.schema:
        values = evolve_values(layout, parse_schema(schema), values)
    instance = tuple.__new__(layout.cls, [values.pop(name) for name in layout.cls._fields])
    set_attributes(instance, values)
    return instance


def restore_fields(layout: Layout, instance: Any, state: tuple[Any, ...]) -> None:
    schema, values, *model_state = state
    if schema != layout.schema:
        values = evolve_values(layout, parse_schema(schema), values)
    if layout.is_model:
        set_model_state(layout, instance, values, *model_state)
    else:
        set_attributes(instance, values)


def restore_positional(layout: Layout, instance: Any, state: tuple[str, Values]) -> None:
    """Finish an instance that its own `__reduce__` built from positional arguments."""
    schema, values = state
    if schema != layout.schema:
        raise create_positional_error(layout, schema)
    set_attributes(instance, values)


def restore_custom_state(layout: Layout, instance: Any, state: tuple[str, Any]) -> None:
    """Call the class's own `__setstate__`, then supply the new fields that it did not."""
    schema, custom_state = state
    is_changed = schema != layout.schema
    if not layout.has_custom_state or (is_changed and not isinstance(custom_state, dict)):
        raise create_positional_error(layout, schema)
    instance.__setstate__(custom_state)
    if is_changed:
        values = merge_state(object.__getstate__(instance))
        set_attributes(instance, evolve_values(layout, parse_schema(schema), values))


def create_positional_error(layout: Layout, schema: str) -> ClassChangedError:
    return ClassChangedError(
        f"{layout.cls.__qualname__} pickles itself by position and has changed: its fields were "
        f"{', '.join(parse_schema(schema))} and are {', '.join(layout.fields)}"
    )


def reduce_instance(layout: Layout, instance: Any) -> tuple[Any, ...]:
    """Return a `__reduce__` tuple that restores `instance` through this module's functions."""
    schema = layout.schema
    if layout.is_named_tuple:
        values = dict(zip(instance._fields, instance, strict=True))
        return build_instance, (layout, schema, values | getattr(instance, "__dict__", {}))
    if layout.is_model:
        model_state = schema, *split_model_state(instance.__getstate__())
        return create_instance, (layout,), model_state, None, None, restore_fields
    if layout.is_struct:
        return build_instance, (
            layout,
            schema,
            msgspec.structs.asdict(instance) | getattr(instance, "__dict__", {}),
        )

    reduced: tuple[Any, ...] = (*instance.__reduce_ex__(5), None, None, None)
    function, arguments, state, items, pairs = reduced[:5]
    if function in _NEW_OBJECT and len(arguments) == 1:
        function, arguments = create_instance, (layout,)
    elif layout.has_custom_arguments and not layout.has_custom_state:
        return function, arguments, (schema, merge_state(state)), items, pairs, restore_positional
    if layout.has_custom_state:
        return (
            function,
            arguments,
            None if state is None else (schema, state),
            items,
            pairs,
            restore_custom_state,
        )
    values = merge_state(object.__getstate__(instance) if layout.has_generated_state else state)
    if _ATTRS_HASH_CACHE in values:  # A string's hash differs in the next process.
        values[_ATTRS_HASH_CACHE] = None
    return function, arguments, (schema, values), items, pairs, restore_fields


def merge_state(state: Any) -> Values:
    """Return the attributes in a default pickle state: a dict, or a pair of dict and slots."""
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {**(attributes or {}), **(slots or {})}


def set_attributes(instance: Any, values: Values) -> None:
    """Set attributes, bypassing `__setattr__` and properties. Drop those that have no slot."""
    cls, attributes = type(instance), getattr(instance, "__dict__", {})
    for name, value in values.items():
        if type(slot := getattr(cls, name, None)) is types.MemberDescriptorType:
            slot.__set__(instance, value)
        else:
            attributes[name] = value


def split_model_state(state: Values) -> tuple[Values, list[str]]:
    """Return a pydantic model's field, extra and private values, and its `model_fields_set`."""
    # A RootModel's state has neither.
    extra, private = state.get("__pydantic_extra__") or {}, state.get("__pydantic_private__") or {}
    return extra | state["__dict__"] | private, sorted(state["__pydantic_fields_set__"])


def set_model_state(
    layout: Layout, model: Any, values: Values, fields_set: list[str] | None = None
) -> None:
    cls, remaining = layout.cls, dict(values)
    fields = {name: remaining.pop(name) for name in cls.model_fields if name in values}
    private = {name: remaining.pop(name) for name in cls.__private_attributes__ if name in values}
    names_set = set(values if fields_set is None else fields_set)
    extra = {name: remaining.pop(name) for name in list(remaining) if name in names_set}
    allows_extra = cls.model_config.get("extra") == "allow"
    state = {
        "__dict__": fields | remaining,
        "__pydantic_extra__": extra if allows_extra else None,
        "__pydantic_fields_set__": names_set & {*fields, *(extra if allows_extra else ())},
        "__pydantic_private__": private if cls.__private_attributes__ else None,
    }
    model.__setstate__(state)


def split_flag(flag: enum.Flag) -> tuple[list[str | None], int]:
    """Return the names of the members in `flag`, and the bits that no member names."""
    members = [member for member in type(flag) if member in flag]
    return [member.name for member in members], flag.value & ~sum(m.value for m in members)


def get_member(cls: Any, name: str) -> Any:
    if name not in getattr(cls, "__members__", ()):
        raise ClassChangedError(f"{cls.__qualname__} no longer has the member {name}")
    return cls[name]


def get_member_by_value(cls: Any, value: Any) -> Any:
    with contextlib.suppress(ValueError):
        if isinstance(cls, enum.EnumType):
            return cls(value)
    raise ClassChangedError(f"{cls.__qualname__} no longer has a member with the value {value!r}")


def build_flag(cls: Any, names: list[str], unnamed_bits: int) -> Any:
    if taken := [member.name for member in cls if member.value & unnamed_bits]:
        raise ClassChangedError(f"{cls.__qualname__}.{taken[0]} now names a stored unnamed bit")
    values = (get_member(cls, name).value for name in names)
    return cls(functools.reduce(operator.or_, values, unnamed_bits))
