"""Sends each post once: to a DM, a thread or a forum or, failing a thread, as a reply."""

import contextlib
import hashlib
import time

from cachetools import LRUCache

from hellig.chat import Address, Post, Refused, RetryLater, Sent
from hellig_discord.directory import Channel, Directory
from hellig_discord.errors import (
    CANNOT_REPLY,
    MISSING_PERMISSIONS,
    NO_CODE,
    NOT_A_TEXT_CHANNEL,
    THREAD_ARCHIVED,
    THREAD_EXISTS,
    THREAD_UNAVAILABLE_CODES,
    UNKNOWN_MESSAGE,
    Rejected,
)
from hellig_discord.forums import create_forum_post
from hellig_discord.incoming import IN_THREAD
from hellig_discord.payloads import (
    MAX_LENGTH,
    build_payload,
    build_thread_fields,
    get_content_fields,
    has_same_content,
    truncate_text,
)
from hellig_discord.rest import Json, Rest
from hellig_discord.snowflakes import get_snowflake_before

NONCE_SECONDS = 60  # Discord promises only "a few minutes".
MAX_SEARCH_PAGES = 10


class PostSender:
    def __init__(self, rest: Rest, directory: Directory) -> None:
        self._rest = rest
        self._directory = directory
        # Conversations that could get no thread, by the id of their first message.
        self._reply_chains: LRUCache[str, bool] = LRUCache(1000)

    async def send(self, to: Address, post: Post) -> Sent:
        explain = post.asks and not to.direct and not self._directory.has_content_intent
        body = build_payload(post, notify=True, explain=explain)
        if post.draft:
            channel, id = await self._finish_draft(to, post, body)
        else:
            channel, id = await self._route_post(to, post, body, post.key)
        if channel == id:  # The first message of a forum post.
            return Sent(id, int(id), "" if post.aside else id)
        loose = channel == to.chat and not to.direct and to.thread != to.chat
        starts_thread = loose and not to.thread and not post.aside
        if starts_thread and post.asks:
            # The question is up and takes replies, so a thread is only a convenience.
            with contextlib.suppress(RetryLater, OSError):
                await self._create_thread(Address(to.chat, id), post)
        return Sent(id, int(id), id if starts_thread else "", loose)

    async def draft(self, to: Address, post: Post) -> str:
        body = build_payload(post)
        body["content"] = truncate_text(body["content"], MAX_LENGTH) or "…"
        if not post.draft:
            # It shares the final post's nonce, so that post finds it even if the handle is lost.
            return "/".join(await self._route_post(to, post, body, post.key))
        channel, id = post.draft.split("/")
        await self._edit_message(channel, id, post, body)
        return post.draft

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        # Outside a DM, a post that is neither loose nor in a thread has begun a forum post.
        channel = to.chat if sent.loose or to.direct else to.thread or sent.id
        await self._edit_message(channel, sent.id, post, build_payload(post))

    async def show_typing(self, to: Address) -> None:
        if (
            to.thread
            and to.thread not in self._directory.thread_titles
            and to.thread not in self._reply_chains
        ):
            with contextlib.suppress(Rejected):
                await self._rest.request("POST", f"/channels/{to.thread}/typing")
                return
        if not self._is_forum(to.chat):
            await self._rest.request("POST", f"/channels/{to.chat}/typing")

    def _is_forum(self, channel_id: str) -> bool:
        channel = self._directory.channels.get(channel_id)
        return channel is not None and channel.is_forum

    async def _finish_draft(self, to: Address, post: Post, body: Json) -> tuple[str, str]:
        channel, id = post.draft.split("/")
        try:
            # Deleting the first message of a forum post would leave an empty thread behind.
            if "users" not in body["allowed_mentions"] or channel == id:
                await self._edit_message(channel, id, post, body)
                return channel, id
            # An edit notifies nobody.
            await self._rest.request("DELETE", f"/channels/{channel}/messages/{id}")
        except Rejected as error:
            if error.code not in (UNKNOWN_MESSAGE, NO_CODE):
                raise
        unused_nonce = hashlib.blake2s(post.key.encode(), digest_size=12).hexdigest()
        return await self._route_post(to, post, body, unused_nonce)

    async def _route_post(self, to: Address, post: Post, body: Json, nonce: str) -> tuple[str, str]:
        """Return the channel that took the post, and the post's id."""
        body = {**body, "nonce": nonce, "enforce_nonce": True}
        if to.thread == to.chat or to.direct:
            return await self._create_message(to.chat, post, body)
        if to.thread and post.anchor == IN_THREAD:
            return await self._create_message(to.thread, post, body)
        if not self._is_forum(to.chat):
            try:
                return await self._post_in_text_channel(to, post, body)
            except Rejected as error:
                if error.code != NOT_A_TEXT_CHANNEL:
                    raise
                if not (await self._directory.get_channel(to.chat)).is_forum:
                    raise
        if to.thread:
            return await self._create_message(to.thread, post, body)
        id = await create_forum_post(self._rest, self._directory, to.chat, post, body)
        return id, id

    async def _post_in_text_channel(self, to: Address, post: Post, body: Json) -> tuple[str, str]:
        if to.thread and to.thread not in self._reply_chains and not (post.aside and post.anchor):
            try:
                if not post.aside and to.thread not in self._directory.channels:
                    await self._create_thread(to, post)
                    await self._directory.get_channel(to.thread)  # Someone else may have opened it.
                return await self._create_message(to.thread, post, body)
            except Rejected as error:
                if error.code not in THREAD_UNAVAILABLE_CODES:
                    raise
            if not post.aside:
                self._reply_chains[to.thread] = True

        if replied := (post.anchor if post.anchor.isdecimal() else to.thread):
            reference = {"message_id": replied, "fail_if_not_exists": False}
            try:
                return await self._create_message(
                    to.chat, post, {**body, "message_reference": reference}
                )
            except Rejected as error:
                if error.code != CANNOT_REPLY:
                    raise
        return await self._create_message(to.chat, post, body)

    async def _create_thread(self, to: Address, post: Post) -> None:
        """Try to create `to.thread`, and add it to the directory if it exists afterwards."""
        fields = build_thread_fields(post, self._directory.thread_titles.get(to.thread, ""))
        path = f"/channels/{to.chat}/messages/{to.thread}/threads"
        try:
            await self._rest.request("POST", path, fields)
        except Rejected as error:
            if error.code != THREAD_EXISTS:
                return
        self._directory.thread_titles.pop(to.thread, None)
        self._directory.channels[to.thread] = Channel(to, fields["name"])

    async def _create_message(self, channel: str, post: Post, body: Json) -> tuple[str, str]:
        if post.tried_at and time.time() - post.tried_at > NONCE_SECONDS:
            with contextlib.suppress(Rejected):  # If we may not look, posting is the safer error.
                if id := await self._find_message(channel, post.tried_at, body):
                    return channel, id
            _require_lease(post)
        try:
            message = await self._rest.request(
                "POST", f"/channels/{channel}/messages", body, post.file
            )
        except Rejected as error:
            if post.file and error.code == MISSING_PERMISSIONS:
                raise Refused("the bot lacks Discord's Attach Files permission here") from None
            raise
        id = str(message["id"])
        if message.get("content") and message["content"].strip() != body["content"].strip():
            # The nonce led to a preview whose handle was never stored, or to a post that
            # another replica has edited since, which must not be reverted.
            _require_lease(post)
            await self._edit_message(channel, id, post, body)
        return channel, id

    async def _find_message(self, channel: str, since: float, body: Json) -> str:
        """Look for an earlier attempt. Discord's history leaves nonces out, so go by content."""
        page_count = 0
        async for page in self._rest.read_pages(channel, get_snowflake_before(since)):
            for message in page:
                is_own = str(message["author"]["id"]) == self._directory.bot_id
                if (
                    is_own
                    and message.get("nonce") in (None, body["nonce"])
                    and has_same_content(message, body)
                ):
                    return str(message["id"])
            if (page_count := page_count + 1) == MAX_SEARCH_PAGES:
                break
        return ""

    async def _edit_message(self, channel: str, id: str, post: Post, body: Json) -> None:
        changes = get_content_fields(body)
        path = f"/channels/{channel}/messages/{id}"
        try:
            await self._rest.request("PATCH", path, changes, post.file)
        except Rejected as error:
            if error.code != THREAD_ARCHIVED:
                raise
            await self._rest.request("PATCH", f"/channels/{channel}", {"archived": False})
            await self._rest.request("PATCH", path, changes, post.file)


def _require_lease(post: Post) -> None:
    if not post.still_ours():
        raise RetryLater("this replica may no longer own the thread")
