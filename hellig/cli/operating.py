"""`hellig audit`, `forget` and `store copy`: commands that need only the store."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from hellig.cli import process
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs
from hellig.cli.output import count, echo, echo_table, format_time
from hellig.cli.stores import require_store, store_location
from hellig.engine.service.engine import Engine
from hellig.engine.service.operations import Operations
from hellig.errors import ConfigError
from hellig.flows.context import CHAT_ID, normalize_id
from hellig.secrets import protect_settings
from hellig.store import StoreError, store_at
from hellig.store.copying import copy

_CLEANUP_SECONDS = 20


def on_store(command: Callable[..., Awaitable[None]], *arguments: object) -> None:
    """Call a command with the operations on the existing store, beside any server."""
    settings = export_settings()
    set_up_logs(settings, "warning")
    location = store_location(settings)

    async def work() -> None:
        await require_store(location)
        async with Engine(store_at(location)) as engine:
            await command(engine.operations, *arguments)

    _run(work(), location)


def _run[T](work: Coroutine[Any, Any, T], *stores: str) -> T:
    try:
        return process.run(work, *stores)
    except StoreError as error:
        raise ConfigError(f"The store failed: {error}. Try again.") from None


async def print_audit(operations: Operations, chat: str, run: str, as_json: bool) -> None:
    trail = await operations.read_audit(chat and _chat_id(chat), run)
    entries = [entry | {"at": format_time(entry["at"])} for entry in trail]
    if as_json:
        echo(json.dumps(entries, indent=2))
    elif entries:
        echo_table([name.upper() for name in entries[0]], [[*e.values()] for e in entries])
    else:
        echo("No approval or tool call is recorded.")


async def forget(operations: Operations, chat: str) -> None:
    was_stored = await operations.forget_chat(chat := _chat_id(chat), _CLEANUP_SECONDS)
    if was_stored is None:
        raise ConfigError(
            f"{chat} is not erased yet: a Python flow that touched it is cancelled, and must run "
            "its cleanup first. A server does both as soon as it can. To skip the cleanup, use "
            "`hellig runs cancel --force ID`."
        )
    if not was_stored:
        raise ConfigError(f"Nothing is stored about {chat}. /whoami in a chat shows its id.")
    echo(f"Erased all that was stored about {chat}.")


def copy_store(source: str, target: str) -> None:
    protect_settings({"from": source, "to": target})
    rows = _run(copy(source, target), source, target)
    echo_table(("TABLE", "ROWS"), [(table, str(number)) for table, number in rows.items()])
    echo(f"Copied {count(sum(rows.values()), 'row')}.")


def _chat_id(typed: str) -> str:
    if not CHAT_ID.fullmatch(chat := normalize_id(typed.strip())):
        raise ConfigError(
            f"{typed!r} is not a chat id, such as slack:C123, discord:456 or telegram:789. "
            "/whoami in a chat shows its id."
        )
    return chat
