"""How one adapter serves many installations of its app, such as Slack workspaces.

An installation is a platform of its own, named `ADAPTER@ID`, on its adapter's connection. It is
created on first use, so every replica serves it and an idle one costs nothing.
"""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from hellig.chat.adapter import Adapter, Inbox


class InstallationRegistry(Protocol):
    """The engine, as an `Installer` sees it. Every replica sees the same records and locks."""

    def get_inbox(self, name: str) -> Inbox:
        """Return the inbox of the adapter itself, or of its installation `ADAPTER@ID`."""

    async def load_record(self, id: str) -> bytes | None: ...

    async def list_records(self, limit: int | None = None) -> dict[str, bytes]: ...

    async def replace_record(self, id: str, expected: bytes | None, record: bytes | None) -> bool:
        """Commit `record` if the stored one equals `expected`. None stands for no record.

        It is stored as it is, so the installer encrypts its tokens.
        """

    async def acquire_lock(self, name: str, timeout: float) -> bool:
        """Take a lock that expires in `timeout` seconds. Return False if it is taken."""

    async def release_lock(self, name: str) -> None: ...


class Installer(Protocol):
    async def open(self, registry: InstallationRegistry) -> None:
        """Check the stored records, before anything is served. A `ConfigError` stops the start."""

    def create_adapter(self, name: str) -> Adapter:
        """Return the adapter named `ADAPTER@ID`, without I/O. Any thread may call this.

        The engine never calls its `open`, `listen` or `close`. Its requests raise `Unreachable`
        while the app is not installed there. Its person ids begin with `name`.
        """


@runtime_checkable
class SupportsInstallations(Protocol):
    installer: Installer | None
    """None unless the settings ask for installations."""

    @staticmethod
    def uses_oauth(settings: Mapping[str, str]) -> bool:
        """Asked if `NAME_CLIENT_ID` is set: return whether to serve without `NAME_BOT_TOKEN`."""
