"""`python -m benchmarks [ROW...]`, `python -m benchmarks wide [CASE...]` and `... soak`."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

import click
import uvloop

from benchmarks import profiling, python_flows, replicas, report, rows, soak, wide
from benchmarks.processes import ROOT, CannotRun, Lab
from benchmarks.results import Result
from benchmarks.services import install_peers
lazy from benchmarks import chart

ROWS: dict[str, Callable[[Lab], Awaitable[list[Result]]]] = {
    row.__name__: row
    for row in (
        *(rows.telegram, rows.slack, rows.discord, rows.engine, rows.instructions),
        *(rows.interfaces, python_flows.tools, rows.reply),
        *(rows.memory, rows.restart, rows.turns, rows.startup, replicas.replicas),
    )
}
WITHOUT_PEERS = {"instructions", "interfaces", "memory", "restart", "turns", "startup"}
CHARTED = ("telegram", "slack", "discord", "engine", "reply")
SCRATCH = ROOT / ".bench"


@click.command(
    epilog=f"Rows: {', '.join(ROWS)}.\n\nCases for wide: {', '.join(wide.CASES)}.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.argument("names", nargs=-1, metavar="[ROW... | wide [CASE...] | soak]")
@click.option("--quick", is_flag=True, help="Small sizes and one round: a check, not a figure.")
@click.option("--profile", is_flag=True, help="Profile Hellig's side of one row or case.")
@click.option("--publish", is_flag=True, help="Write the figures into docs/performance.md.")
@click.option("--minutes", default=20.0, type=click.FloatRange(0.1), help="How long to soak.")
def main(names: Sequence[str], quick: bool, profile: bool, publish: bool, minutes: float) -> None:
    """Measure Hellig beside its peers. The exit status is 1 if a "must reach" is missed."""
    suite = names[0] if names and names[0] in ("wide", "soak") else "table"
    chosen = names if suite == "table" else names[1:]
    known: Collection[str] = {"table": list(ROWS), "wide": list(wide.CASES), "soak": []}[suite]
    if unknown := [name for name in chosen if name not in known]:
        raise click.UsageError(f"There is no {unknown[0]!r} here. --help lists the names.")
    if profile and len(chosen) != 1:
        raise click.UsageError("--profile takes one row or one case, such as `engine --profile`.")
    if publish and chosen:
        raise click.UsageError("--publish takes a whole run: name no rows or cases.")

    SCRATCH.mkdir(exist_ok=True)
    command = " ".join(["python -m benchmarks", *(a for a in sys.argv[1:] if a != "--publish")])
    provenance = report.provenance(command, os.getloadavg()[0])
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        lab = Lab(Path(folder), quick, SCRATCH / f"{chosen[0]}.stacks" if profile else None)
        if lab.profile:
            lab.profile.unlink(missing_ok=True)
        try:
            if suite == "soak":
                text, passed = uvloop.run(soak.run(lab, minutes))
            elif suite == "wide":
                text, passed = uvloop.run(wide.run(lab, chosen or list(known)))
            else:
                text, passed = uvloop.run(_table(lab, chosen or list(known), publish))
        except CannotRun as error:
            notes = getattr(error, "__notes__", [])
            raise click.ClickException("\n".join([str(error), *notes])) from None
    if lab.profile:  # The profiler slows one side only, so the table would mislead.
        if not lab.profile.exists():
            raise click.ClickException(
                "The profiler could not read the bot's process. Run it as root or, on Linux, "
                "with kernel.yama.ptrace_scope=0."
            )
        # The sampler reads a running process, so a name can be torn.
        print(profiling.format_profile(lab.profile.read_text(errors="replace")))
        print(f"\nCollapsed stacks saved in {lab.profile}")
        return
    print(text := f"{text}\n\n{provenance}")
    if publish:
        report.publish(suite, text)
    sys.exit(0 if passed else 1)


async def _table(lab: Lab, names: Sequence[str], draw: bool) -> tuple[str, bool]:
    if not WITHOUT_PEERS.issuperset(names):
        await asyncio.to_thread(install_peers)
    by_row = {}
    for name in names:
        began = time.perf_counter()
        by_row[name] = await ROWS[name](lab)
        scores = ", ".join(result.written(result.score) for result in by_row[name])
        print(f"{name}: {scores} ({time.perf_counter() - began:.0f} s)", file=sys.stderr)
    if draw:
        chart.draw([result for name in CHARTED for result in by_row[name]])
    results = [result for row in by_row.values() for result in row]
    return report.results_table(results), all(r.reaches(r.target.must) for r in results)


if __name__ == "__main__":
    main()
