"""Where conversations are kept: SQLite by default, or PostgreSQL."""

import re

from hellig.errors import ConfigError
from hellig.store.base import Store, StoreError

__all__ = ["Store", "StoreError", "refuse_connection_string", "store_at"]

_CONNECTION_KEYWORD = re.compile(r"(?:^|[\s;])(?:host|hostaddr|dbname|password)\s*=", re.IGNORECASE)


def refuse_connection_string(location: str) -> None:
    """Taken for a path, `host=… password=…` would become the name of a file."""
    if _CONNECTION_KEYWORD.search(location):
        raise ConfigError(
            "HELLIG_STORE cannot be a key=value connection string. "
            "Write it as a URL: postgresql://USER:PASSWORD@HOST/DATABASE."
        )


def store_at(location: str) -> Store:
    """Return the store at a file path or a `postgresql://` URL, not yet opened."""
    refuse_connection_string(location)
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        from hellig.store.sqlite import SQLiteStore

        return SQLiteStore(location)
    if scheme not in ("postgresql", "postgres"):
        raise ConfigError(
            f"HELLIG_STORE cannot be a {scheme}:// URL. Give a file path or a postgresql:// URL."
        )
    try:
        from hellig.store.postgres import PostgresStore
    except ImportError as error:
        raise ConfigError(
            f"PostgreSQL needs the `postgres` extra ({error.name} is missing). "
            "Install Hellig again with [postgres] after its path or name."
        ) from None
    return PostgresStore(location)
