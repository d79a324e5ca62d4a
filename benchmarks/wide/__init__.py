"""Every feature at a usual size and at ten times it: how cost grows, and the longest stall."""

import sys
from collections.abc import Sequence
from functools import partial
from statistics import median

from benchmarks import report
from benchmarks.processes import CannotRun, Lab
from benchmarks.results import alternate
from benchmarks.wide import chats, programs, python_flows, texts

CASES = {
    case.name: case for module in (programs, texts, chats, python_flows) for case in module.CASES
}
MOST_GROWTH = 13  # Ten, with room for noise and for caches that the larger size outgrows.
LONGEST_STALL_MS = 50


async def run(lab: Lab, names: Sequence[str]) -> tuple[str, bool]:
    rows = []
    for case in (CASES[name] for name in names):
        size = lab.size(case.size, max(case.size // 10, 1))
        label = [f"`{case.name}`", f"{size:,} {case.unit}"]
        try:
            commands = (lab.hellig("benchmarks.wide", case.name, n) for n in (size, size * 10))
            usual, large = await alternate(lab, *(partial(lab.result, c) for c in commands))
        except CannotRun as error:
            print(f"{case.name}: {error}", *error.__notes__, sep="\n", file=sys.stderr)
            rows.append([*label, *[""] * 5, "FAILED"])
            continue
        cpu = [median(figures["cpu"] for figures in rounds) for rounds in (usual, large)]
        growth = cpu[1] / cpu[0]
        worst = max(*usual, *large, key=lambda figures: figures.get("stall", 0))
        stall = worst.get("stall", 0) * 1000
        faults = ["GROWS"] * (growth > MOST_GROWTH) + ["STALLS"] * (stall > LONGEST_STALL_MS)
        rows.append(
            [
                *label,
                *(f"{seconds * 1000:,.0f} ms" for seconds in cpu),
                f"{growth:.1f}x",
                f"{median(figures['wall'] for figures in large):.2f} s",
                f"{stall:.0f} ms ({worst['stall_cpu'] * 1000:.0f})" if stall else "",
                ", ".join(faults) or "met",
            ]
        )
        print("  ".join(rows[-1]), file=sys.stderr)
    head = ("Case", "Usual size", "CPU", "CPU at 10x", "Growth", "Time at 10x")
    passed = all(row[-1] == "met" for row in rows)
    return report.table((*head, "Longest stall (its CPU)", "Verdict"), rows), passed
