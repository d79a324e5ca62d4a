"""A mistake in a flow or a plan, with its place and its fix."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    path: str  # Empty for a program that came from no file.
    line: int  # 0 if it has no line of its own.
    message: str
    suggestion: str = ""

    def __str__(self) -> str:
        if self.path:
            place = f"{self.path}:{self.line}: " if self.line else f"{self.path}: "
        else:
            place = f"line {self.line}: " if self.line else ""
        return f"{place}{self.message} {self.suggestion}".rstrip()
