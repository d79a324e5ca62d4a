"""Encryption keys as adapter state, so that they follow the store to any replica or container.

Each record is encrypted under a key derived from the access token, which the store never holds.
"""

import asyncio
import hashlib
import hmac
import json
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any

lazy from nio import crypto

from hellig.chat import ConfigError, Inbox
from hellig_matrix.client import TOKEN_FIX, Client, Json

MAX_SESSIONS_PER_DEVICE = 8


class KeyStore:
    def __init__(self, client: Client, inbox: Inbox) -> None:
        self._client, self._inbox = client, inbox
        self._lock = asyncio.Lock()  # `Inbox.exclusively` excludes only other replicas.

    async def run_locked(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work`, which may change the account and the Olm sessions."""
        async with self._lock:
            await self._inbox.exclusively("keys", work)

    async def load_account(self) -> tuple[Any, Json | None]:
        """Return the account, if any, and the upload that the homeserver has yet to confirm."""
        if not (record := await self._load("account")):
            return None, None
        try:
            pickle, passphrase = record["pickle"].encode(), self._derive_passphrase("account")
            return crypto.OlmAccount.from_pickle(pickle, passphrase, shared=True), record["upload"]
        except ValueError:
            raise ConfigError(
                f"The stored keys of device {self._client.device_id} were encrypted with another "
                f"token. {TOKEN_FIX}"
            ) from None

    async def save_account(self, account: Any, upload: Json | None) -> None:
        pickle = account.pickle(self._derive_passphrase("account")).decode()
        await self._save("account", {"pickle": pickle, "upload": upload})

    async def load_sessions(self, curve_key: str) -> tuple[list[Any], bool]:
        """Return the Olm sessions with a device, and whether a new one is needed to send to it."""
        record = await self._load(name := f"olm {curve_key}") or {"sessions": [], "is_broken": True}
        passphrase = self._derive_passphrase(name)
        sessions = [
            crypto.Session.from_pickle(pickle.encode(), datetime.fromtimestamp(used_at), passphrase)
            for pickle, used_at in record["sessions"]
        ]
        return sessions, record["is_broken"]

    async def save_sessions(self, curve_key: str, sessions: Iterable[Any], is_broken: bool) -> None:
        passphrase = self._derive_passphrase(name := f"olm {curve_key}")
        recent = sorted(sessions, key=lambda s: s.use_time)[-MAX_SESSIONS_PER_DEVICE:]
        rows = [(s.pickle(passphrase).decode(), s.use_time.timestamp()) for s in recent]
        await self._save(name, {"sessions": rows, "is_broken": is_broken})

    async def load_room_key(self, room_id: str, sender: str, session_id: str) -> Any:
        """Return a Megolm session only for the user who shared it, and for its own room."""
        if not (record := await self._load(name := f"megolm {room_id} {sender} {session_id}")):
            return None
        pickle, passphrase = record["pickle"].encode(), self._derive_passphrase(name)
        return crypto.InboundGroupSession.from_pickle(pickle, "", "", room_id, passphrase)

    async def save_room_key(self, sender: str, session: Any) -> None:
        name = f"megolm {session.room_id} {sender} {session.id}"
        if not await self._load(name):  # A later copy could start at a later message index.
            await self._save(
                name, {"pickle": session.pickle(self._derive_passphrase(name)).decode()}
            )

    def _derive_passphrase(self, name: str) -> str:
        message = json.dumps(["passphrase", name]).encode()
        return hmac.digest(self._client.token.encode(), message, "sha256").hex()

    def _qualify_name(self, name: str) -> str:
        """Hash `name`, since other people choose parts of it, of any length and alphabet."""
        device = f"{self._client.user_id} {self._client.device_id}"
        return f"keys {device} {hashlib.sha256(json.dumps(name).encode()).hexdigest()[:32]}"

    async def _load(self, name: str) -> Json | None:
        data = await self._inbox.load_state(self._qualify_name(name))
        return json.loads(data) if data else None

    async def _save(self, name: str, record: Json) -> None:
        await self._inbox.save_state(self._qualify_name(name), json.dumps(record).encode())


class OperationStore:
    """The store of a `nio.crypto.Olm` that lives for one operation.

    nio's own stores are local files, and it saves synchronously. So this one starts empty and
    writes nothing: the caller loads the records that it needs, and saves them afterwards.
    """

    def __init__(self, account: Any) -> None:
        self.load_account = lambda: account
        self.load_sessions, self.load_device_keys = crypto.SessionStore, crypto.DeviceStore
        self.load_inbound_group_sessions = crypto.GroupSessionStore
        self.load_outgoing_key_requests = dict
        self.save_account = self.save_session = lambda *_: None
        self.save_device_keys = self.save_inbound_group_session = lambda _: None
        self.is_device_verified = self.is_device_blacklisted = lambda _: False
        self.is_device_ignored = lambda _: True  # Unverified devices get room keys.
