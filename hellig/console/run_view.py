"""One run, prepared for a template: a page of its timeline, and the source that it waits in."""

import dataclasses
import linecache
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hellig.engine.service.operations import RunDetails
from hellig.engine.service.timeline import TimelineItem, build_timeline, find_program_line
from hellig.flows import Flow, Flows
from hellig.flows.walk import branch
from hellig.instructions import Instruction
from hellig.state.runs import Run
from hellig.syntax import write_program

TIMELINE_PAGE_SIZE = 100
_CONTEXT_LINE_COUNT = 2


@dataclass(frozen=True, slots=True)
class Excerpt:
    title: str
    lines: list[tuple[int, str]]  # With their line numbers.
    line_number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RunView:
    run: Run
    items: list[TimelineItem]
    earlier_count: int  # The journal entries before `items`.
    names: dict[str, str]  # By person id.
    excerpts: list[Excerpt]
    token_count: int


def build_run_view(
    details: RunDetails,
    flows: Flows,
    *,
    end: int | None = None,
    locations: Mapping[str, str] | None = None,
) -> RunView:
    """Show the journal up to the index `end`. Python source is shown for `locations` only."""
    run, journal = details.run, details.journal[:end]
    page = journal[-TIMELINE_PAGE_SIZE:]
    items = build_timeline(dataclasses.replace(details, journal=page))
    if end is not None:
        items = [item for item in items if item.ended_at is not None]
    if locations:
        items = [
            dataclasses.replace(item, location=locations.get(item.step_id, item.location))
            if item.location
            else item
            for item in items
        ]
    names = {
        id: name for entry in page for id, name in zip(entry.people, entry.names, strict=False)
    }
    flow, excerpts = flows.get(run.flow), []
    if run.checkpoint and details.program and run.status != "done":
        excerpts = [_excerpt_program(details.program, run.checkpoint.path, flow)]
    elif flow and locations:
        numbers = {int(location.rpartition(":")[2]) for location in locations.values()}
        excerpts = [_excerpt_file(flow.path, number) for number in sorted(numbers)[:3]]
    return RunView(
        run=run,
        items=items,
        earlier_count=len(journal) - len(page),
        names=names | {run.user: run.user_name},
        excerpts=[excerpt for excerpt in excerpts if excerpt.lines],
        token_count=details.token_count,
    )


def _excerpt_program(
    program: list[Instruction], path: list[int | str], flow: Flow | None
) -> Excerpt:
    """Show the flow file if it still holds the run's program, or else the stored program."""
    text = write_program(program)
    if flow and write_program(flow.instructions) == text:
        steps, position = flow.instructions, path or [0]
        for index, name in zip(position[::2], position[1::2], strict=False):
            steps = branch(steps[int(index)], str(name))
        if int(position[-1]) < len(steps) and (number := steps[int(position[-1])].line):
            return _excerpt_file(flow.path, number)
    return _cut_excerpt(
        "Stored program, line ", text.split("\n"), find_program_line(program, path) + 1
    )


def _excerpt_file(path: str, line_number: int) -> Excerpt:
    return _cut_excerpt(f"{Path(path).name}:", linecache.getlines(path), line_number)


def _cut_excerpt(title_prefix: str, lines: list[str], line_number: int) -> Excerpt:
    start = max(line_number - 1 - _CONTEXT_LINE_COUNT, 0)
    shown = [line.rstrip() for line in lines[start : line_number + _CONTEXT_LINE_COUNT]]
    return Excerpt(f"{title_prefix}{line_number}", list(enumerate(shown, start + 1)), line_number)
