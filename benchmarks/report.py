"""Figures as Markdown, for the terminal and for the performance page."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from datetime import date

import psutil

from benchmarks.processes import ROOT
from benchmarks.results import Result

PAGE = ROOT / "docs/performance.md"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def results_table(results: Sequence[Result]) -> str:
    head = ("Work", "Hellig", "Beside", "Result", "Rounds", "Must reach", "Aim", "Verdict")
    return table(head, [_cells(result) for result in results])


def _cells(result: Result) -> list[str]:
    def median(figures: list[float]) -> str:
        return f"{float(f'{statistics.median(figures):.3g}'):g}{result.unit}"

    scores, target, written = result.scores, result.target, result.written
    return [
        result.work,
        median(result.ours),
        f"{result.beside}: {median(result.theirs)}",
        written(result.score),
        f"{written(min(scores))} to {written(max(scores))}" if len(scores) > 1 else "one",
        "" if target.must is None else written(target.must),
        "" if target.aim is None else written(target.aim),
        result.verdict,
    ]


def provenance(command: str, load: float) -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"`{command}` on {date.today()}: {os.cpu_count()} {platform.machine()} cores, "
        f"{memory:.0f} GB, {platform.system()}, Python {platform.python_version()}, "
        f"load average {load:.1f} beforehand."
    )


def publish(section: str, text: str) -> None:
    """Replace what stands between `<!-- section -->` and `<!-- end -->` on the page."""
    place = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(place.sub(lambda _: f"{text}\n", PAGE.read_text(), count=1))
