"""The pickler and unpickler of values. Tag names are part of the stored format."""

import copyreg
import datetime
import enum
import io
import pickle
import types
import zoneinfo
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from hellig.secrets import appears_in
from hellig.state.values import instances
from hellig.state.values.errors import ClassChangedError, UnreadableError, UnstorableError
from hellig.state.values.files import register_file
from hellig.state.values.format1 import Format1Unpickler
from hellig.state.values.layout import Layout
from hellig.state.values.registry import STANDARD_CLASSES, ClassRegistry
from hellig.text import Text, create_span, literal
from hellig.values import Answers, File

_PROTOCOL = 5
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_BUILTINS = _SCALARS | {list, dict, tuple, set, frozenset}
_PERSISTENT_END = pickle.BINPERSID + pickle.STOP
_LITERAL_START = pickle.PROTO + bytes([_PROTOCOL]) + pickle.BINUNICODE
_STRING_END = pickle.MEMOIZE + pickle.STOP
_FRAME_START = pickle.PROTO + bytes([_PROTOCOL]) + pickle.FRAME
_FACTORIES = {"create": instances.create_instance, "build": instances.build_instance}
_STATE_SETTERS = {
    "fields": instances.restore_fields,
    "positional": instances.restore_positional,
    "custom": instances.restore_custom_state,
}
_FUNCTION_TAGS = {function: tag for tag, function in (_FACTORIES | _STATE_SETTERS).items()}


class ValueCodec:
    """Pickles values. `annotations` name the app's classes; `read_file` reads a file by id."""

    def __init__(self, annotations: Iterable[Any], read_file: Callable[[str], bytes]) -> None:
        self.read_file = read_file
        self._registry = ClassRegistry()
        for annotation in annotations:
            self.register(annotation)

    def register(self, annotation: Any) -> None:
        """Allow the classes in `annotation`, and those in their fields."""
        self._registry.register(annotation)

    def dump(self, value: Any, new_files: list[File]) -> bytes:
        """Pickle `value`. Its files get ids if they lack them, and are added to `new_files`."""
        kind = type(value)
        files: list[File] = []
        if kind in _SCALARS:
            blob = pickle.dumps(value, _PROTOCOL)
        elif kind is Text and not (value.files or value.locale):
            blob = _dump_text(value)
        else:
            blob = (kind in _BUILTINS and _dump_builtins(value)) or self._dump_objects(value, files)
        if appears_in(blob):
            raise UnstorableError("the value holds a credential, which is never stored")
        for file in files:
            register_file(file, new_files)
        return blob

    def _dump_objects(self, value: Any, files: list[File]) -> bytes:
        buffer = io.BytesIO()
        pickler = _ValuePickler(buffer, _PROTOCOL)
        pickler.registry, pickler.files = self._registry, files
        try:
            pickler.dump(value)
            if pickler.has_objects:
                self.load(buffer.getvalue())
        except Exception as error:  # The app's own pickling hooks may raise anything.
            raise UnstorableError(str(error)) from None
        return buffer.getvalue()

    def load(self, blob: bytes) -> Any:
        try:
            is_literal = blob.startswith(_LITERAL_START) and blob.endswith(_PERSISTENT_END)
            if is_literal and int.from_bytes(blob[3:7], "little") == len(blob) - 9:
                return literal(blob[7:-2].decode("utf-8", "surrogatepass"))
            # A string under 256 bytes: the frame header, SHORT_BINUNICODE, its size, its bytes.
            is_short_string = len(blob) > 14 and blob[11] == 0x8C and blob[12] == len(blob) - 15
            if is_short_string and blob.startswith(_FRAME_START) and blob.endswith(_STRING_END):
                return blob[13:-2].decode("utf-8", "surrogatepass")
            unpickler = _ValueUnpickler(io.BytesIO(blob))
            unpickler.codec = self
            try:
                return unpickler.load()
            except _Format1Detected:
                return Format1Unpickler(blob, self._registry, self._load_tagged).load()
        except ClassChangedError:
            raise
        except Exception as error:  # Damaged pickles raise nearly anything.
            raise UnreadableError(str(error)) from None

    def _load_tagged(self, tagged: Any) -> Any:
        match tagged:
            case "text", text, spans, files:
                return Text.of(text, map(create_span, spans), files) if spans or files else text
            case "typed text", text, locale:
                typed = self._load_tagged(text)
                if isinstance(typed, Text):
                    typed.locale = locale
                return typed
            case "function", tag:
                return _FACTORIES.get(tag) or partial(self._set_state, _STATE_SETTERS[tag])
            case "layout", module, name:
                return self._registry.get_layout(self._registry.find_class(module, name))
            case "class", module, name:
                return self._registry.find_class(module, name)
            case "file", file_id, name, mime_type, size:
                return File.stored(file_id, name, mime_type, size, partial(self.read_file, file_id))
            case "answers", answers, names:
                return Answers(answers, names)
            case "member", cls, name:
                return instances.get_member(cls, name)
            case "flag", cls, names, unnamed_bits:
                return instances.build_flag(cls, names, unnamed_bits)
            case "enum", cls, value:
                return instances.get_member_by_value(cls, value)
            case "zone", key:
                return zoneinfo.ZoneInfo(key)
            case "offset", offset:
                return datetime.timezone(offset)
        raise pickle.UnpicklingError("unknown tag")

    def _set_state(self, setter: Callable[..., None], instance: Any, state: Any) -> None:
        setter(self._registry.get_layout(type(instance)), instance, state)


