"""Shows the chats of every platform on one screen."""

import time
from collections.abc import Iterable

from rich.text import Text

from hellig.chat import Address
from hellig.cli.output import harmless
from hellig.cli.terminal.people import PLATFORM, YOU, get_display_name
from hellig.cli.terminal.screens import Pipe

# A channel and not a DM, so that the members of roles can answer in it.
MAIN_ADDRESS = Address("chat", thread="main")
MAIN_CHAT = f"{PLATFORM}:{MAIN_ADDRESS.chat}"


class ChatView:
    def __init__(self, screen: Pipe) -> None:
        self.screen = screen
        self.latest_order = 0
        # By chat id: the thread of its latest post, which the user's next line there goes to.
        self.addresses = {MAIN_CHAT: MAIN_ADDRESS}
        self._shown_chat = MAIN_CHAT

    def create_order(self) -> int:
        self.latest_order = max(self.latest_order + 1, time.time_ns() // 1000)
        return self.latest_order

    def show_post(self, chat: str, address: Address, text: Text) -> None:
        """Print `text`, under a heading if the previous post was in another chat."""
        if chat != self._shown_chat:
            self._shown_chat, name = chat, get_display_name(chat)
            self.show_note(f"[DM with {name}]" if address.direct else f"[#{name}]")
        self.screen.show(text)

    def show_note(self, text: str) -> None:
        """Print a line that is the terminal's and not the bot's."""
        self.screen.show(Text(harmless(text), "dim"))

    def explain_answering(self, chat: str, address: Address, people: Iterable[str]) -> None:
        """Say what to type to answer a question that was put to `people` in `chat`."""
        location = "" if address.direct or chat == MAIN_CHAT else f" /in {chat}"
        present = (id for id in people if id.startswith(chat[: chat.index(":") + 1]))
        others = [id for id in ([chat] if address.direct else present) if id != YOU]
        for id in others:
            name = get_display_name(id)
            who = f"as {id}" if name == id else f"for the role {name}"
            self.show_note(f"To answer {who}, type: /as {name}{location}")
        if location and not others:
            self.show_note(f"To answer there, type:{location}")
