"""Intercepts a discord.py client's gateway events, through a private attribute.

The public `on_socket_raw_receive` decodes every event twice, must be enabled when the client is
constructed, and cannot withhold an event from the host. `pyproject.toml` caps the SDK's version,
and `tests/hosts` fails if the attribute changes.
"""

from collections.abc import Callable
from functools import partial

from discord import Client

from hellig_discord.rest import Json

type Parse = Callable[[Json], None]


def intercept_event(client: Client, name: str, intercept: Callable[[Parse, Json], None]) -> None:
    """Call `intercept(parse, payload)` for each event `name`. `parse` passes it to the host."""
    parsers = client._connection.parsers
    parsers[name] = partial(intercept, parsers[name])
