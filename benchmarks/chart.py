"""Draws Hellig beside each peer."""

import statistics
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure

from benchmarks.processes import ROOT
from benchmarks.results import Result

PATH = ROOT / "docs/images/benchmarks.svg"
_OURS, _THEIRS, _INK = "#1f6feb", "#afb8c1", "#24292f"


def draw(results: Sequence[Result]) -> None:
    """Give each pair a scale of its own, starting at zero."""
    style = {"svg.fonttype": "none", "svg.hashsalt": "hellig", "text.color": _INK, "font.size": 10}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(7.5, 0.9 * len(results) + 0.4), layout="constrained")
        figure.suptitle("Milliseconds: shorter is better", x=0.99, ha="right", fontsize=9)
        panels = figure.subplots(len(results), squeeze=False)[:, 0]
        for axes, result in zip(panels, results, strict=True):
            values = [statistics.median(result.theirs), statistics.median(result.ours)]
            bars = axes.barh([result.beside, "Hellig"], values, color=[_THEIRS, _OURS])
            axes.bar_label(bars, fmt="%.2f", padding=4)
            axes.set_title(result.work, loc="left", fontsize=10, fontweight="bold")
            axes.set(xlim=(0, max(values) * 1.12), xticks=[], frame_on=False)
            axes.tick_params(length=0, labelcolor=_INK)
        PATH.parent.mkdir(exist_ok=True)
        figure.savefig(PATH, metadata={"Date": None, "Creator": None})
