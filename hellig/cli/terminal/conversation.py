"""Passes the user's lines to the engine, one turn at a time."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from hellig.bot import Bot
from hellig.chat import markdown
from hellig.cli.terminal import triggers
from hellig.cli.terminal.adapter import TerminalAdapter
from hellig.cli.terminal.files import find_file
from hellig.cli.terminal.people import PLATFORM, YOU, People, get_display_name
from hellig.cli.terminal.rendering import render
from hellig.cli.terminal.routing import Destination, choose_destination, read_open_threads
from hellig.cli.terminal.view import MAIN_CHAT, ChatView
from hellig.engine.dispatch import commands
from hellig.engine.service.engine import Engine
from hellig.flows.context import CHAT_ID

_HELP = f"""\
In the terminal:
  /as WHO [text]   play a role's member or a person id, until /as alone or for that one line
  /in CHAT [text]  write in dm or in a chat id, until /in alone or for that one line
  /attach PATH     send a file; a question for a file also takes the path alone
  {triggers.USAGES["trigger"]}  start a flow as bot.start does
  {triggers.USAGES["signal"]}  send a signal
  /quit            or Ctrl-D; an open question waits for next time"""
_DM = "dm"


class Conversation:
    def __init__(
        self,
        bot: Bot,
        engine: Engine,
        adapters: Mapping[str, TerminalAdapter],
        view: ChatView,
        people: People,
    ) -> None:
        self._bot, self._engine, self._adapters = bot, engine, adapters
        self._view, self._people = view, people
        self._speaker, self._chat = YOU, ""
        self._pending_turns: list[asyncio.Task[None]] = []

    async def show_greeting(self) -> None:
        """Say how to begin, and show the questions that were left open last time."""
        view, app = self._view, self._engine.app
        if view.screen.interactive:
            flows = app.flows.filter(lambda flow: app.access.may_start(YOU, flow))
            offers = [*flows][:6] + ["anything"] * bool(app.compiler)
            start = f"Type {', '.join(offers)} or " if offers else "Type "
            view.show_note(f"{start}/help. Ctrl-D quits.")
        heading = "Still waiting for an answer (/cancel ends it):"
        for item in await read_open_threads(self._engine.operations):
            address = view.addresses[item.chat] = item.thread.address
            # The clock may have gone back, and an answer must still come after its question.
            orders = (question.wait.answer_after_order for question in item.waits)
            view.latest_order = max(view.latest_order, item.thread.latest_order, *orders)
            for question in item.waits:
                if self._engine.clock.now() < (wait := question.wait).deadline:
                    if heading:
                        view.show_note(heading)
                    heading, text = "", render(markdown.parse(wait.text.to_text()), wait.choices)
                    view.show_post(item.chat, address, text)
                    view.explain_answering(item.chat, address, question.awaited)

    async def read_lines(self) -> None:
        for adapter in self._adapters.values():
            await adapter.inbox
        async with asyncio.TaskGroup() as turns:
            await self._wait_for_turn(turns.create_task(self._engine.idle()))
            while (line := await self._view.screen.read(self._format_prompt())) is not None:
                if line.strip().lower() in ("/quit", "/exit"):
                    break
                speaker, text = self._apply_as(line)
                chat, text = self._apply_in(speaker, text)
                if text.strip():
                    chat = speaker if chat == _DM else chat
                    await self._wait_for_turn(
                        turns.create_task(self._run_turn(speaker, chat, text))
                    )
            for turn in self._pending_turns:
                turn.cancel()

    def _format_prompt(self) -> str:
        return get_display_name(self._speaker) + (f" in {self._chat}" if self._chat else "")

    async def _wait_for_turn(self, turn: asyncio.Task[None]) -> None:
        """A person gets the prompt back during a slow step, so that they can cancel it."""
        await asyncio.wait([turn], timeout=0.25 if self._view.screen.interactive else None)
        self._pending_turns = [task for task in (*self._pending_turns, turn) if not task.done()]

    def _apply_as(self, line: str) -> tuple[str, str]:
        """Return the speaker's id, and `line` without any `/as WHO`."""
        command, name, text = _split_command(line)
        if command != "/as":
            return self._speaker, line
        if not (speaker := self._people.resolve_name(name)):
            roles = ", ".join(self._people.role_names) or "none; add them with Bot(roles=...)"
            self._view.show_note(f"There is no role {name}. The app's roles: {roles}.")
        if not (speaker and self._check_platform(speaker)):
            return self._speaker, ""
        self._people.ids.add(speaker)
        if not text:
            self._speaker, self._chat, name = speaker, "", get_display_name(speaker)
            if speaker != YOU:
                who = f"a member of {name}" if name in self._people.role_names else name
                self._view.show_note(f"You are now {who}. /as alone switches back.")
        return speaker, text

    def _apply_in(self, speaker: str, line: str) -> tuple[str, str]:
        """Return the chosen chat or "", and `line` without any `/in CHAT`."""
        command, chat, text = _split_command(line)
        if command != "/in" or "in" in self._bot.flows:
            return self._chat if speaker == self._speaker else "", line
        if chat.lower() in ("", _DM):
            chat = chat.lower()
        elif not CHAT_ID.fullmatch(chat := chat if ":" in chat else f"{PLATFORM}:{chat}"):
            self._view.show_note(f"{chat} is not a chat id, such as slack:C123.")
            return "", ""
        elif self._people.is_person(chat) and chat != speaker:
            self._view.show_note(f"That is someone's DM. Type /as {get_display_name(chat)}.")
            return "", ""
        elif not self._check_platform(chat):
            return "", ""
        if not text:
            self._speaker, self._chat = speaker, chat
        return chat, text

    def _check_platform(self, id: str) -> bool:
        if not (is_served := id.partition(":")[0] in self._adapters):
            self._view.show_note(f"{id} must start with one of: {', '.join(self._adapters)}.")
        return is_served

    async def _run_turn(self, speaker: str, chat: str, text: str) -> None:
        command, earlier = commands.find_command(text, self._engine.app), self._pending_turns
        if command == "cancel":
            for turn in earlier:
                turn.cancel()
        elif earlier and not command:
            await asyncio.wait(earlier)  # Like any terminal's, a line typed ahead waits its turn.
        word, _, rest = text.strip().partition(" ")
        own_command = word[1:].lower() if word.startswith("/") else ""
        if own_command in triggers.USAGES and own_command not in self._bot.flows:
            try:
                await triggers.run_trigger(self._bot, own_command, rest, chat or MAIN_CHAT)
            except (KeyError, ValueError) as error:
                return self._view.show_note(error.args[0])
        else:
            to = await self._choose_destination(speaker, chat, bool(command))
            file: Path | None = find_file(text) if to.expects_file and not command else None
            if own_command == "attach" and not (file := find_file(rest)):
                note = f"Cannot read the file {rest!r}. Type /attach and its path."
                return self._view.show_note(note)
            text, files = ("", [file]) if file else (text, [])
            reply_to = to.find_question_id(text)
            await self._adapters[to.platform].deliver_message(
                to.sender, to.address, text, files, reply_to
            )
        await self._engine.idle()
        if command == "help":
            self._view.show_note(_HELP)
        elif (await self._choose_destination(speaker, chat, False)).expects_file:
            self._view.show_note("Type the path of a file.")

    async def _choose_destination(self, speaker: str, chat: str, is_command: bool) -> Destination:
        threads = await read_open_threads(self._engine.operations)
        destinations = [
            choose_destination(threads, self._view, id, chat, is_command)
            for id in (speaker, *(() if chat or is_command else self._people.list_aliases(speaker)))
        ]
        return next((to for to in destinations if to.questions), destinations[0])


def _split_command(line: str) -> tuple[str, str, str]:
    """Return the first word in lower case, the second word, and the rest."""
    command, argument, rest = [*line.split(maxsplit=2), "", "", ""][:3]
    return command.lower(), argument, rest
