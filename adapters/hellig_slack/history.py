"""Reads history: messages from during downtime, and posts of unknown outcome."""

import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched

from hellig.chat import Address, Message, Refused
from hellig_slack.api import PAGE_SIZE, ApiClient, Json, retry_read
from hellig_slack.errors import PERMANENT_ERRORS
from hellig_slack.parse import mentions_bot, order_to_ts, ts_to_order
from hellig_slack.workspace import Workspace

log = logging.getLogger("hellig.slack")

CLOCK_MARGIN_SECONDS = 300


async def read_conversation(
    workspace: Workspace, to: Address, after: int
) -> AsyncIterator[Sequence[Message]]:
    if to.thread:
        async for page in workspace.api.list_messages(
            to.chat, to.thread, oldest=order_to_ts(after)
        ):
            events = [event for event in page if _get_order(event) > after]
            if messages := await _resolve_events(workspace, to, events):
                yield messages
    elif to.direct:
        for batch in batched(
            await _list_chat(workspace.api, to.chat, after), PAGE_SIZE, strict=False
        ):
            if messages := await _resolve_events(workspace, to, batch):
                yield messages


async def read_mentions(
    workspace: Workspace, chat: str, after: int
) -> AsyncIterator[Sequence[Message]]:
    events = await _list_chat(workspace.api, chat, after)
    mentions = [event for event in events if mentions_bot(event, workspace.directory.me)]
    for batch in batched(mentions, PAGE_SIZE, strict=False):
        if messages := await _resolve_events(workspace, Address(chat), batch):
            yield messages


async def list_own_posts(workspace: Workspace, chat: str, thread: str, since: float) -> list[Json]:
    """Return the bot's posts, newest first, back to at least the local time `since`."""
    posts: list[Json] = []
    cutoff = None
    try:
        async for page in workspace.api.list_messages(chat, thread, include_all_metadata=1):
            posts += filter(workspace.directory.me.is_author, page)
            if page and not thread:
                # Slack's clock may differ from ours, so count back from its newest message.
                times = [float(post["ts"]) for post in page]
                cutoff = cutoff or max(times) - (time.time() - since) - CLOCK_MARGIN_SECONDS
                if min(times) < cutoff:
                    break
    except PERMANENT_ERRORS as error:
        # A retry cannot succeed, and a lost question is worse than a duplicate.
        log.warning("slack: cannot read %s to rule out a double post: %s", chat, error)
    return sorted(posts, key=_get_order, reverse=True)


async def _list_chat(api: ApiClient, chat: str, after: int) -> list[Json]:
    """Return the messages of `chat` and its threads that follow `after`, oldest first."""
    events: list[Json] = []
    # History omits replies, so also read one full page of older messages, for `latest_reply`.
    async for page in api.list_messages(chat):
        events += page
        if page and _get_order(page[0]) <= after:
            break
    for root in list(events):
        if ts_to_order(root.get("latest_reply") or "0") > after:
            # Retried here, because a restart would reach the rate limit at the same thread.
            events += await retry_read(partial(_list_replies, api, chat, root["ts"], after))
    unique_events = {event["ts"]: event for event in events if _get_order(event) > after}
    return sorted(unique_events.values(), key=_get_order)


async def _list_replies(api: ApiClient, chat: str, thread: str, after: int) -> list[Json]:
    replies: list[Json] = []
    with suppress(Refused):  # The thread was deleted after its root was listed.
        async for page in api.list_messages(chat, thread, oldest=order_to_ts(after)):
            replies += page
    return replies


async def _resolve_events(
    workspace: Workspace, to: Address, events: Sequence[Json]
) -> list[Message]:
    location = {"channel": to.chat, "channel_type": "im" if to.direct else "channel"}
    if to.thread:
        location["thread_ts"] = to.thread
    messages = []
    for listed in sorted(events, key=_get_order):
        event = listed | location
        if event.get("thread_ts") == event["ts"]:  # It had no thread when it was written.
            del event["thread_ts"]
        if workspace.resolver.is_from_person(event):
            messages.append(await workspace.resolver.resolve(event))
    return messages


def _get_order(event: Json) -> int:
    return ts_to_order(event["ts"])
