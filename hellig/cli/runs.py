"""`hellig runs`: lists, shows, cancels and retries runs."""

import json
from typing import Any

from hellig.cli.output import echo, echo_table, format_time
from hellig.engine.service.operations import Operations
from hellig.engine.service.timeline import build_timeline, describe_run, find_program_line
from hellig.errors import ConfigError
from hellig.instructions import Instruction
from hellig.syntax import write_program


async def list_runs(operations: Operations, as_json: bool) -> None:
    runs = await operations.list_runs()
    if as_json:
        echo(json.dumps([_format_times(describe_run(run)) for run in runs], indent=2))
    elif runs:
        rows = [
            (
                r.id,
                r.status,
                format_time(r.ended_at or r.started_at),
                r.chat,
                r.starter,
                r.source[:60],
            )
            for r in runs
        ]
        echo_table(("ID", "STATUS", "SINCE", "CHAT", "STARTER", "REQUEST"), rows)
    else:
        echo("No run is waiting, running or failed.")


def _format_times(fields: dict[str, Any]) -> dict[str, Any]:
    times = ("started_at", "ended_at", "deadline")
    return fields | {name: format_time(fields[name]) for name in times if fields.get(name)}


async def show_run(operations: Operations, run_id: str, as_json: bool) -> None:
    if not (details := await operations.get_run(run_id)):
        raise ConfigError(f"There is no run {run_id}. `hellig runs` lists them.")
    run, timeline = details.run, [_format_times(vars(item)) for item in build_timeline(details)]
    if as_json:
        more = {"traceback": run.traceback, "tokens": details.token_count, "journal": timeline}
        return echo(json.dumps(_format_times(describe_run(run)) | more, indent=2))
    since = format_time(run.ended_at or run.started_at)
    echo(f"Run:      {run.id}\nStatus:   {run.status}\nSince:    {since}")
    echo(f"Thread:   {run.thread_key}\nStarter:  {run.starter or '-'}\nRequest:  {run.source}")
    if details.token_count:
        echo(f"Tokens:   {details.token_count}")
    if run.error:
        echo(f"Error:    {run.error}")
    if run.checkpoint:
        _show_program(details.program, run.checkpoint.path)
    if timeline:
        echo()
        echo_table(("TIME", "STEP", "OUTCOME", "WHO", "DETAIL"), [*map(_format_row, timeline)])
    if run.traceback:
        echo(f"\n{run.traceback.rstrip()}")


def _format_row(item: dict[str, Any]) -> list[str]:
    step = " ".join(filter(None, (item["kind"], item["name"], item["label"][:60])))
    notes = [item["detail"], item["location"], item["deadline"] and f"until {item['deadline']}"]
    people = ", ".join(item["people"])
    return [
        item["ended_at"] or item["started_at"],
        step,
        item["outcome"],
        people,
        " ".join(filter(None, notes)),
    ]


def _show_program(program: list[Instruction] | None, path: list[int | str]) -> None:
    if not program:
        reason = "It has no program" if program == [] else "Its program holds the app's own classes"
        return echo(f"\n{reason}.")
    position, lines = find_program_line(program, path), write_program(program).split("\n")
    if position < len(lines):
        echo(f"Position: line {position + 1}")
    echo()
    for index, line in enumerate(lines):
        echo(f"{'>' if index == position else ' '} {index + 1:>3}  {line}")


async def cancel_run(operations: Operations, run_id: str, is_forced: bool) -> None:
    if not await operations.cancel_run(run_id, is_forced=is_forced):
        raise ConfigError(
            f"No run {run_id} is waiting or running. `hellig runs` lists those that are."
        )
    details = await operations.get_run(run_id)
    pending = "runs its cleanup, and " if details and details.run.ended_at is None else ""
    echo(f"Cancelled run {run_id}. The server {pending}tells its thread.")


async def retry_run(operations: Operations, run_id: str) -> None:
    try:
        await operations.retry_run(run_id)
    except (KeyError, ValueError) as error:
        raise ConfigError(error.args[0]) from None
    echo(f"Reopened run {run_id}. The server continues it from its failed step.")
