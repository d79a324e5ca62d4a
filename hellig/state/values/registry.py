"""The classes that a stored value may contain."""

import collections
import datetime
import decimal
import enum
import fractions
import ipaddress
import pathlib
import types
import typing
import uuid
from typing import Any

from hellig.state.values.annotations import get_annotations, walk_annotation
from hellig.state.values.errors import ClassChangedError
from hellig.state.values.layout import Layout
from hellig.values import Approval, Person

STANDARD_CLASSES: frozenset[type] = frozenset(
    {
        *(int, float, bool, str, list, dict, tuple, set, frozenset, frozendict),
        *(complex, bytearray, range, decimal.Decimal, fractions.Fraction, uuid.UUID),
        *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
        *(collections.OrderedDict, collections.Counter, collections.defaultdict, collections.deque),
        *(pathlib.PurePosixPath, pathlib.PureWindowsPath, pathlib.PosixPath, pathlib.WindowsPath),
        *(ipaddress.IPv4Address, ipaddress.IPv6Address),
        *(ipaddress.IPv4Network, ipaddress.IPv6Network, types.SimpleNamespace),
    }
)
_IGNORED_MODULES = ("builtins", "typing", "types", "inspect", "collections.abc", "annotationlib")


class ClassRegistry:
    """Standard value types, and the classes that the app's annotations name."""

    def __init__(self) -> None:
        self._classes = {(cls.__module__, cls.__qualname__): cls for cls in STANDARD_CLASSES}
        self._layouts: dict[type, Layout] = {}

    def register(self, annotation: Any) -> None:
        """Add the classes in `annotation`, and those in their fields."""
        for part in walk_annotation(annotation):
            cls = type(part) if isinstance(part, enum.Enum) else typing.get_origin(part) or part
            if not isinstance(cls, type) or cls.__module__ in _IGNORED_MODULES:
                continue
            key = cls.__module__, cls.__qualname__
            is_internal = key[0].startswith("hellig.") and cls not in (Person, Approval)
            if cls in STANDARD_CLASSES or cls in self._layouts or is_internal:
                continue
            self._classes[key] = cls
            layout = self._layouts[cls] = Layout(cls)
            annotations = [field.annotation for field in layout.fields.values()]
            self.register(
                annotations if layout.is_model else [*annotations, *get_annotations(cls).values()]
            )

    def get_layout(self, cls: type) -> Layout | None:
        """Return the layout of `cls`, or None if it is not one of the app's classes."""
        return self._layouts.get(cls)

    def find_class(self, module: str, name: str) -> type:
        if (found := self._classes.get((module, name))) is not None:
            return found
        # A class keeps loading when its module is renamed, as `__main__` is under `hellig serve`.
        moved = [cls for (_, known_name), cls in [*self._classes.items()] if known_name == name]
        if len(moved) == 1 and (moved[0] not in STANDARD_CLASSES or module.startswith("pathlib")):
            return moved[0]
        raise ClassChangedError(
            f"{module}.{name} is not a class that the app names. "
            "Name it in a tool's return annotation, or in Bot(classes=[...])"
        )