def _dump_text(text: Text) -> bytes:
    """An answer, the most common value by far, is a persistent id that is just its string."""
    if text.spans == ((0, len(text), ""),):
        data = text.encode("utf-8", "surrogatepass")
        return b"".join((_LITERAL_START, len(data).to_bytes(4, "little"), data, _PERSISTENT_END))
    tagged = "text", str(text), [*map(tuple, text.spans)], ()
    return pickle.dumps(tagged, _PROTOCOL)[:-1] + _PERSISTENT_END


class _BuiltinPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        raise pickle.PicklingError  # Only what is not a builtin gets here.


def _dump_builtins(value: Any) -> bytes | None:
    """Pickle builtins without a Python call for each. Return None if `value` holds more."""
    buffer = io.BytesIO()
    try:
        _BuiltinPickler(buffer, _PROTOCOL).dump(value)
    except pickle.PicklingError, RecursionError:
        return None
    return buffer.getvalue()


class _ValuePickler(pickle.Pickler):
    registry: ClassRegistry
    files: list[File]
    has_objects = False

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in _BUILTINS:
            return None
        if kind is Text:
            text = "text", str(value), [tuple(span) for span in value.spans], value.files
            return ("typed text", text, value.locale) if value.locale else text
        if isinstance(value, File):
            register_file(value, self.files)
            return "file", value.id, value.name, value.type, value.size
        if kind is Answers:
            return "answers", dict(value), value.names
        self.has_objects = True
        if kind is types.FunctionType and value in _FUNCTION_TAGS:
            return "function", _FUNCTION_TAGS[value]
        if kind is Layout:
            return "layout", value.cls.__module__, value.cls.__qualname__
        if isinstance(value, type) and self.registry.get_layout(value):
            return "class", value.__module__, value.__qualname__
        if isinstance(value, enum.Flag):
            return "flag", kind, *instances.split_flag(value)
        if isinstance(value, enum.Enum):
            is_named = kind.__members__.get(value.name) is value  # `_missing_` makes others.
            return ("member", kind, value.name) if is_named else ("enum", kind, value.value)
        if kind is zoneinfo.ZoneInfo:
            return "zone", value.key
        if isinstance(value, datetime.tzinfo) and kind is not datetime.timezone:
            offset = value.utcoffset(None)
            return None if offset is None else ("offset", offset)
        return None

    def reducer_override(self, value: Any) -> Any:
        layout = self.registry.get_layout(type(value))
        if layout is None or layout.cls in copyreg.dispatch_table:
            return NotImplemented
        return instances.reduce_instance(layout, value)


class _Format1Detected(Exception):
    """The pickle names an app's class directly, which only format 1 does."""


class _ValueUnpickler(pickle.Unpickler):
    codec: ValueCodec

    def find_class(self, module: str, name: str) -> Any:
        cls = self.codec._registry.find_class(module, name)
        if cls not in STANDARD_CLASSES:
            raise _Format1Detected
        return cls

    def persistent_load(self, tagged: Any) -> Any:
        return self.codec._load_tagged(tagged)
