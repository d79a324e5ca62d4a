"""An exception as data, and a replica made from that which the same `except` can handle."""

import contextlib
import sys
from collections.abc import Iterator
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from hellig.secrets import redact
from hellig.state.values import UnstorableError, ValueCodec

_MAX_TEXT_LENGTH = 2000
_MAX_PART_COUNT = 20
_PARTS = "hellig_parts"  # A group's exceptions, or the problems that pydantic found.


def describe_error(error: BaseException, values: ValueCodec) -> tuple[Any, ...]:
    """Return an exception's class names, text and whatever else of it is data."""

    def as_data(value: Any, otherwise: Any = None) -> Any:
        try:
            text = values.dump(value, []).decode("latin-1")
        except UnstorableError:
            return otherwise
        return value if len(text) < 10_000 and redact(text) == text else otherwise

    names = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__]
    slots = {name: getattr(error, name, None) for name in _get_slots(type(error))}
    given = {name: value for name, value in slots.items() if value is not None} | vars(error)
    attributes = {name: as_data(value, _extract_numbers(value)) for name, value in given.items()}
    for name in ("notice", "detail"):
        if isinstance(text := getattr(error, name, None), str) and attributes.get(name) is None:
            attributes[name] = redact(text)[:_MAX_TEXT_LENGTH]
    if isinstance(error, BaseExceptionGroup):
        attributes[_PARTS] = [describe_error(e, values) for e in error.exceptions[:_MAX_PART_COUNT]]
    elif _is_pydantic(type(error)):
        problems = error.errors()[:_MAX_PART_COUNT]  # type: ignore[attr-defined]
        attributes["title"] = error.title  # type: ignore[attr-defined]
        attributes[_PARTS] = [
            (p["type"], redact(p["msg"]), as_data(p["loc"], ()), as_data(p["input"]))
            for p in problems
        ]
    return names, redact(str(error))[:_MAX_TEXT_LENGTH], as_data(error.args), attributes


def _extract_numbers(value: Any) -> SimpleNamespace | None:
    """Keep the likes of a response's status code. Its texts may hold credentials."""
    fields = getattr(value, "__dict__", {}).items()
    numbers = {k: v for k, v in fields if type(v) in (int, float, bool) and k[:1] != "_"}
    return SimpleNamespace(**numbers) if numbers else None


def rebuild_error(
    names: list[tuple[str, str]], text: str, args: tuple[Any, ...] | None, attributes: Any
) -> Exception:
    """Nothing is imported or initialised, so a tampered record can run no code of its choice."""
    for module, name in [*names, ("builtins", "RuntimeError")]:
        if classes := _find_loaded_classes(module, name):
            with contextlib.suppress(TypeError, KeyError):  # Then its parent must stand in.
                error: Exception = _create_instance(classes, text, args, attributes)
                break
    error.args = (text,) if args is None else args
    if isinstance(error, OSError) and len(error.args) > 1:
        error.errno, error.strerror = error.args[:2]
    slots = _get_slots(type(error))
    for name, value in attributes.items():
        if name in slots:
            with contextlib.suppress(AttributeError, TypeError):  # It is read-only, or typed.
                slots[name].__set__(error, value)
        elif name != _PARTS:
            vars(error)[name] = value
    vars(error)["hellig_logged"] = True
    return error


def _create_instance(classes: tuple[type, ...], text: str, args: Any, attributes: Any) -> Any:
    first = classes[0]
    plain = first.__module__ == "builtins" and not _get_slots(first) and args is not None
    if plain and str(first(*args)) == text:
        return first()
    members = {"__str__": lambda _: text, "__module__": first.__module__, "hellig_replica": True}
    cls: Any = type(first.__name__, classes, members)
    if issubclass(cls, BaseExceptionGroup):
        parts = [rebuild_error(*part) for part in attributes[_PARTS]]
        return BaseExceptionGroup.__new__(cls, attributes["message"] or "", parts)
    if _is_pydantic(cls):
        from pydantic_core import PydanticCustomError

        problems = [
            {"type": PydanticCustomError(kind, message), "loc": location, "input": given}
            for kind, message, location, given in attributes[_PARTS]
        ]
        return cls.from_exception_data(attributes["title"], problems)
    base: Any = next(base for base in cls.__mro__[1:] if base.__module__ == "builtins")
    return base.__new__(cls)


def _is_pydantic(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("pydantic_core"), "ValidationError", ()))


def _get_slots(cls: type) -> dict[str, MemberDescriptorType]:
    """Return the attributes that `vars` does not show, such as an OSError's filename."""
    every = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {k: v for k, v in every if isinstance(v, MemberDescriptorType) and k[:2] != "__"}


def _find_loaded_classes(module: str, name: str) -> tuple[type, ...]:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return (found,) if issubclass(found, Exception) else ()
    # It was made in a function, as boto3's are, and perhaps more than once.
    homonyms = (
        c
        for c in _iterate_subclasses(Exception)
        if (c.__module__, c.__qualname__) == (module, name)
    )
    return tuple(dict.fromkeys(homonyms))


def _iterate_subclasses(cls: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(cls):
        if "hellig_replica" not in vars(child):
            yield child
            yield from _iterate_subclasses(child)
