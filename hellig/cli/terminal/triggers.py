"""`/trigger` and `/signal`: what reaches a deployed bot by HTTP or from code."""

import json
import shlex

from hellig.bot import Bot

USAGES = {"trigger": "/trigger FLOW [name=value ...]", "signal": "/signal NAME [key=K] [value=V]"}


async def run_trigger(bot: Bot, command: str, arguments: str, chat: str) -> None:
    """Start a flow in `chat`, or send a signal. Raise `KeyError` or `ValueError` on bad input."""
    name, *pairs = shlex.split(arguments) or [""]
    values = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    has_unknown_key = command == "signal" and values.keys() - {"key", "value"}
    if not name or has_unknown_key or not all("=" in pair for pair in pairs):
        raise ValueError(f"Type {USAGES[command]}, and quote a value that has spaces.")
    if command == "trigger":
        await bot.start(name, **{"chat": chat} | values)
        return
    value = values.get("value")
    is_json = value is not None and value.startswith(("{", "["))
    await bot.send_signal(
        name, values.get("key", ""), json.loads(value or "") if is_json else value
    )
