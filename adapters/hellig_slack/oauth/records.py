"""Stores each installation's credentials, encrypted."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from cryptography.fernet import InvalidToken

from hellig.chat import ConfigError, RetryLater
from hellig.chat.installations import InstallationRegistry
from hellig_slack.oauth.encryption import create_cipher

SAMPLE_SIZE = 5  # More than one, so that a corrupt record is not mistaken for a wrong key.


class Credentials(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """The workspace's id, or the organization's for an organization-wide installation."""
    bot_name: str
    bot_user_id: str
    bot_id: str
    token: str
    installed_at: float
    refresh_token: str | None = None
    expires_at: int | None = None

    def __repr__(self) -> str:
        return f"Credentials(id={self.id!r})"


class Record(NamedTuple):
    credentials: Credentials
    ciphertext: bytes


class RecordStore:
    def __init__(self, registry: InstallationRegistry, keys: Sequence[str]) -> None:
        self.registry = registry
        self._has_previous_key = len(keys) > 1
        self._cipher = create_cipher(keys, "hellig slack installation")

    async def verify_key(self) -> None:
        """Raise `ConfigError` for a wrong key."""
        stored = await self.registry.list_records(SAMPLE_SIZE)
        if stored and not any(self._decrypt(id, data) for id, data in stored.items()):
            raise ConfigError(
                "HELLIG_ENCRYPTION_KEY does not decrypt the stored Slack installations, which are "
                "unchanged. Restore the key that encrypted them, or to change keys, set "
                "HELLIG_ENCRYPTION_KEY_PREVIOUS to it."
            )

    async def reencrypt_records(self) -> None:
        """If there is a previous key, move every readable record to the current one."""
        if self._has_previous_key:
            await asyncio.gather(
                *(
                    self.registry.replace_record(id, data, self._cipher.rotate(data))
                    for id, data in (await self.registry.list_records()).items()
                    if self._decrypt(id, data)
                )
            )

    async def load_record(self, id: str) -> Record | None:
        if (data := await self.registry.load_record(id)) is None:
            return None
        if not (credentials := self._decrypt(id, data)):
            raise RetryLater(f"HELLIG_ENCRYPTION_KEY does not decrypt the installation {id}")
        return Record(credentials, data)

    async def save_credentials(self, credentials: Credentials) -> None:
        """Store a new installation, replacing any earlier one, readable or not."""
        id, data = credentials.id, self._encrypt(credentials)
        while not await self.registry.replace_record(id, await self.registry.load_record(id), data):
            pass

    async def replace_credentials(self, expected: Credentials, new: Credentials | None) -> None:
        """Replace or delete `expected`, unless it has been rotated, reinstalled or deleted."""
        data = self._encrypt(new) if new else None
        while (record := await self.load_record(expected.id)) and record.credentials == expected:
            if await self.registry.replace_record(expected.id, record.ciphertext, data):
                return

    def _encrypt(self, credentials: Credentials) -> bytes:
        return self._cipher.encrypt(msgspec.json.encode(credentials))

    def _decrypt(self, id: str, data: bytes) -> Credentials | None:
        try:
            credentials = msgspec.json.decode(self._cipher.decrypt(data), type=Credentials)
        except InvalidToken:
            return None
        return credentials if credentials.id == id else None
