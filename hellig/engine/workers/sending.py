"""Sends one chunk of a post, or one preview of a reply that is being written."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from functools import partial

import msgspec
from cachetools import LRUCache

from hellig.chat import Address, Post, Refused, RetryLater, Unreachable, markdown
from hellig.engine import limits
from hellig.engine.clock import Clock
from hellig.engine.observer import Observer, log
from hellig.engine.platform import Platform
from hellig.engine.threads.outbox import Delivery
from hellig.engine.threads.previews import Preview
from hellig.engine.workers.pool import Pool
from hellig.locales import translate
from hellig.state.records import StoredText
from hellig.state.threads import OutboxItem
from hellig.store import StoreError
from hellig.text import Span, join, literal, mention
from hellig.timeouts import SharedTimeout
from hellig.values import File

type Part = tuple[markdown.Document, File | None]

_ATTEMPT_SECONDS = 120
_CACHED_LENGTH = 300
_SPLIT_IN_POOL_LENGTH = 2_000  # Past this, parsing would stall the event loop.


def _split_text(text: str, capacity: markdown.Capacity, plain_from: int | None) -> list[Part]:
    chunks = markdown.split(markdown.parse(text), capacity, limits.CHUNKS_PER_POST)
    attached: list[Part] = []
    if len(chunks) > limits.CHUNKS_PER_POST:
        whole = File("message.md", text.encode(errors="replace"), "text/markdown")
        chunks, attached = (
            chunks[:1],
            [(markdown.parse(translate("The whole message is attached.")), whole)],
        )
    if plain_from is not None:  # The chunks that are already sent keep their indexes.
        unstyled = map(markdown.unstyled, chunks[plain_from:])
        chunks[plain_from:] = [new for old in unstyled for new in markdown.split(old, capacity)]
    return [*((chunk, None) for chunk in chunks), *attached]


def _split_stored(
    platform: Platform, text: str, spans: tuple[Span, ...], plain_from: int | None
) -> list[Part]:
    return _split_text(StoredText(text, spans).to_text(), platform.limits.capacity, plain_from)


async def _fill_names(platform: Platform, stored: StoredText) -> str:
    """Return the text with a name, where one can be had quickly, in each mention of an id."""
    nameless = {who for start, end, who in stored.spans if who and stored.text[start:end] == who}
    if not (nameless and platform.looks_up and platform.limits.mentions_need_names):
        return stored.to_text()
    lookups = (asyncio.wait_for(platform.looks_up.person_name(who), 2) for who in nameless)
    found = zip(nameless, await asyncio.gather(*lookups, return_exceptions=True), strict=True)
    names = {who: name for who, name in found if isinstance(name, str)}
    parts, index = [], 0
    for start, end, who in stored.spans:
        inside = stored.text[start:end]
        parts += [
            stored.text[index:start],
            mention(who, names.get(who, inside)) if who else literal(inside),
        ]
        index = end
    return join([*parts, stored.text[index:]])


def _hide_foreign_mentions(platform: Platform, stored: StoredText) -> StoredText:
    """A person on another platform cannot be notified here, so they show as plain text."""
    prefix = f"{platform.name}:"
    spans = tuple(
        Span(start, end, who if who.startswith(prefix) else "") for start, end, who in stored.spans
    )
    return StoredText(stored.text, spans)


class Sender:
    def __init__(
        self, pool: Pool, clock: Clock, observer: Observer, read_file: Callable[[str], bytes]
    ) -> None:
        self._pool, self._clock, self._observer, self._read_file = pool, clock, observer, read_file
        self._attempt_timeout = SharedTimeout(_ATTEMPT_SECONDS)
        # Most posts are a flow's constant prompts.
        self._split_cached = functools.lru_cache(maxsize=256)(_split_stored)
        self._unsent_parts = LRUCache[tuple[str, int | None], list[Part]](16)

    async def _split(self, platform: Platform, text: str, plain_from: int | None) -> list[Part]:
        if len(text) > _SPLIT_IN_POOL_LENGTH:
            return await self._pool.call(
                partial(_split_text, text, platform.limits.capacity, plain_from)
            )
        return _split_text(text, platform.limits.capacity, plain_from)

    async def deliver(self, delivery: Delivery, has_lease: Callable[[], bool]) -> None:
        """Make one attempt, and leave its result in `delivery`."""
        platform, item = delivery.platform, delivery.post
        try:
            if (parts := self._split_at_once(platform, item)) is None:
                parts = await self._load_parts(platform, item)
            post = self._create_post(delivery, parts, has_lease)
        except StoreError as error:
            delivery.error = RetryLater(f"its file could not be read: {error}")
            return
        except Exception as error:
            delivery.error = Refused(f"it could not be prepared: {error!r}")
            return
        if post is None:
            return
        if delivery.send_at > (started_at := self._clock.now()):
            await self._clock.sleep(delivery.send_at - started_at)
            started_at = self._clock.now()
        if platform.claims and (delay := platform.claims.get_send_delay(delivery.address)) > 0:
            await asyncio.sleep(delay)
            started_at = self._clock.now()
        try:
            if not has_lease():
                raise RetryLater("another replica may have taken this thread over")
            with self._attempt_timeout:
                await _send_post(delivery, post)
        except Exception as error:
            delivery.error = error
        self._observer.send(platform.name, self._clock.now() - started_at)

    def _split_at_once(self, platform: Platform, item: OutboxItem) -> list[Part] | None:
        """Return the chunks of a short text that mentions nobody, or None for any other post."""
        text, spans = item.text.text, item.text.spans
        if item.file or len(text) > _CACHED_LENGTH:
            return None
        for _, _, person in spans:
            if person:
                return None
        return self._split_cached(platform, text, spans, item.plain_from)

    async def _load_parts(self, platform: Platform, item: OutboxItem) -> list[Part]:
        """Return the chunks of a post that may need I/O, a look-up or a thread."""
        if stored := item.file:
            data = await self._pool.call(partial(self._read_file, stored.ref))
            return [(markdown.parse(""), File(stored.name.strip() or "file", data, stored.type))]
        if item.part and (parts := self._unsent_parts.pop((item.key, item.plain_from), None)):
            return parts
        text = await _fill_names(platform, _hide_foreign_mentions(platform, item.text))
        return await self._split(platform, text, item.plain_from)

    def _create_post(
        self, delivery: Delivery, parts: list[Part], has_lease: Callable[[], bool]
    ) -> Post | None:
        item = delivery.post
        if not parts and item.wait_id:  # Its prompt shows as nothing.
            parts = [(markdown.parse("?"), None)]
        if delivery.target and len(parts) > 1:
            if item.run_key:
                raise Refused("the new text does not fit one post")
            parts = parts[-1:]
        if (remaining_count := len(parts) - item.part) <= 0:
            return None
        if not (is_last := remaining_count == 1):
            self._unsent_parts[item.key, item.plain_from], delivery.is_last_part = parts, False
        body, file = parts[item.part]
        return Post(
            key=f"{item.key}-{item.part}",
            body=body,
            buttons=tuple(item.buttons) if is_last and item.buttons else (),
            file=file,
            anchor=item.anchor,
            asks=is_last and item.wait_id != "",
            asked=item.asked,
            aside=item.aside,
            tried_at=delivery.uncertain_since,
            still_ours=has_lease,
            draft=delivery.draft_handle,
        )

    async def show_preview(self, preview: Preview, has_lease: Callable[[], bool]) -> None:
        """A failure only costs this update."""
        platform, draft = preview.platform, preview.draft
        assert platform.streams
        try:
            for body, _ in (await self._split(platform, preview.text, None))[: has_lease()]:
                tried_at = None if preview.is_first or draft.handle else draft.tried_at
                post = Post(
                    key=f"{draft.key}-0",
                    body=body,
                    anchor=preview.anchor,
                    tried_at=tried_at,
                    draft=draft.handle,
                )
                async with asyncio.timeout(30):
                    preview.handle = await platform.streams.draft(preview.address, post)
        except Exception as error:
            log.warning("A preview in %s failed: %r", preview.address.chat, error)
            preview.hold_seconds = (error.after if isinstance(error, RetryLater) else None) or 0


async def _send_ephemeral(platform: Platform, address: Address, person: str, post: Post) -> None:
    """Fall back to the person's DM, as when they are not in the channel."""
    if platform.ephemeral and not post.file:
        with contextlib.suppress(Refused):
            return await platform.ephemeral.send_ephemeral(address, person, post)
    try:
        if not (dm_address := await platform.locate(person)).direct:
            raise Refused(f"{person} has no DM")
        await platform.adapter.send(dm_address, msgspec.structs.replace(post, anchor=""))
    except Unreachable as error:  # The thread itself is still reachable.
        raise Refused(str(error)) from None


async def _send_post(delivery: Delivery, post: Post) -> None:
    platform, item, address = delivery.platform, delivery.post, delivery.address
    if delivery.target and platform.edits:
        return await platform.edits.edit(address, delivery.target, post)
    if item.only_to:
        return await _send_ephemeral(platform, address, item.only_to, post)
    if item.draft and not delivery.draft_handle and platform.streams:
        # A preview may be showing whose handle was lost; `send` would take it for the post.
        lost = msgspec.structs.replace(post, tried_at=item.draft.tried_at)
        delivery.draft_handle = await platform.streams.draft(address, lost)
        post = msgspec.structs.replace(post, draft=delivery.draft_handle)
    delivery.sent = await platform.adapter.send(address, post)
