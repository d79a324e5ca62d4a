"""End-to-end encryption. Every key is stored before the homeserver learns of it or drops it."""

import asyncio
import json
import logging
import math
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
lazy import nio

from hellig.chat import ConfigError
from hellig_matrix.client import TOKEN_FIX, Client, Json, build_path
from hellig_matrix.key_store import KeyStore, OperationStore
from hellig_matrix.rooms import Room

log = logging.getLogger("hellig.matrix")

ONE_TIME_KEY_COUNT = 100  # Each device that first writes during downtime uses one.
RESHARE_SECONDS = 60  # After a room key failed to reach some device.


@dataclass(slots=True)
class _Outbound:
    """This process's Megolm session for one room. A restart or another replica makes its own."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    olm: Any = None
    devices: frozenset[str] = frozenset()
    expires_at: float = math.inf


async def fetch_own_device(client: Client) -> Json | None:
    """Return the keys that the homeserver publishes for the token's device."""
    query = {"device_keys": {client.user_id: [client.device_id]}}
    result = await client.request("POST", build_path("keys", "query"), query)
    device: Json | None = result["device_keys"].get(client.user_id, {}).get(client.device_id)
    return device if device and device.get("keys") else None


def _apply_keys(olm: Any, response_class: Any, keys_by_user: Json) -> None:
    """Have nio verify each user's keys apart, so that malformed ones affect only their owner."""
    for user_id, keys in keys_by_user.items():
        try:
            olm.handle_response(response_class({user_id: keys}, {}))
        except Exception as error:
            log.warning("Ignored malformed encryption keys of %s: %r", user_id, error)


