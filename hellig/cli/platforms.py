"""`hellig setup`, and what an app needs from a platform."""

from pathlib import Path

from hellig.bot import Bot
from hellig.chat import HelpsSetUp, Needs
from hellig.cli.app import load_bot
from hellig.cli.environment import export_settings
from hellig.cli.output import echo
from hellig.engine.access import list_groups
from hellig.engine.dispatch.commands import list_commands
from hellig.errors import ConfigError
from hellig.flows.python_flow import PythonFlow
from hellig.flows.walk import every_step
from hellig.settings import adapter_classes
from hellig.syntax.errors import suggest


def setup(platform: str, app: str | None) -> None:
    points = adapter_classes()
    if (name := platform.lower()) not in points:
        raise ConfigError(f"There is no platform {platform!r}. {suggest(name, sorted(points))}")
    settings = export_settings()
    bot = load_bot(app or "app.py") if app or Path("app.py").is_file() else Bot()
    if bot.flows.problems:  # A broken flow would be missing from the commands.
        raise ConfigError("\n".join(map(str, bot.flows.problems)))
    adapter = points[name].load()
    if not isinstance(adapter, HelpsSetUp):
        raise ConfigError(f"The {name} adapter has no guide. {name.upper()}_BOT_TOKEN turns it on.")
    echo(adapter.guide(needs_of(bot, app or "app.py"), settings).rstrip())


def needs_of(bot: Bot, app: str) -> Needs:
    path = Path(app).resolve()
    steps = (step for flow in bot.flows.values() for step in every_step(flow.instructions))
    file_types = {"file", *bot.runtime.classes}  # A form may have a file field.
    asks_for_files = any(step.op == "ask" and step.args.get("type") in file_types for step in steps)
    with bot.locales.activate(""):
        commands = list_commands(bot.flows)
    return Needs(
        name=(path if path.is_dir() else path.parent).name or "Hellig",
        commands=commands,
        groups=list_groups(bot.roles),
        # A Python flow or a compiler's plan may ask for one.
        files=asks_for_files
        or bot.compiler is not None
        or any(isinstance(flow, PythonFlow) for flow in bot.flows.values()),
    )
