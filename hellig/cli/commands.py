"""The `hellig` command. Each subcommand imports what it needs only when it runs."""

import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from hellig.errors import ConfigError
from hellig.secrets import redact
lazy from hellig.cli import checking, diagnosis, operating, platforms, scaffold, serving
lazy from hellig.cli.dev.command import run_playground
lazy from hellig.cli.runs import cancel_run, retry_run, show_run
lazy from hellig.cli.runs import list_runs as list_stored_runs
lazy from hellig.cli.stores import format_chat_store_hint, store_location
lazy from hellig.cli.terminal.serving import run_chat


class _Hellig(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except ConfigError as error:
            raise click.ClickException(redact(str(error))) from None


class _NeedsNoApp(click.Command):
    """Works on the store alone, but lets people name app.py out of habit."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(context, [arg for arg in args if not arg.endswith(".py")])


class _GroupNeedsNoApp(_NeedsNoApp, click.Group):
    pass


_app = click.argument("app", default="app.py")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(cls=_Hellig, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hellig-bots", prog_name="hellig")
def main() -> None:
    """Write a conversation once; run it as a durable Slack, Discord and Telegram bot.

    APP is a Python file that defines `bot`, by default app.py. Settings come from the
    environment, or from .env in the working folder.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot spell every character.
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a small working bot into DIR, overwriting nothing."""
    scaffold.init(folder)


@main.command()
@_app
def chat(app: str) -> None:
    """Talk to the bot in the terminal. It needs no token."""
    run_chat(app)


@main.command()
@_app
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8400,
    help="By default 8400; 0 is any free port.",
)
def dev(app: str, port: int) -> None:
    """Try the bot in a browser, reloading on each save."""
    run_playground(app, port)


@main.command()
@_app
def serve(app: str) -> None:
    """Run the bot on every platform that has a token."""
    serving.serve(app)


@main.command()
@_app
@click.option("--diagram", is_flag=True, help="Print a Mermaid chart of each flow.")
def check(app: str, diagram: bool) -> None:
    """Report every mistake in the app's flows."""
    checking.check(app, diagram)


@main.command()
@click.argument("platform")
@click.argument("app", required=False)
def setup(platform: str, app: str | None) -> None:
    """Show how to put the bot on slack, discord, telegram or matrix."""
    platforms.setup(platform, app)


@main.command()
@_app
def doctor(app: str) -> None:
    """Check that the bot could serve, changing nothing."""
    diagnosis.doctor(app)


@main.group("runs", cls=_GroupNeedsNoApp, invoke_without_command=True)
@_json
@click.pass_context
def runs_group(context: click.Context, as_json: bool) -> None:
    """List, show, cancel or retry runs."""
    if not context.invoked_subcommand:
        context.invoke(list_runs, as_json=as_json)


@runs_group.command("list")
@_json
def list_runs(as_json: bool) -> None:
    """List the open runs and the latest failed ones."""
    operating.on_store(list_stored_runs, as_json)
    if hint := format_chat_store_hint(store_location(os.environ)):
        click.echo(hint, err=True)


@runs_group.command()
@click.argument("id")
@_json
@click.pass_context
def show(context: click.Context, id: str, as_json: bool) -> None:
    """Show a run, with its journal and its error."""
    operating.on_store(
        show_run, id, as_json or bool(context.parent and context.parent.params["as_json"])
    )


@runs_group.command()
@click.argument("id")
@click.option("--force", is_flag=True, help="Skip a Python flow's cleanup.")
def cancel(id: str, force: bool) -> None:
    """Cancel a run, and tell its thread."""
    operating.on_store(cancel_run, id, force)


@runs_group.command()
@click.argument("id")
def retry(id: str) -> None:
    """Continue a failed run from its failed step."""
    operating.on_store(retry_run, id)


@main.command(cls=_NeedsNoApp)
@_json
@click.option("--chat", default="", help="Only this chat, such as slack:C123.")
@click.option("--run", default="", help="Only the run with this id.")
def audit(as_json: bool, chat: str, run: str) -> None:
    """Print every approval and tool call, oldest first."""
    operating.on_store(operating.print_audit, chat, run, as_json)


@main.command(cls=_NeedsNoApp)
@click.argument("chat")
def forget(chat: str) -> None:
    """Erase all that is stored about CHAT, such as slack:C123."""
    operating.on_store(operating.forget, chat)


@main.group()
def store() -> None:
    """Back up or move the store."""


@store.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(source: str, target: str) -> None:
    """Copy a store into a new one. Each is a file or a postgresql:// URL."""
    operating.copy_store(source, target)
