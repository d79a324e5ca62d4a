"""Accounts on Synapse. In encrypted rooms they use matrix-nio's stock client and key store."""

import asyncio
import logging
import uuid

import nio
from nio.store import SqliteMemoryStore

from hellig_matrix.client import build_path

PASSWORD = "only for tests"

logging.getLogger("nio").setLevel(logging.ERROR)  # It warns of every retry and every new device.


class User:
    """One device of one account."""

    def __init__(self, synapse, login):
        self._synapse = synapse
        self.id, self.device_id, self.token = (
            login["user_id"],
            login["device_id"],
            login["access_token"],
        )
        self.sent_event_ids = []
        self._client, self._lock = None, asyncio.Lock()

    @classmethod
    def register(cls, synapse, localpart, display_name):
        body = {"username": localpart, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        user = cls(synapse, synapse.request("", "POST", build_path("register"), body))
        user.request("PUT", "profile", user.id, "displayname", displayname=display_name)
        return user

    def log_in(self, **options):
        """Return another session of this account."""
        identifier = {"type": "m.id.user", "user": self.id}
        body = {"type": "m.login.password", "identifier": identifier, "password": PASSWORD}
        login = self._synapse.request("", "POST", build_path("login"), body | options)
        return User(self._synapse, login)

    def request(self, method, /, *segments, **body):
        data = None if method == "GET" else body
        return self._synapse.request(self.token, method, build_path(*segments), data)

    def publish_keys(self):
        if self._client:
            return
        config = nio.AsyncClientConfig(store=SqliteMemoryStore, max_timeout_retry_wait_time=0.5)
        self._client = nio.AsyncClient(self._synapse.url, config=config)
        self._client.restore_login(self.id, self.device_id, self.token)
        counts = self.request("POST", "keys", "upload", **self._client.olm.share_keys())
        self._client.olm.handle_response(nio.KeysUploadResponse.from_dict(counts))

    async def send(self, room_id, content, *, is_encrypted=False, event_type="m.room.message"):
        """Return the id of the new event."""
        self.sent_event_ids.append(await self._send(room_id, content, is_encrypted, event_type))
        return self.sent_event_ids[-1]

    async def _send(self, room_id, content, is_encrypted, event_type):
        transaction_id = uuid.uuid4().hex
        if not is_encrypted:
            path = build_path("rooms", room_id, "send", event_type, transaction_id)
            sent = await asyncio.to_thread(self._synapse.request, self.token, "PUT", path, content)
            return sent["event_id"]
        self.publish_keys()
        async with self._lock:
            await self._sync()
            if self._client.should_query_keys:
                await self._client.keys_query()
            sent = await self._client.room_send(room_id, event_type, content, transaction_id, True)
        return sent.event_id

    async def encrypt_without_sharing(self, room_id, content):
        """Return an encrypted event's content, and a function that shares its key."""
        await self.send(room_id, {}, is_encrypted=True, event_type="hellig.test")
        olm = self._client.olm
        batches = list(
            olm.share_group_session_parallel(room_id, list(self._client.rooms[room_id].users), True)
        )
        olm.outbound_group_sessions[room_id].mark_as_shared()

        def share_key():
            for _, body in batches:
                self.request("PUT", "sendToDevice", "m.room.encrypted", uuid.uuid4().hex, **body)

        return self._client.encrypt(room_id, "m.room.message", content)[1], share_key

    def discard_session(self, room_id):
        self._client.invalidate_outbound_session(room_id)

    async def decrypt(self, room_id, event):
        """Return the plaintext content of `event`. Raise `nio.EncryptionError` without its key."""
        encrypted = nio.Event.parse_event(event | {"room_id": room_id})
        async with self._lock:
            if encrypted.session_id not in {s.id for s in self._client.olm.inbound_group_store}:
                await self._sync()
            return self._client.decrypt_event(encrypted).source["content"]

    async def _sync(self):
        no_timeline = {"room": {"timeline": {"types": ["m.room.member"]}}}
        response = await self._client.sync(sync_filter=no_timeline)
        assert isinstance(response, nio.SyncResponse), response

    async def close(self):
        if self._client:
            await self._client.close()
