"""A chat's administrators. They are not cached: a role is checked again at each answer."""

import re

from hellig.chat import Moved, Refused, Unreachable
from hellig_telegram.api import BotApi

_ADMINS = re.compile(r"telegram:admins:(-\d+)")
_FIX = "Add the bot to that chat. /whoami there shows its id."


async def list_members(api: BotApi, group: str) -> list[str]:
    if not (match := _ADMINS.fullmatch(group)):
        raise Refused(f"{group} names no group chat. Write it as telegram:admins:-100789.")
    try:
        admins = await api.call("getChatAdministrators", {"chat_id": int(match[1])})
    except Moved as moved:
        admins = await api.call("getChatAdministrators", {"chat_id": int(moved.chat)})
    except Unreachable as error:
        raise Refused(f"Telegram did not list {group} ({error}). {_FIX}") from None
    users = (admin["user"] for admin in admins)
    return [f"telegram:{user['id']}" for user in users if not user.get("is_bot")]
