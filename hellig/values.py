"""Values that questions bind, beyond plain strings, numbers and dates."""

import mimetypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, order=True, slots=True)
class Person:
    """Someone on a platform. In text it shows as `name`."""

    id: str
    name: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.name or self.id

    def __format__(self, format_spec: str) -> str:
        if format_spec == "mention":
            raise ValueError('A mention needs a t-string: write t"{person:mention}", not f"...".')
        return format(str(self), format_spec)


@dataclass(frozen=True, slots=True)
class Approval:
    approvers: list[Person]


class File:
    """An attachment: bound by `ask type=file`, or returned by a tool for `say` to upload."""

    def __init__(self, name: str, data: bytes, type: str = "") -> None:
        self.name = name
        self.type = type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        self.size = len(data)
        self.id = ""  # Set when it is first offered to the store, which may not take it.
        self.from_store = False
        self._read: Callable[[], bytes] = lambda: data

    @classmethod
    def stored(cls, id: str, name: str, type: str, size: int, read: Callable[[], bytes]) -> File:
        file = cls(name, b"", type)
        file.id, file.size, file._read = id, size, read
        file.from_store = True
        return file

    def read(self) -> bytes:
        """Return the bytes, fetching them from the store if need be."""
        return self._read()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        """Let a model have a `File` field without `arbitrary_types_allowed`."""
        return {"type": "is-instance", "cls": cls}

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.name, self.read(), self.type)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"File({self.name!r}, type={self.type!r}, size={self.size})"


class Answers(dict[str, Any]):
    """What `ask each=ROLE` binds: answers by person id. It shows as one line per person."""

    def __init__(self, answers: Mapping[str, Any], names: Mapping[str, str]) -> None:
        super().__init__(answers)
        self.names = dict(names)

    def __str__(self) -> str:
        return "\n".join(f"{self.names.get(who, who)}: {said}" for who, said in self.items())
