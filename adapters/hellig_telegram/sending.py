"""Requests that the engine makes: posts, edits, drafts, downloads and look-ups."""

import re
import zlib
from contextlib import suppress

from telegram import InputFile

from hellig.chat import Address, Attachment, File, Post, Refused, Sent
from hellig.chat.markdown import units
from hellig_telegram.api import FILE_TIMEOUT, BotApi, Json
from hellig_telegram.errors import MethodNotFoundError, UnknownOutcomeError, UnlistedError
from hellig_telegram.ids import MessageRef, get_display_name, get_order
from hellig_telegram.posts import build_content, build_reply, build_target

MAX_CAPTION_UNITS = 1024
NATIVE_DRAFT = "draft"


class Sender:
    """The outgoing half of an adapter. It needs only a `BotApi`."""

    def __init__(self, api: BotApi) -> None:
        self._api = api

    async def send(self, to: Address, post: Post) -> Sent:
        content, reply = build_content(post), build_reply(to, post)
        if preview := MessageRef.parse(to.chat, post.draft):
            # An edit can add no file or reply box, and notifies nobody.
            if not (post.file or "reply_markup" in reply or _has_mentions(content)):
                with suppress(Refused, UnlistedError):
                    await self._edit_text(to, preview.message, content)
                    return _build_sent(to, post, int(preview.message))
            with suppress(Refused, UnlistedError):
                target = {"chat_id": to.chat, "message_id": int(preview.message)}
                await self._api.call("deleteMessage", target)
        if post.file:
            message = await self._send_file(build_target(to) | reply, content, post.file)
        else:
            message = await self._api.call("sendMessage", build_target(to) | reply | content)
        return _build_sent(to, post, int(message["message_id"]))

    async def _send_file(self, target: Json, content: Json, file: File) -> Json:
        name = re.sub(r"[\x00-\x1f\x7f]", " ", file.name).strip() or "file"
        params = target | {"document": InputFile(file.read(), name)}
        if units(content["text"]) > MAX_CAPTION_UNITS:
            await self._api.call("sendMessage", target | content)
        elif content["text"]:
            params |= {"caption": content["text"], "caption_entities": content.get("entities")}
        message: Json = await self._api.call("sendDocument", params, FILE_TIMEOUT)
        return message

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        if sent.order < get_order(int(to.chat), 0):
            raise Refused("the post predates its group's migration to a supergroup")
        await self._edit_text(to, sent.id, build_content(post))

    async def _edit_text(self, to: Address, message_id: str, content: Json) -> None:
        target = {"chat_id": to.chat, "message_id": int(message_id)}
        try:
            await self._api.call("editMessageText", target | content)
        except Refused as error:
            if "not modified" not in str(error):
                raise

    async def draft(self, to: Address, post: Post) -> str:
        content = build_content(post)
        if not content["text"].strip():
            return post.draft
        # Only the final post may notify anyone.
        entities = [e for e in content.get("entities", ()) if e["type"] != "text_mention"]
        content["entities"] = entities
        if preview := MessageRef.parse(to.chat, post.draft):
            await self._edit_text(to, preview.message, content)
            return post.draft
        if to.direct:
            # Older servers have no drafts.
            with suppress(Refused, MethodNotFoundError, UnlistedError, UnknownOutcomeError):
                draft_id = zlib.crc32(post.key.encode()) >> 1 or 1
                params = {"draft_id": draft_id, "text": content["text"], "entities": entities}
                await self._api.call("sendMessageDraft", build_target(to) | params)
                return NATIVE_DRAFT
        params = build_target(to) | build_reply(to, post) | content
        params.pop("reply_markup", None)  # With a reply box, it could never be edited.
        message = await self._api.call("sendMessage", params)
        return str(MessageRef(to.chat, str(message["message_id"])))

    async def show_typing(self, to: Address) -> None:
        await self._api.call("sendChatAction", build_target(to) | {"action": "typing"})

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if attachment.size > max_bytes:
            raise Refused(f"the file is over {max_bytes:,} bytes")
        file = await self._api.call("getFile", {"file_id": attachment.ref})
        if not (isinstance(file, dict) and file.get("file_path")):
            raise Refused("Telegram no longer has the file")
        return await self._api.fetch_file(file["file_path"], max_bytes)

    async def locate(self, chat: str) -> Address:
        chat_id = chat.removeprefix("telegram:")
        if not re.fullmatch(r"-?[0-9]+", chat_id):
            if not re.fullmatch(r"@\w+", chat_id):
                raise Refused("a Telegram chat id is a number or a public @name")
            chat_id = str((await self._api.call("getChat", {"chat_id": chat_id}))["id"])
        return Address(chat_id, direct=int(chat_id) > 0)

    async def person_name(self, person: str) -> str:
        return await self.chat_name(person.removeprefix("telegram:"))

    async def chat_name(self, chat: str) -> str:
        return get_display_name(await self._api.call("getChat", {"chat_id": chat}))


def _has_mentions(content: Json) -> bool:
    return any(entity["type"] == "text_mention" for entity in content.get("entities", ()))


def _build_sent(to: Address, post: Post, message_id: int) -> Sent:
    thread = "" if to.direct or to.thread or post.aside else str(message_id)
    return Sent(str(message_id), get_order(int(to.chat), message_id), thread, not to.direct)
