"""Canonical text for a tool's arguments: in approvals, the audit trail and replay digests.

The text is built from the data, never by a `__str__` or `__repr__` that the app defines.
"""

import re
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, MappingView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from types import SimpleNamespace, WrapperDescriptorType
from typing import Any

from hellig.locales import translate
from hellig.text import Text, escape_invisible, join, literal
from hellig.values import File

# Libraries whose classes have a `__str__` that is complete and stable.
_TRUSTED_MODULES = ("fractions", "ipaddress", "pathlib", "pydantic.networks", "uuid", "zoneinfo")
_CONTAINERS = (Mapping, list, tuple, set, frozenset, deque, MappingView)
_SPACE_RUN = re.compile(r"(?<= ) ")
# A separate accent looks the same as the precomposed letter.
_COMBINING_ACCENT = re.compile("[\u0300-\u036f]")
_MEMORY_ADDRESS = re.compile(r" at 0x\w+")
_PLAIN_NAME = re.compile(r"[0-9A-Za-z_À-ɏ.-]+")
# A post omits the quotes of a string that has no escape or label, and resembles no other type.
_PLAIN_STRING = re.compile(
    r"""'(?! (?:None|True|False|nan|inf|Infinity|s?NaN[0-9]*)' | [-0-9\[({<\ ]
        | [0-9A-Za-z_À-ɏ.-]+\( )
    ( (?:[^'\\:]|:(?!\ ))+ ) (?<!\ )'""",
    re.VERBOSE,
)


def describe_arguments(
    arguments: Mapping[str, Any], *, expand_objects: bool = True
) -> dict[str, str]:
    """Return the one-line text of each argument, which is the same in every process.

    With `expand_objects=False`, an object whose class declares no fields gives only its class name.
    """
    describer = _Describer(expand_objects)
    return {name: describer.describe(value) for name, value in arguments.items()}


def format_arguments(described: Mapping[str, str]) -> str:
    """Join described arguments into one line of `name=value` pairs."""
    return " ".join([f"{_format_name(name)}={text}" for name, text in described.items()])


def format_approval(tool_name: str, described: Mapping[str, str]) -> str:
    """Return the post that asks for approval, with exactly one line per argument."""
    names = [_format_name(name) for name in described]
    # A long line wraps, or continues in the next post, where `name:` would start a line.
    label = re.compile(f"({'|'.join(map(re.escape, names))}):(?= )")
    lines = [translate("Run {tool}?", tool=tool_name)]
    for name, text in zip(names, described.values(), strict=True):
        if plain := _PLAIN_STRING.fullmatch(text):
            text = plain[1]
        elif text.startswith("'"):
            text = label.sub(r"\1\\x3a", text)
        lines.append(literal(f"{name}: {text}"))
    return join(lines, "\n")


def _format_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else _quote_string(name)


def _quote_string(value: str) -> str:
    text = escape_invisible(str.replace(value, "\\", "\\\\").replace("'", "\\'"))
    if not text.isascii():
        text = _COMBINING_ACCENT.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"'{_SPACE_RUN.sub(r'\\x20', text) if '  ' in text else text}'"


def _describe_datetime(value: datetime) -> str:
    zone_name = getattr(value.tzinfo, "key", None)
    return datetime.isoformat(value) + (f"[{_quote_string(zone_name)}]" if zone_name else "")


def _describe_timedelta(value: timedelta) -> str:
    return f"timedelta({timedelta.__str__(value)})"


_SCALARS: dict[type, Callable[[Any], str]] = {
    type(None): repr,
    bool: repr,
    str: _quote_string,
    Text: _quote_string,
    int: lambda value: str(Decimal(value)),  # `repr` refuses more than 4,300 digits.
    float: float.__repr__,
    Decimal: Decimal.__str__,
    bytes: lambda value: "b" + _quote_string(bytes.decode(value, "latin-1")),
    datetime: _describe_datetime,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: _describe_timedelta,
}


