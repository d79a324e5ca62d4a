"""Fitting stored field values to a class that has changed since they were stored."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from hellig.state.values.annotations import fits_annotation
from hellig.state.values.errors import ClassChangedError
from hellig.state.values.layout import Layout, Values


def parse_schema(schema: str) -> dict[str, str]:
    """Return the type digest of each field in a `Layout.schema`."""
    return dict(field.rsplit(":", 1) for field in schema.split())


def evolve_values(layout: Layout, stored_digests: Mapping[str, str], values: Values) -> Values:
    """Return `values` without removed fields and with new defaults, or raise if uncertain."""
    class_name = layout.cls.__qualname__
    removed = [name for name in stored_digests if name not in layout.fields]
    added = [name for name in layout.fields if name not in stored_digests and name not in values]
    if removed and added:
        raise ClassChangedError(
            f"{class_name} lost the field {', '.join(removed)} and gained {', '.join(added)} "
            "since the value was stored, which may be a rename"
        )
    values = {name: value for name, value in values.items() if name not in removed}
    for name, field in layout.fields.items():
        is_retyped = name in values and stored_digests.get(name) != layout.digests[name]
        if is_retyped and not fits_annotation(values[name], field.annotation):
            raise ClassChangedError(
                f"{class_name}.{name} is now {inspect.formatannotation(field.annotation)}, "
                f"which the stored {type(values[name]).__qualname__} does not fit"
            )
    computed = []
    for name in added:
        if create_default := layout.fields[name].create_default:
            values[name] = create_default(values)
        else:
            computed.append(name)
    if computed:
        values |= _compute_fields(layout, values, computed)
    return {name: values[name] for name in layout.fields if name in values} | values


def _compute_fields(layout: Layout, values: Values, names: list[str]) -> Values:
    """Return the fields `names` of a temporary instance that is constructed from `values`."""
    error = ClassChangedError(
        f"{layout.cls.__qualname__} has the new field {', '.join(names)}, "
        "which the stored value lacks. Give it a default"
    )
    try:
        parameters = inspect.signature(layout.cls).parameters
        arguments = {name: value for name, value in values.items() if name in parameters}
        copies = {name: _copy_container(value) for name, value in arguments.items()}
        instance = layout.cls(**copies)
        # If the constructor converts its arguments, it has now converted them twice.
        is_faithful = all(_is_same(getattr(instance, n), value) for n, value in arguments.items())
    except Exception:  # The app's constructor may raise anything.
        raise error from None
    if not is_faithful:
        raise error
    return {name: getattr(instance, name) for name in names if hasattr(instance, name)}


def _copy_container(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, list | dict | set) else value


def _is_same(first: Any, second: Any) -> bool:
    return first is second or bool(first == second)
