"""A run as operators see it. Nothing private is in it."""

from dataclasses import dataclass
from typing import Any

from hellig.engine.service.operations import RunDetails
from hellig.flows.walk import branch
from hellig.instructions import Instruction
from hellig.state.runs import Run
from hellig.syntax import write_program


@dataclass(frozen=True, kw_only=True)
class TimelineItem:
    step_id: str
    kind: str
    name: str
    label: str
    outcome: str  # The journal's event, or else "waiting" or "running".
    started_at: float
    ended_at: float | None = None
    deadline: float | None = None
    attempt_count: int
    people: list[str]  # Who answered or, in an open step, who is awaited.
    detail: str = ""
    location: str = ""
    traceback: str = ""


def describe_run(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "status": run.status,
        "flow": run.flow,
        "chat": run.chat,
        "thread": run.thread_key,
        "starter": run.starter,
        "request": run.source,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "error": run.error,
    }


def build_timeline(details: RunDetails) -> list[TimelineItem]:
    """Return the run's journal, followed by its open steps."""
    items = [
        TimelineItem(
            step_id=entry.step_id,
            kind=entry.kind,
            name=entry.name,
            label=entry.label,
            outcome=entry.event,
            started_at=entry.started_at or entry.at,
            ended_at=entry.at,
            attempt_count=entry.attempt_count,
            people=list(filter(None, entry.people)),
            detail=entry.detail.strip(),
            traceback=entry.traceback,
        )
        for entry in details.journal
        if entry.kind != "arguments"
    ]
    for step_id, step in details.run.steps.items():
        found = details.waits.get(step_id)
        answered = list(found.wait.answers) if found else []
        item = TimelineItem(
            step_id=step_id,
            kind=step.kind,
            name=step.name,
            label=step.label,
            outcome="running" if step.job_id else "waiting",
            started_at=step.started_at,
            deadline=found.wait.deadline if found else step.deadline,
            attempt_count=step.attempt_count,
            people=found.awaited if found else [],
            detail=f"Answered so far by {', '.join(answered)}." if answered else "",
            location=step.location,
        )
        items.append(item)
    return items


def find_program_line(steps: list[Instruction], path: list[Any]) -> int:
    """Count the written lines that come before a position."""
    index, *inside = path or [0]
    before = _count_lines(steps[:index])
    if not inside:
        return before
    name, *deeper = inside
    skipped = _count_lines(branch(steps[index], "then")) + 1 if name == "else" else 0
    within = 1 + skipped + find_program_line(branch(steps[index], name), deeper)
    # An `if` that the line syntax cannot express is written as one line of JSON.
    return before + min(within, _count_lines([steps[index]]) - 1)


def _count_lines(steps: list[Instruction]) -> int:
    return write_program(steps).count("\n") + 1 if steps else 0