class _Describer:
    def __init__(self, expand_objects: bool) -> None:
        self._expand_objects = expand_objects
        self._ancestor_ids: list[int] = []

    def describe(self, value: Any) -> str:
        if describe_scalar := _SCALARS.get(type(value)):
            return describe_scalar(value)
        if id(value) in self._ancestor_ids:
            return f"<cycle to depth {self._ancestor_ids.index(id(value))}>"
        self._ancestor_ids.append(id(value))
        try:
            return self._describe_composite(value)
        finally:
            self._ancestor_ids.pop()

    def _describe_composite(self, value: Any) -> str:
        cls = type(value)
        name = _format_name(cls.__name__)
        if cls in (list, tuple, dict, set):
            return self._describe_items(value)
        if hasattr(cls, "get_secret_value"):
            return f"{name}(<hidden>)"
        if isinstance(value, Enum):
            return f"{name}.{_format_name(str(value._name_))}({self.describe(value._value_)})"
        if isinstance(value, File):
            fields = {"name": value.name, "type": value.type, "size": value.size}
            return f"File({', '.join(self._describe_fields(fields))})"
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            fields = dict(zip(cls._fields, tuple.__iter__(value), strict=False))
            return f"{name}({', '.join(self._describe_fields(fields))})"
        field_names = _get_declared_fields(cls)
        content = None if field_names else self._describe_content(value)
        if content is None and field_names is None and not self._expand_objects:
            return f"{name}(...)"
        parts = [] if content is None else [content]
        if content is None or not _is_library_class(cls):
            parts += self._describe_fields(_get_attributes(value, field_names or ()))
        return f"{name}({', '.join(parts)})"

    def _describe_content(self, value: Any) -> str | None:
        """Describe the data that a base class of `value` holds outside its attributes."""
        if isinstance(value, _CONTAINERS):
            return self._describe_items(value)
        for base in type(value).__mro__[:-1]:
            if describe_scalar := _SCALARS.get(base):
                return describe_scalar(value)
            if base.__module__.startswith(_TRUSTED_MODULES) and _is_library_class(base):
                return _quote_string(base.__str__(value))  # type: ignore[call-arg]
            native_repr = vars(base).get("__repr__")
            if isinstance(native_repr, WrapperDescriptorType) and base is not SimpleNamespace:
                return _quote_string(_MEMORY_ADDRESS.sub("", native_repr(value)))
        return None

    def _describe_items(self, value: Any) -> str:
        if isinstance(value, Mapping):
            items = [f"{self.describe(key)}: {self.describe(item)}" for key, item in value.items()]
            return f"{{{', '.join(items if isinstance(value, OrderedDict) else sorted(items))}}}"
        items = [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(items))}}}" if items else "set()"
        if isinstance(value, tuple):
            return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
        return f"[{', '.join(items)}]"

    def _describe_fields(self, fields: Mapping[str, Any]) -> list[str]:
        return [f"{_format_name(name)}={self.describe(item)}" for name, item in fields.items()]


def _is_library_class(cls: type) -> bool:
    package = cls.__module__.partition(".")[0]
    return package in sys.stdlib_module_names or cls.__module__ == "pydantic.networks"


def _get_declared_fields(cls: type) -> list[str] | None:
    """Return the field names of a dataclass, or of a pydantic, msgspec or attrs class."""
    for attribute in ("__dataclass_fields__", "__pydantic_fields__", "__struct_fields__"):
        if (fields := getattr(cls, attribute, None)) is not None:
            return list(fields)
    if (fields := getattr(cls, "__attrs_attrs__", None)) is not None:
        return [field.name for field in fields]
    return None


def _get_attributes(value: Any, field_names: Iterable[str]) -> dict[str, Any]:
    """Return the instance's state: `field_names` in order, then its other attributes by name."""
    state: Any = object.__getstate__(value)
    instance_dict, slots = state if isinstance(state, tuple) else (state, None)
    attributes = {**(instance_dict or {}), **(slots or {})}
    for container in ("__pydantic_extra__", "__pydantic_private__"):
        for name, item in (attributes.pop(container, None) or {}).items():
            # An extra may have the name of a field that has an alias.
            attributes[f"extra.{name}" if name in attributes else name] = item
    for name in ("__pydantic_fields_set__", "__orig_class__"):
        attributes.pop(name, None)
    ordered = {name: attributes.pop(name) for name in field_names if name in attributes}
    return ordered | {
        name: attributes[name]
        for name in sorted(attributes)
        if not isinstance(getattr(type(value), name, None), cached_property)
    }
