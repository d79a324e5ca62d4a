"""Loading format-1 values, which hold the app's classes as ordinary pickles.

They record no types, and some record no field names. Each step that builds an instance is
checked against today's class, which only the pure-Python unpickler allows.
"""

import functools
import io
import itertools
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

from hellig.state.values import instances
from hellig.state.values.annotations import fits_annotation
from hellig.state.values.errors import ClassChangedError
from hellig.state.values.evolution import evolve_values
from hellig.state.values.layout import Layout, Values
from hellig.state.values.registry import ClassRegistry

_BASE_DISPATCH: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch


class Format1Unpickler(pickle._Unpickler):
    stack: list[Any]

    def __init__(
        self, blob: bytes, registry: ClassRegistry, load_tagged: Callable[[Any], Any]
    ) -> None:
        super().__init__(io.BytesIO(blob))
        self._registry, self._load_tagged = registry, load_tagged

    def find_class(self, module: str, name: str) -> Any:
        return self._registry.find_class(module, name)

    def persistent_load(self, tagged: Any) -> Any:
        return self._load_tagged(tagged)

    def _load_call(self, opcode: int) -> None:
        """Handle NEWOBJ and REDUCE, which pass a NamedTuple's or Struct's fields by position."""
        cls, arguments = self.stack[-2:]
        layout = self._registry.get_layout(cls)
        if layout and (layout.is_named_tuple or layout.is_struct):
            values = _name_values(layout, arguments)
            self.stack[-2:] = [instances.build_instance(layout, layout.schema, values)]
            return
        try:
            _BASE_DISPATCH[opcode](self)
        except TypeError as error:
            if layout is None:
                raise
            raise ClassChangedError(f"{cls.__qualname__} has changed: {error}") from None

    def _load_state(self) -> None:
        """Handle BUILD."""
        instance, state = self.stack[-2:]
        layout = self._registry.get_layout(type(instance))
        if layout is None or layout.has_custom_state or layout.has_custom_arguments:
            _BASE_DISPATCH[pickle.BUILD[0]](self)
            return
        self.stack.pop()
        fields_set = None
        if isinstance(state, dict) and "__pydantic_fields_set__" in state:
            values, fields_set = instances.split_model_state(state)
        elif isinstance(state, list):  # A frozen dataclass with slots.
            values = _name_values(layout, state)
        else:
            values = instances.merge_state(state)
        values = _evolve_untyped(layout, values)
        if layout.is_model:
            instances.set_model_state(layout, instance, values, fields_set)
        else:
            instances.set_attributes(instance, values)

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = _BASE_DISPATCH | {
        pickle.NEWOBJ[0]: functools.partial(_load_call, opcode=pickle.NEWOBJ[0]),
        pickle.REDUCE[0]: functools.partial(_load_call, opcode=pickle.REDUCE[0]),
        pickle.BUILD[0]: _load_state,
    }


def _name_values(layout: Layout, positional: Any) -> Values:
    names = layout.declared_names
    if len(positional) != len(names):
        raise ClassChangedError(
            f"{layout.cls.__qualname__} was stored as {len(positional)} values without names, "
            f"and now has the {len(names)} fields {', '.join(names)}"
        )
    values = dict(zip(names, positional, strict=True))
    # A value that fits only another field's type shows that the fields were reordered.
    annotations = {name: layout.fields[name].annotation for name in names}
    misfits = [name for name in names if not fits_annotation(values[name], annotations[name])]
    for name, other in itertools.permutations(misfits, 2):
        if fits_annotation(values[name], annotations[other]):
            raise ClassChangedError(
                f"{layout.cls.__qualname__}.{name} was stored by position, and its value now "
                f"fits the field {other} instead"
            )
    return values


def _evolve_untyped(layout: Layout, values: Values) -> Values:
    """Apply new defaults and detect renames. Types are assumed unchanged."""
    missing = [name for name in layout.fields if name not in values]
    optional = [n for n in missing if layout.fields[n].inferred and n not in layout.parameter_names]
    if missing == optional:
        return values
    stored_names = [
        name for name in values if name in layout.fields or not hasattr(layout.cls, name)
    ]
    digests = {name: layout.digests.get(name, "") for name in [*stored_names, *optional]}
    return evolve_values(layout, digests, values)
