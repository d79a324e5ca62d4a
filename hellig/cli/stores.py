"""Which store a command works on."""

import os
from collections.abc import Mapping
from pathlib import Path

from hellig.errors import ConfigError
from hellig.settings import DEFAULT_STORE
from hellig.store import refuse_connection_string
from hellig.store.probing import store_exists


def store_location(settings: Mapping[str, str]) -> str:
    refuse_connection_string(location := settings.get("HELLIG_STORE") or DEFAULT_STORE)
    return location


def chat_store(location: str) -> Path:
    """Name the file that `hellig chat` keeps beside a store."""
    path = Path(DEFAULT_STORE if "://" in location else os.path.expanduser(location))
    return path.parent / f"{path.stem}-chat{path.suffix}"


def format_chat_store_hint(location: str) -> str:
    """Say how to name the store of `hellig chat`, if there is one beside `location`."""
    path = chat_store(location)
    return f"For what `hellig chat` stored, set HELLIG_STORE={path}." if path.is_file() else ""


def store_name(location: str) -> str:
    """Leave out a URL's user, password and options."""
    scheme, is_url, rest = location.partition("://")
    return f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}" if is_url else location


async def require_store(location: str) -> None:
    if await store_exists(location):
        return
    fix = "Run this in the bot's working folder, or set HELLIG_STORE."
    hint = format_chat_store_hint(location)
    raise ConfigError(f"There is no store at {store_name(location)}. {fix} {hint}".rstrip())
