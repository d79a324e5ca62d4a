"""Posts, edits and uploads. A post's key is its transaction id."""

import hashlib
import logging
from contextlib import aclosing

lazy from nio.crypto import attachments

from hellig.chat import Address, File, Post, RetryLater, Sent
from hellig_matrix.client import Client, Json, build_path
from hellig_matrix.encryption import Encryption
from hellig_matrix.render import CHOICE_KEYS, render_content
from hellig_matrix.rooms import Directory, Room

log = logging.getLogger("hellig.matrix")

KEY_FIELD = "hellig.key"  # In cleartext. It also tells other Hellig bots to ignore the event.
TOKENS_FIELD = "hellig.tokens"
CLOCK_SKEW_SECONDS = 300
TYPING_SECONDS = 6
MAX_FALLBACK_LENGTH = 200

_BINARY = "application/octet-stream"


class Sender:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._directory = Directory(client)
        self._encryption: Encryption | None = None  # Its keys are in the store: `listen` sets it.
        self._encrypted_room_ids: set[str] = set()
        self._typing_room_ids: set[str] = set()

    async def send(self, to: Address, post: Post) -> Sent:
        event_id = await self._find_earlier_attempt(to.chat, post)
        if event_id is None:
            room = await self._fetch_if_encrypted(to.chat)
            content = render_content(post.body, post.buttons)
            if post.file:
                content = await self._upload_file(post.file, content["body"], bool(room))
            if post.buttons:
                content[TOKENS_FIELD] = [button.token for button in post.buttons]
            relation = None
            if root_id := post.anchor if to.direct else to.thread:
                reply = {
                    "is_falling_back": True,
                    "m.in_reply_to": {"event_id": post.anchor or root_id},
                }
                relation = {"rel_type": "m.thread", "event_id": root_id, **reply}
            event_id = await self._send_message(to.chat, room, post.key, content, relation)
        await self._decorate_post(to.chat, event_id, post)
        event = await self._client.get_optional("rooms", to.chat, "event", event_id)
        order = event["origin_server_ts"] if event else 0
        return Sent(event_id, order, "" if to.direct or to.thread or post.aside else event_id)

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        new_content = render_content(post.body, post.buttons)
        fallback = f"* {new_content['body'][:MAX_FALLBACK_LENGTH]}"
        content = {"msgtype": "m.text", "body": fallback, "m.mentions": {}}
        key = compute_key(post.key, sent.id, new_content["body"])
        room = await self._fetch_if_encrypted(to.chat)
        relation = {"rel_type": "m.replace", "event_id": sent.id}
        content |= {"m.new_content": new_content}
        await self._send_message(to.chat, room, key, content, relation)

    async def show_typing(self, to: Address) -> None:
        self._typing_room_ids.add(to.chat)
        await self._set_typing(to.chat, {"typing": True, "timeout": TYPING_SECONDS * 1000})

    def _get_encryption(self) -> Encryption:
        if not self._encryption:
            raise RetryLater("the encryption keys are not loaded yet")
        return self._encryption

    async def _set_typing(self, room_id: str, body: Json) -> None:
        path = build_path("rooms", room_id, "typing", self._client.user_id)
        await self._client.request("PUT", path, body)

    async def _find_earlier_attempt(self, room_id: str, post: Post) -> str | None:
        """Search history, since a transaction id holds only for one device and about a day."""
        if post.tried_at is None:
            return None
        own_events = {"senders": [self._client.user_id]}
        async with aclosing(self._client.iterate_history(room_id, own_events)) as events:
            async for event in events:
                if event["content"].get(KEY_FIELD) == post.key:
                    return str(event["event_id"])
                if event["origin_server_ts"] / 1000 < post.tried_at - CLOCK_SKEW_SECONDS:
                    break
        return None

    async def _fetch_if_encrypted(self, room_id: str) -> Room | None:
        """Ask on every post: only one replica syncs, and stale state would leak the text."""
        if room_id not in self._encrypted_room_ids:
            path = ("rooms", room_id, "state", "m.room.encryption", "")
            if await self._client.get_optional(*path) is None:
                return None
            self._encrypted_room_ids.add(room_id)
        return await self._directory.fetch_room(room_id)

    async def _send_message(
        self, room_id: str, room: Room | None, key: str, content: Json, relation: Json | None
    ) -> str:
        event_type = "m.room.message"
        if room:
            event_type = "m.room.encrypted"
            content = await self._get_encryption().encrypt_content(room_id, room, content)
        content |= {KEY_FIELD: key} | ({"m.relates_to": relation} if relation else {})
        path = build_path("rooms", room_id, "send", event_type, key)
        return str((await self._client.request("PUT", path, content))["event_id"])

    async def _upload_file(self, file: File, caption: str, is_encrypted: bool) -> Json:
        data = file.read()
        content: Json = {
            "msgtype": "m.image" if file.type.startswith("image/") else "m.file",
            "body": caption or file.name,
            "filename": file.name,
            "info": {"mimetype": file.type, "size": len(data)},
            "m.mentions": {},
        }
        path = "/media/v3/upload"
        if is_encrypted:
            data, keys = attachments.encrypt_attachment(data)
            upload = await self._client.request("POST", path, data, content_type=_BINARY)
            return content | {"file": keys | {"url": upload["content_uri"]}}
        upload = await self._client.request("POST", path, data, content_type=file.type or _BINARY)
        return content | {"url": upload["content_uri"]}

    async def _decorate_post(self, room_id: str, event_id: str, post: Post) -> None:
        """Offer each choice as a reaction. The post is usable without, so failures are ignored."""
        try:
            if room_id in self._typing_room_ids:
                self._typing_room_ids.remove(room_id)
                await self._set_typing(room_id, {"typing": False})
            for index, key in enumerate(CHOICE_KEYS[: len(post.buttons)]):
                relation = {"rel_type": "m.annotation", "event_id": event_id, "key": key}
                path = build_path("rooms", room_id, "send", "m.reaction", f"{post.key}.{index}")
                await self._client.request("PUT", path, {"m.relates_to": relation})
        except Exception as error:
            log.debug("Post %s lacks some reactions: %r", event_id, error)


def compute_key(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:25]
