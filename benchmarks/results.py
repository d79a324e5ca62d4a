"""A measured pair, and how it stands against its targets."""

import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from benchmarks.processes import Lab


@dataclass(frozen=True)
class Target:
    """A ratio to the other side, an excess over it, or a multiple of it that must be reached."""

    kind: Literal["ratio", "excess", "multiple"]
    must: float | None = None  # Without it, the row only informs.
    aim: float | None = None


@dataclass(frozen=True)
class Result:
    work: str
    beside: str
    unit: str
    target: Target
    ours: list[float]
    theirs: list[float]

    @property
    def scores(self) -> list[float]:
        """One for each round, so that a slow minute weighs on both sides alike."""
        pairs = zip(self.ours, self.theirs, strict=True)
        return [a - b if self.target.kind == "excess" else a / b for a, b in pairs]

    @property
    def score(self) -> float:
        return statistics.median(self.scores)

    def reaches(self, bound: float | None) -> bool:
        if bound is None:
            return True
        return self.score >= bound if self.target.kind == "multiple" else self.score <= bound

    @property
    def verdict(self) -> str:
        if self.target.must is None:
            return ""
        if self.target.aim is not None and self.reaches(self.target.aim):
            return "aim met"
        return "met" if self.reaches(self.target.must) else "MISSED"

    def written(self, score: float) -> str:
        if self.target.kind == "ratio":
            return f"{score:.3f}x" if score < 0.1 else f"{score:.2f}x"
        if self.target.kind == "multiple":
            return f"{score:.1f}x"
        return f"{round(score, 2 if self.unit == ' s' else 1):+g}{self.unit}"


async def alternate[T](
    lab: Lab, *sides: Callable[[], Awaitable[T]], rounds: int = 3
) -> list[list[T]]:
    """Return each side's figures, reversing the order of the sides after each round."""
    figures: list[list[T]] = [[] for _ in sides]
    order = list(zip(sides, figures, strict=True))
    for _ in range(1 if lab.profile else lab.size(rounds, 1)):
        for side, its_figures in order:
            its_figures.append(await side())
        order.reverse()
    return figures
