"""How Telegram's ids and names appear inside Hellig."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hellig.chat import Command

# A group that becomes a supergroup counts its messages from 1 again, yet order must rise.
SUPERGROUP_ORDER = 1 << 32


def get_person_id(user: dict[str, Any]) -> str:
    return f"telegram:{int(user['id'])}"


def get_order(chat_id: int, message_id: int) -> int:
    return message_id + SUPERGROUP_ORDER if chat_id < -(10**12) else message_id


def get_display_name(entity: dict[str, Any]) -> str:
    """Return the name of a user, a contact or a chat."""
    first, last = entity.get("first_name"), entity.get("last_name")
    name = f"{first} {last}" if first and last else first
    return str(name or entity.get("title") or entity.get("username") or "")


class MessageRef(NamedTuple):
    """A message, as an anchor or a preview's handle. It means nothing once its chat has moved."""

    chat: str
    message: str
    author: str = ""

    def __str__(self) -> str:
        return " ".join(self)

    @classmethod
    def parse(cls, chat: str, text: str) -> MessageRef | None:
        """Return the reference in `text`, or None unless it points into `chat`."""
        parts = text.split(" ")
        return cls(*parts) if parts[0] == chat else None


def build_command_menu(commands: Sequence[Command]) -> dict[str, Command]:
    """Key commands by names that Telegram allows. Where two collide, the exact name wins."""
    menu: dict[str, Command] = {}
    for command in commands:
        name = re.sub(r"[^a-z0-9_]", "_", command.name.lower())[:32]
        if name.strip("_") and (name == command.name or name not in menu):
            menu[name] = command
    return menu


def replace_surrogates(text: str) -> str:
    """JSON can carry half a surrogate pair, which no store accepts."""
    return text.encode(errors="replace").decode()
