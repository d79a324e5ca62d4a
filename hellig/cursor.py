"""A position in a program, as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any

from hellig.instructions import Instruction

Step = Instruction | Mapping[str, Any]


class Cursor:
    """Walks a program. `path` is an index, then a branch name and an index for each `if`."""

    __slots__ = ("_blocks", "current", "path")

    current: Instruction | None
    """The instruction to run, or None at the end."""

    def __init__(self, steps: Sequence[Step], path: Sequence[int | str] = (0,)) -> None:
        self.path: list[Any] = [*path]
        self._blocks = [steps]
        if len(path) > 1:
            for index, branch in zip(self.path[::2], self.path[1::2], strict=False):
                self._blocks.append(Instruction.of(self._blocks[-1][index]).args[branch])
        self._load_current()

    def _load_current(self) -> None:
        block, index = self._blocks[-1], self.path[-1]
        self.current = Instruction.of(block[index]) if index < len(block) else None

    def following(self) -> Instruction | None:
        ahead = Cursor(self._blocks[0], self.path)
        ahead.advance()
        return ahead.current

    def advance(self, branch: str | None = None) -> None:
        """Go past the current instruction, or into the given branch of an `if`."""
        if branch and self.current and self.current.args.get(branch):
            self._blocks.append(self.current.args[branch])
            self.path += [branch, 0]
        else:
            self.path[-1] += 1
        while len(self._blocks) > 1 and self.path[-1] >= len(self._blocks[-1]):
            self._blocks.pop()
            del self.path[-2:]
            self.path[-1] += 1
        self._load_current()
