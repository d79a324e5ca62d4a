"""Posts, edits, uploads and previews. Each post carries its key, so that a retry can find it."""

import time
from contextlib import suppress

from msgspec.structs import replace

from hellig.chat import (
    Address,
    BadFormat,
    Post,
    Refused,
    RetryLater,
    Sent,
    Unreachable,
    literal,
)
from hellig.chat.markdown import mentions, parse, plain
from hellig_slack.api import Json
from hellig_slack.files import is_uploaded, upload_file
from hellig_slack.history import list_own_posts
from hellig_slack.parse import Anchor, ts_to_order
from hellig_slack.payloads import build_content, build_metadata, get_tags, get_thread
from hellig_slack.previews import Preview, compute_fingerprint, find_preview
from hellig_slack.render import markdown
from hellig_slack.workspace import Workspace

# Both apply to the whole workspace, as Slack's limits do. Previews use at most 20 of the 50
# edits a minute, which leaves the rest for final texts and buttons.
EDIT_INTERVAL_SECONDS = 3.0
APPEND_INTERVAL_SECONDS = 0.6


class Poster:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._api = workspace.api
        self._next_preview_edit_at = self._next_append_at = 0.0

    async def send(self, to: Address, post: Post) -> Sent:
        if post.draft and (sent := await self._finish_preview(to, post, Preview.parse(post.draft))):
            return sent
        # An upload takes several requests, so any attempt may have posted the text alone.
        if post.tried_at is None and not post.file:
            return _create_sent(to, await self._post_message(to, post, key=post.key))
        own_posts = await self._list_own_posts(to, post)
        preview = find_preview(own_posts, post, expected=False)
        if preview and (sent := await self._finish_preview(to, post, preview)):
            return sent
        ts = next((each["ts"] for each in own_posts if get_tags(each).get("key") == post.key), "")
        if not post.file:
            return _create_sent(to, ts or await self._post_message(to, post, key=post.key))
        thread, anchor_ts = get_thread(to, post), Anchor.parse(post.anchor).ts or "0"
        has_text = bool(plain(post.body).strip())
        if not ts and (has_text or not (thread or to.direct)):  # An upload cannot begin a thread.
            text_post = post if has_text else replace(post, body=parse(literal(post.file.name)))
            ts = await self._post_message(to, text_post, key=post.key)
        after = ts_to_order(ts or anchor_ts)
        if post.tried_at is None or not is_uploaded(own_posts, post.file, post.key, after=after):
            await upload_file(self._api, post.file, post.key, to.chat, thread)
        return _create_sent(to, ts or anchor_ts)

    async def send_ephemeral(self, to: Address, user: str, post: Post) -> None:
        fields = {"channel": to.chat, "user": user, **build_content(post, blocks=True)}
        if to.thread and not post.aside:  # Slack shows it only in a thread that has replies.
            fields["thread_ts"] = to.thread
        await self._api.post("chat.postEphemeral", fields)

    async def edit(self, chat: str, ts: str, post: Post, **tags: str) -> None:
        self._next_preview_edit_at = time.monotonic() + EDIT_INTERVAL_SECONDS
        # Always blocks: an update keeps the old ones otherwise, and cannot switch mrkdwn off.
        fields = {"channel": chat, "ts": ts, **build_content(post, blocks=True)}
        if tags:
            fields["metadata"] = build_metadata(**tags)
        await self._api.post("chat.update", fields)

    async def update_preview(self, to: Address, post: Post) -> Preview:
        """Show the text so far. An update over budget is skipped: the next one includes it."""
        # An open code block is rendered closed, but more code will follow.
        text = markdown(post.body).rstrip("`").rstrip()
        preview = Preview.parse(post.draft) if post.draft else None
        if not preview and post.tried_at is not None:
            preview = find_preview(await self._list_own_posts(to, post), post, expected=True)
        if not preview:
            return await self._start_preview(to, post, text)
        if (suffix := preview.get_suffix(text)) is not None:
            if not suffix or time.monotonic() < self._next_append_at:
                return preview
            self._next_append_at = time.monotonic() + APPEND_INTERVAL_SECONDS
            with suppress(Refused, BadFormat):  # A stream expires after about five minutes.
                fields = {"channel": to.chat, "ts": preview.ts, "markdown_text": suffix}
                await self._api.post("chat.appendStream", fields)
                return Preview(preview.ts, compute_fingerprint(text))
        if time.monotonic() < self._next_preview_edit_at:
            return preview
        self._next_preview_edit_at = time.monotonic() + EDIT_INTERVAL_SECONDS  # Before any await.
        await self._stop_stream(to.chat, preview)
        await self.edit(to.chat, preview.ts, post, preview=post.key)
        return Preview(preview.ts)

    async def _start_preview(self, to: Address, post: Post, text: str) -> Preview:
        anchor, thread = Anchor.parse(post.anchor), get_thread(to, post)
        if thread and anchor.user and anchor.team:
            fields = {
                "channel": to.chat,
                "thread_ts": thread,
                "markdown_text": text,
                "recipient_user_id": anchor.user,
                "recipient_team_id": anchor.team,
            }
            # Streams are not on every plan, and may start only 20 times a minute.
            with suppress(Refused, BadFormat, RetryLater):
                if ts := (await self._api.post("chat.startStream", fields)).get("ts"):
                    return Preview(ts, compute_fingerprint(text))
        return Preview(await self._post_message(to, post, preview=post.key))

    async def _stop_stream(self, chat: str, preview: Preview) -> None:
        if preview.fingerprint:
            with suppress(Refused):  # It has already ended.
                await self._api.post("chat.stopStream", {"channel": chat, "ts": preview.ts})

    async def _finish_preview(self, to: Address, post: Post, preview: Preview) -> Sent | None:
        """Turn `preview` into `post`, or delete it if `post` needs a new message."""
        await self._stop_stream(to.chat, preview)
        if not post.file and not mentions(post.body):  # An edit notifies nobody.
            with suppress(Refused):
                await self.edit(to.chat, preview.ts, post, key=post.key)
                return _create_sent(to, preview.ts)
        with suppress(Refused):
            await self._api.post("chat.delete", {"channel": to.chat, "ts": preview.ts})
        return None

    async def _post_message(self, to: Address, post: Post, **tags: str) -> str:
        fields = build_content(post, blocks=bool(post.buttons)) | {
            "channel": to.chat,
            "metadata": build_metadata(**tags),
            "unfurl_links": False,
            "unfurl_media": False,
        }
        if thread := get_thread(to, post):
            fields["thread_ts"] = thread
        try:
            return str((await self._api.post("chat.postMessage", fields))["ts"])
        except Unreachable:
            await self._workspace.request_invitation(to.chat)
            raise

    async def _list_own_posts(self, to: Address, post: Post) -> list[Json]:
        since = post.tried_at or time.time() - 3600
        posts = await list_own_posts(self._workspace, to.chat, get_thread(to, post), since)
        if not post.still_ours():  # Another replica may have posted since Slack responded.
            raise RetryLater("this replica may no longer own the thread")
        return posts


def _create_sent(to: Address, ts: str) -> Sent:
    return Sent(ts, ts_to_order(ts), thread="" if to.direct or to.thread else ts)
