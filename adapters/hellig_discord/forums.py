"""Creates forum posts: threads that are made together with their first message."""

import contextlib

from hellig.chat import Post
from hellig_discord.directory import Directory
from hellig_discord.errors import Rejected
from hellig_discord.payloads import build_thread_fields, get_content_fields, has_same_content
from hellig_discord.rest import Json, Rest
from hellig_discord.snowflakes import get_snowflake_before

REQUIRE_TAG = 1 << 4


async def create_forum_post(
    rest: Rest, directory: Directory, forum_id: str, post: Post, body: Json
) -> str:
    """Return the id of the new thread, which is also that of its first message."""
    if post.tried_at:  # This route takes no nonce.
        with contextlib.suppress(Rejected):  # Without access to look, a repeat beats a loss.
            if id := await _find_forum_post(rest, directory, forum_id, post.tried_at, body):
                return id
    fields = build_thread_fields(post)
    fields["message"] = get_content_fields(body)
    forum = await rest.get(f"/channels/{forum_id}")
    if forum.get("flags", 0) & REQUIRE_TAG:
        tags = forum.get("available_tags") or ()
        fields["applied_tags"] = [tag["id"] for tag in tags if not tag.get("moderated")][:1]
    thread = await rest.request("POST", f"/channels/{forum_id}/threads", fields, post.file)
    directory.add_channel(thread)
    return str(thread["id"])


async def _find_forum_post(
    rest: Rest, directory: Directory, forum_id: str, tried_at: float, body: Json
) -> str:
    after = get_snowflake_before(tried_at)
    threads = await directory.fetch_active_threads(await directory.get_channel(forum_id))
    for thread in sorted(threads, key=lambda thread: int(thread["id"]), reverse=True):
        id = str(thread["id"])
        is_candidate = int(id) > after and str(thread.get("owner_id")) == directory.bot_id
        if is_candidate and has_same_content(await rest.get(f"/channels/{id}/messages/{id}"), body):
            return id
    return ""
