"""Serves the app on the terminal's adapters, from a store of its own."""

import asyncio
import os
import sys

from hellig.bot import Bot
from hellig.cli import process
from hellig.cli.app import load_bot
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs
from hellig.cli.stores import chat_store, store_location
from hellig.cli.terminal import triggers
from hellig.cli.terminal.adapter import TerminalAdapter
from hellig.cli.terminal.conversation import Conversation
from hellig.cli.terminal.people import PLATFORM, YOU, People, get_display_name
from hellig.cli.terminal.screens import Pipe, Prompt
from hellig.cli.terminal.view import ChatView
from hellig.engine.dispatch import commands
from hellig.errors import ConfigError

_PLATFORMS = (PLATFORM, "slack", "discord", "telegram")


def run_chat(app: str) -> None:
    process.exit_on_signal()
    set_up_logs(export_settings(), "warning")
    process.run(_serve_chat(load_bot(app)))


def _list_completions(bot: Bot, people: People) -> list[str]:
    names = (*bot.flows, *commands.BUILT_IN, *triggers.USAGES, "attach", "in", "quit")
    speakers = (f"/as {get_display_name(id)}" for id in sorted(people.ids - {YOU}))
    return [*(f"/{name}" for name in names), *bot.flows, *speakers]


async def _serve_chat(bot: Bot) -> None:
    if problems := bot.problems():  # Now, while the flows have their schedules.
        raise ConfigError("\n".join(problems))
    for flow in bot.flows.values():
        flow.schedule = None
    people, stop, settings = People(bot.roles), asyncio.Event(), export_settings()
    is_terminal = os.isatty(0) and sys.stdout.isatty()
    view = ChatView(Prompt(_list_completions(bot, people)) if is_terminal else Pipe())
    names = [*_PLATFORMS, *sorted(id.partition(":")[0] for id in people.ids)]
    adapters = {name: TerminalAdapter(name, view, people) for name in names}
    own_settings = {
        "HELLIG_STORE": str(chat_store(store_location(settings))),
        "HELLIG_ALLOW": "*",
        "HELLIG_PACING": "off",
    }
    async with bot.opened(
        settings=own_settings, adapters=list(adapters.values()), roles=people.roles
    ) as engine:
        process.stop_on_signal(stop.set)
        with view.screen.opened():
            set_up_logs(settings, "warning")  # Again, now that the screen has the streams.
            conversation = Conversation(bot, engine, adapters, view, people)
            await conversation.show_greeting()
            serving = asyncio.create_task(engine.serve(stop))
            reading = asyncio.create_task(conversation.read_lines())
            await asyncio.wait([serving, reading], return_when=asyncio.FIRST_COMPLETED)
            process.abort_on_signal()
            stop.set()
            reading.cancel()
            if not (await asyncio.wait([serving], timeout=1))[0]:
                print("Finishing the current step. Ctrl-C leaves at once.", file=sys.stderr)
            await asyncio.wait([serving, reading])
            serving.result()
            if not reading.cancelled():
                reading.result()
