"""`hellig check`."""

import sys

from hellig.bot import Bot
from hellig.cli import process
from hellig.cli.app import load_bot
from hellig.cli.environment import export_settings
from hellig.cli.output import count, echo
from hellig.cli.stores import store_location
from hellig.errors import ConfigError
from hellig.flows import Flow, diagram
from hellig.flows.check_python import find_warnings
from hellig.flows.python_flow import PythonFlow
from hellig.store.probing import read_format
from hellig.store.schema import FORMAT


def check(app: str, draw: bool) -> None:
    settings = export_settings()
    bot = load_bot(app)
    if problems := bot.problems():
        echo("\n".join([*problems, f"Found {count(len(problems), 'problem')}."]))
        sys.exit(1)
    if draw:
        charts = (
            f"## {f.name}\n\n```mermaid\n{diagram(f).rstrip()}\n```"
            for f in bot.flows.values()
            if not isinstance(f, PythonFlow)
        )
        echo("\n\n".join(charts))
    else:
        for flow in bot.flows.values():
            echo(_summary(flow))
            for warning in find_warnings(flow) if isinstance(flow, PythonFlow) else ():
                echo(f"  warning: {warning}")
        location = store_location(settings)
        if mismatches := process.run(_replay_runs(bot, location), location):
            echo(
                "\n".join(
                    [*mismatches, f"This code would suspend {count(len(mismatches), 'run')}."]
                )
            )
            sys.exit(1)
        echo(f"No problems in {count(len(bot.flows), 'flow')}.")


async def _replay_runs(bot: Bot, location: str) -> list[str]:
    """Return a line for each waiting run that would suspend. An older store is not migrated."""
    try:
        if await read_format(location) != FORMAT:
            return []
    except ConfigError as error:
        echo(f"warning: Waiting runs were not replayed. {error}")
        return []
    async with bot.create_engine({"HELLIG_STORE": location}) as engine:
        return [
            f"{run.flow}: run {run.id} would be suspended: {reason}."
            async for run, reason in engine.operations.find_mismatches()
        ]


def _summary(flow: Flow) -> str:
    lines = [f"{flow.name}: {flow.description}" if flow.description else flow.name]
    if isinstance(flow, PythonFlow) and flow.parameters:
        lines.append(f"  inputs: {', '.join(flow.parameters)}")
    if flow.inputs:
        lines.append(f"  inputs, from the chat's variables or bot.start: {', '.join(flow.inputs)}")
    if schedule := flow.schedule:
        lines.append(f"  scheduled in {schedule.chat}: {schedule.cron} ({schedule.tz})")
    return "\n".join(lines)
