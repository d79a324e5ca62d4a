"""The base of all stored records, and their MessagePack encoding.

Field names are the stored format: add a field with a default, but rename one only in a migration.
"""

import collections
import os
import random
import threading
import time
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from hellig.secrets import conceal
from hellig.text import Span, Text

# Ids need only be unique, so they cost no system call. The app's own seed must not affect them.
_random = random.Random()


class _RunIdSequence:
    """42 bits of Unix milliseconds, which a process never repeats, and its 22 random bits."""

    def __init__(self) -> None:
        self._lock, self._milliseconds, self._node = threading.Lock(), 0, _random.getrandbits(22)

    def create_id(self) -> str:
        with self._lock:
            self._milliseconds = max(self._milliseconds + 1, time.time_ns() // 1_000_000)
            return f"{self._milliseconds << 22 | self._node:016x}"


_run_ids = _RunIdSequence()
_spare_ids = collections.defaultdict[int, list[str]](list)  # By byte count.


def _reseed() -> None:
    global _run_ids
    _random.seed()
    _spare_ids.clear()
    _run_ids = _RunIdSequence()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)


def create_id(byte_count: int = 6) -> str:
    """Return random hexadecimal digits. They are made in bulk, since each post needs some."""
    ids = _spare_ids[byte_count]
    try:
        return ids.pop()
    except IndexError:
        id, *others = _random.randbytes(128 * byte_count).hex(" ", byte_count).split()
        ids += others
        return id


def create_job_id() -> int:
    return _random.getrandbits(62) + 1


def create_run_id() -> str:
    """Return an id that rises with time, so that the rows of live runs share index pages."""
    return _run_ids.create_id()


def clean_text(text: str) -> str:
    """Return a plain `str` of the same length, with unpaired surrogates replaced."""
    return str(text) if text.isascii() else text.encode(errors="replace").decode()


NO_ITEMS: Mapping[str, Any] = frozendict()  # Only this instance is omitted as a default.


class _RecordMeta(msgspec.StructMeta):
    def __init__(cls, *args: Any, **options: Any) -> None:
        # msgspec's setter only adds GC tracking, and keeps CPython from specializing assignments.
        for name in ("__setattr__", "__delattr__"):
            setattr(cls, name, getattr(object, name))


class Record(
    msgspec.Struct, metaclass=_RecordMeta, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """A field that seldom has items defaults to an immutable value, which needs no allocation."""


class StoredText(Record):
    """A `Text` as plain data."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(clean_text(conceal(text)), text.spans if isinstance(text, Text) else ())

    def to_text(self) -> str:
        return Text.of(self.text, self.spans) if self.spans else self.text


def _encode_subclass(value: Any) -> str:
    if isinstance(value, str):
        return clean_text(value)
    raise TypeError(f"{type(value).__name__} cannot be a field of a stored record.")


encode_record = msgspec.msgpack.Encoder(enc_hook=_encode_subclass).encode
