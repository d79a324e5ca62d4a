"""References from stored values to files, whose contents are stored separately."""

import pickletools
import secrets
from typing import Any

from hellig.state.values.errors import UnreadableError, UnstorableError
from hellig.values import File

_FILE_TAG = b"\x8c\x04file"  # SHORT_BINUNICODE "file"
_TUPLE_END = b"t\x94"  # TUPLE, MEMOIZE


def register_file(file: File, new_files: list[File]) -> None:
    """Add `file` to `new_files`. Its id may come from another chat or a failed transaction."""
    if file not in new_files:
        # The database would refuse it on every attempt, which looks like an outage.
        if not (file.from_store or isinstance(data := file.read(), bytes | bytearray | memoryview)):
            raise UnstorableError(f"a File's data must be bytes, not {type(data).__name__}")
        file.id = file.id or secrets.token_hex(12)
        new_files.append(file)


def find_file_ids(blob: bytes) -> set[str]:
    """Return the ids of the files in a stored value, without needing the app's classes."""
    if _FILE_TAG not in blob or _TUPLE_END not in blob:
        return set()
    try:
        return _scan_opcodes(blob)
    except (ValueError, IndexError) as error:
        raise UnreadableError(f"{type(error).__name__}: {error}") from None


def _scan_opcodes(blob: bytes) -> set[str]:
    """Simulate the unpickler's stack, tracking only literals and tuples."""
    file_ids: set[str] = set()
    stack: list[Any] = []
    memo: list[Any] = []
    marks: list[int] = []
    argument: Any
    for opcode, argument, _ in pickletools.genops(blob):
        match opcode.name:
            case "MARK":
                marks.append(len(stack))
            case "MEMOIZE":
                memo.append(stack[-1])
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "BINPERSID":
                match stack.pop():
                    case "file", str(file_id), _, _, _:
                        file_ids.add(file_id)
                stack.append(None)
            case name:
                inputs = opcode.stack_before
                if pickletools.markobject in inputs:
                    start = marks.pop() - inputs.index(pickletools.markobject)
                else:
                    start = len(stack) - len(inputs)
                result = tuple(stack[start:]) if name == "TUPLE" else argument
                stack[start:] = [result] * len(opcode.stack_after)
    return file_ids
