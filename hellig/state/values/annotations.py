"""Reading, comparing and checking the annotations of the app's classes."""

import annotationlib
import re
import sys
import typing
import zlib
from collections.abc import Iterator
from typing import Any

lazy import pydantic

_FORWARDREF = annotationlib.Format.FORWARDREF
# Module paths and addresses differ between processes that run the same class.
_UNSTABLE_TEXT = re.compile(r"(?:[^\W\d]\w*\.|<locals>\.)+| at 0x\w+")


def get_annotations(cls: type) -> dict[str, Any]:
    """Return the annotations of `cls` and its bases. An undefined name stays a `ForwardRef`."""
    return {
        name: _resolve_annotation(annotation, base)
        for base in reversed(cls.__mro__)
        for name, annotation in annotationlib.get_annotations(base, format=_FORWARDREF).items()
    }


def get_parameter_annotations(cls: Any) -> dict[str, Any]:
    """Return the annotations of `cls.__init__`, which type a plain class's attributes."""
    annotations = annotationlib.get_annotations(cls.__init__, format=_FORWARDREF)
    return {name: _resolve_annotation(annotation, cls) for name, annotation in annotations.items()}


def _resolve_annotation(annotation: Any, owner: Any) -> Any:
    """Evaluate the strings in `annotation`, in the module of `owner`."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    nested = {
        name: item
        for name, item in getattr(owner, "__dict__", {}).items()
        if isinstance(item, type)
    }
    try:
        hints = typing.get_type_hints(holder, names, nested, True, format=_FORWARDREF)
    except AttributeError, TypeError, SyntaxError:  # It is valid only for a type checker.
        return annotation
    return hints["value"]


def walk_annotation(annotation: Any, aliases: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Yield `annotation` and its parts, expanding `type` aliases and `NewType`s."""
    yield annotation
    origin = typing.get_origin(annotation) or annotation
    parts = list(annotation if isinstance(annotation, list) else typing.get_args(annotation))
    if isinstance(origin, typing.NewType):
        parts.append(origin.__supertype__)
    elif isinstance(origin, typing.TypeAliasType) and origin not in aliases:
        aliases = (*aliases, origin)
        value = annotationlib.call_evaluate_function(
            origin.evaluate_value, _FORWARDREF, owner=origin
        )
        parts.append(_resolve_annotation(value, origin))
    for part in parts:
        yield from walk_annotation(part, aliases)


def compute_type_digest(annotation: Any) -> str:
    """Return a digest that changes when the type does, but not when its module is renamed."""
    text = _UNSTABLE_TEXT.sub("", repr(list(walk_annotation(annotation))))
    return f"{zlib.crc32(text.encode()):x}"


def fits_annotation(value: Any, annotation: Any) -> bool:
    """Return whether `value` has this type without conversion. False if that is uncertain."""
    if annotation is Any or type(value) is annotation:
        return True
    # Pydantic accepts no config for a bare dataclass or model, hence the tuple.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    try:
        adapter = pydantic.TypeAdapter(tuple[annotation], config=config)
        adapter.validate_python((value,), strict=True)
    except Exception:  # The annotation may be unresolved, or hold the app's own validators.
        return False
    return True