class Encryption:
    def __init__(self, client: Client, store: KeyStore) -> None:
        self._client, self._store = client, store
        self._outbound = LRUCache[str, _Outbound](1000)

    async def publish_keys(self) -> None:
        """Create the device's identity if it has none, and replenish its one-time keys."""
        await self._store.run_locked(self._publish_keys)

    async def _publish_keys(self) -> None:
        account, upload = await self._store.load_account()
        if account is None and await fetch_own_device(self._client):
            raise ConfigError(
                f"Device {self._client.device_id} already has encryption keys that this store does "
                f"not hold: its token has been used by another client or store. {TOKEN_FIX}"
            )
        path = build_path("keys", "upload")
        if upload is None:
            counts = (await self._client.request("POST", path, {}))["one_time_key_counts"]
            missing_count = ONE_TIME_KEY_COUNT - counts.get("signed_curve25519", 0)
            if account and missing_count < ONE_TIME_KEY_COUNT // 4:
                return
            olm = self._create_machine(account := account or nio.crypto.OlmAccount())
            olm.uploaded_key_count = 0  # nio then generates `max_one_time_keys` more.
            account.generate_one_time_keys(max(missing_count - account.max_one_time_keys, 0))
            upload = olm.share_keys()
            account.mark_keys_as_published()
            await self._store.save_account(account, upload)
        await self._client.request("POST", path, upload)
        await self._store.save_account(account, None)

    async def receive_keys(self, to_device_events: list[Json]) -> None:
        async def store_keys() -> None:
            for event in events:
                await self._receive_key(event)

        parsed = (nio.ToDeviceEvent.parse_event(event) for event in to_device_events)
        if events := [event for event in parsed if isinstance(event, nio.OlmEvent)]:
            await self._store.run_locked(store_keys)

    async def _receive_key(self, event: Any) -> None:
        account, upload = await self._store.load_account()
        olm = self._create_machine(account)
        sessions, _ = await self._store.load_sessions(event.sender_key)
        olm.session_store[event.sender_key].extend(sessions)
        try:
            is_broken = olm.decrypt_event(event) is None
        except Exception as error:  # Anyone can send one, and it must not block the sync.
            log.warning("Could not decrypt a room key from %s: %r", event.sender, error)
            is_broken = True
        # In this order, a crash leaves the redelivered event either decryptable or redundant.
        for room_key in olm.inbound_group_store:
            await self._store.save_room_key(event.sender, room_key)
        if current := olm.session_store[event.sender_key]:
            await self._store.save_sessions(event.sender_key, current, is_broken)
        if len(current) > len(sessions):  # A one-time key was used.
            await self._store.save_account(account, upload)

    async def decrypt_event(self, room_id: str, event: Json) -> Json:
        """Return `event` with its plaintext type and content, or unchanged if that fails."""
        content = event["content"]
        if event["type"] != "m.room.encrypted":
            return event
        session_id = str(content.get("session_id"))
        if not (session := await self._store.load_room_key(room_id, event["sender"], session_id)):
            return event
        try:
            payload = json.loads(session.decrypt(content["ciphertext"])[0])
            plaintext = payload["content"] | {"m.relates_to": content.get("m.relates_to")}
            return event | {"type": str(payload["type"]), "content": plaintext}
        except ValueError, LookupError, TypeError, RecursionError:
            return event

    async def encrypt_content(self, room_id: str, room: Room, content: Json) -> Json:
        """Encrypt a message for the devices that the readers of `room` have now."""
        query: Json = {"device_keys": {user_id: [] for user_id in room.get_readers()}}
        result = await self._client.request("POST", build_path("keys", "query"), query)
        device_keys = result["device_keys"]
        devices = frozenset(
            json.dumps([user_id, device.get("keys")], sort_keys=True)
            for user_id, by_id in device_keys.items()
            for device in by_id.values()
        )
        outbound = self._outbound.setdefault(room_id, _Outbound())
        async with outbound.lock:
            if (
                devices != outbound.devices
                or time.monotonic() > outbound.expires_at
                or outbound.olm.should_share_group_session(room_id)
            ):
                outbound.olm, is_complete = await self._share_room_key(room_id, device_keys)
                outbound.devices = devices
                outbound.expires_at = (
                    math.inf if is_complete else time.monotonic() + RESHARE_SECONDS
                )
            payload = {"type": "m.room.message", "content": content}
            encrypted: Json = outbound.olm.group_encrypt(room_id, payload)
        return encrypted

    async def _share_room_key(self, room_id: str, device_keys: Json) -> tuple[Any, bool]:
        """Return a machine with a new Megolm session, and whether every device was sent its key."""
        client, store = self._client, self._store
        olm = self._create_machine((await store.load_account())[0])
        _apply_keys(olm, nio.KeysQueryResponse, device_keys)
        devices = list(olm.device_store)
        claims: Json = {}
        for device in devices:
            if (await store.load_sessions(device.curve25519))[1]:
                claims.setdefault(device.user_id, {})[device.id] = "signed_curve25519"
        if claims:
            body = {"one_time_keys": claims}
            result = await client.request("POST", build_path("keys", "claim"), body)
            _apply_keys(olm, nio.KeysClaimResponse, result["one_time_keys"])
        batches: list[tuple[set[Any], Json]] = []

        async def encrypt_room_key() -> None:
            for device in devices:  # nio uses the first session: the new one, or else the latest.
                sessions, _ = await store.load_sessions(device.curve25519)
                olm.session_store[device.curve25519].extend(reversed(sessions))
            batches.extend(olm.share_group_session_parallel(room_id, list(device_keys)))
            for curve_key, sessions in olm.session_store.items():
                if sessions:
                    await store.save_sessions(curve_key, sessions, is_broken=False)

        await store.run_locked(encrypt_room_key)
        for room_key in olm.inbound_group_store:  # To read a post back when someone reacts to it.
            await store.save_room_key(client.user_id, room_key)
        for _, body in batches:
            path = build_path("sendToDevice", "m.room.encrypted", uuid.uuid4().hex)
            await client.request("PUT", path, body)
        olm.outbound_group_sessions[room_id].mark_as_shared()
        return olm, sum(len(recipients) for recipients, _ in batches) == len(devices)

    def _create_machine(self, account: Any) -> Any:
        return nio.crypto.Olm(self._client.user_id, self._client.device_id, OperationStore(account))
