"""Translates room events into messages and clicks, and fetches their files."""

import re
from contextlib import suppress

from cachetools import LRUCache
lazy from nio.crypto import attachments

from hellig.chat import Address, Attachment, Click, Message, Refused, Unreachable, define_message
from hellig_matrix.client import Client, Json
from hellig_matrix.encryption import Encryption
from hellig_matrix.parsing import FILE_TYPES, parse_content, remove_mention, validate_event_id
from hellig_matrix.render import CHOICE_KEYS
from hellig_matrix.rooms import Room
from hellig_matrix.sending import KEY_FIELD, TOKENS_FIELD

MESSAGE_TYPES = ["m.room.message", "m.room.encrypted", "m.reaction"]
UNDECRYPTABLE_NOTICE = define_message(
    "I could not decrypt that message, because your app has not sent me its key. If "
    "it was for me, send it again. If that fails too, type /discardsession first, "
    "and check that your app sends to unverified devices."
)

_MEDIA_URI = re.compile(r"mxc://(\w[\w.:-]*/[\w-]+)", re.ASCII)
_CHOICE_INDEXES = {key.replace("\ufe0f", ""): index for index, key in enumerate(CHOICE_KEYS)}


def get_server_id(user_id: str) -> str:
    return f"matrix:{user_id.partition(':')[2]}"


class Translator:
    def __init__(self, client: Client, encryption: Encryption) -> None:
        self._client, self._encryption = client, encryption
        self._reported_sessions = LRUCache[tuple[str, str], str](10_000)

    def is_from_person(self, event: Json) -> bool:
        is_from_bot = event["sender"] == self._client.user_id or KEY_FIELD in event["content"]
        return event["type"] in MESSAGE_TYPES and "state_key" not in event and not is_from_bot

    async def read_thread(self, to: Address, room: Room, after: int) -> list[Message]:
        messages = []
        async for event in self._client.iterate_thread(to.chat, to.thread):
            if event["origin_server_ts"] > after and self.is_from_person(event):
                event = await self._encryption.decrypt_event(to.chat, event)
                if event["type"] == "m.room.message":  # A missing key is left to the sync.
                    messages.append(await self.build_message(to.chat, room, event))
        return [message for message in messages if message]

    async def fetch_event(self, room_id: str, event_id: str) -> Json | None:
        with suppress(Refused, Unreachable):
            if validate_event_id(event_id) and (
                event := await self._client.get_optional("rooms", room_id, "event", event_id)
            ):
                return await self._encryption.decrypt_event(room_id, event)
        return None

    async def build_message(self, room_id: str, room: Room, event: Json) -> Message | None:
        content, event_id, sender = parse_content(event), event["event_id"], event["sender"]
        relation, bot_id = content.relation, self._client.user_id
        is_undecryptable = event["type"] == "m.room.encrypted" and "ciphertext" in event["content"]
        # Bots write m.notice. Verification requests are messages too, but not for reading.
        is_written = content.msgtype in ("m.text", "m.emote", "m.location", *FILE_TYPES)
        if not (is_undecryptable or is_written) or relation.rel_type not in (None, "m.thread"):
            return None
        text, is_addressed = remove_mention(content, bot_id, room.get_display_name(bot_id))
        if is_undecryptable:  # It may have been a mention, so each missing key gets one notice.
            session = sender, str(event["content"].get("session_id"))
            is_addressed = self._reported_sessions.setdefault(session, event_id) == event_id
        thread_id, quote = relation.thread_id, ""
        parent_id = relation.reply_to or (thread_id if is_addressed else "")
        if parent := await self.fetch_event(room_id, parent_id):
            parent_content, is_own = parse_content(parent), parent["sender"] == bot_id
            quote = parent_content.text
            is_addressed |= is_own
            # A client without threads answers a thread's post with a plain reply.
            thread_id = thread_id or parent_content.relation.thread_id
            if is_own and not (thread_id or room.is_direct):
                thread_id = parent_id
        files: tuple[Attachment, ...] = ()
        if content.msgtype in FILE_TYPES:
            media_type, size = (
                (content.info.mimetype, content.info.size) if content.info else ("", 0)
            )
            # The reference is the event, since an encrypted file's own reference holds its key.
            name, reference = content.filename or content.body, f"{room_id} {event_id}"
            files = (
                Attachment(name, media_type or "application/octet-stream", size or 0, reference),
            )
        is_direct = room.is_direct
        return Message(
            id=event_id,
            order=event["origin_server_ts"],
            address=Address(room_id, "" if is_direct else thread_id or event_id, direct=is_direct),
            sender=f"matrix:{sender}",
            text=text,
            addressed=is_addressed or is_direct,
            reply_to=relation.reply_to,
            anchor=thread_id if is_direct else event_id,
            sender_name=room.get_display_name(sender),
            chat_name=room.name,
            server=get_server_id(sender),
            attachments=files,
            sent_at=event["origin_server_ts"] / 1000,
            quote=quote,
            notice=UNDECRYPTABLE_NOTICE if is_undecryptable else "",
        )

    async def build_click(
        self, room_id: str, room: Room, event: Json
    ) -> tuple[Click, Address] | None:
        """Return the click that a reaction stands for, and the address of its question."""
        relation, sender = parse_content(event).relation, event["sender"]
        index = _CHOICE_INDEXES.get(relation.key.replace("\ufe0f", ""))
        if index is None or relation.rel_type != "m.annotation":
            return None
        post = await self.fetch_event(room_id, relation.event_id)
        if not post or post["sender"] != self._client.user_id:
            return None
        if index >= len(tokens := post["content"].get(TOKENS_FIELD, ())):
            return None
        click = Click(
            chat=room_id,
            sender=f"matrix:{sender}",
            token=tokens[index],
            sender_name=room.get_display_name(sender),
            server=get_server_id(sender),
            sent_at=event["origin_server_ts"] / 1000,
        )
        thread_id = parse_content(post).relation.thread_id
        return click, Address(room_id, thread_id or ("" if room.is_direct else relation.event_id))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        event = await self.fetch_event(*attachment.ref.split(" "))
        content = event["content"] if event else {}
        source = content["file"] if isinstance(content.get("file"), dict) else content
        if not (uri := _MEDIA_URI.fullmatch(str(source.get("url")))):
            raise Refused("the file has been deleted, or has no valid mxc:// URI")
        data = bytearray()
        async with self._client.open_response(
            "GET", f"/client/v1/media/download/{uri[1]}"
        ) as response:
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max_bytes:
                    raise Refused(f"the file exceeds {max_bytes:,} bytes")
        if source is content:
            return bytes(data)
        try:
            key, digest = source["key"]["k"], source["hashes"]["sha256"]
            return bytes(attachments.decrypt_attachment(bytes(data), key, digest, source["iv"]))
        except Exception as error:
            raise Refused(f"the file cannot be decrypted ({type(error).__name__})") from None
