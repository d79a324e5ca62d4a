"""The handle of a streamed reply's preview, and how to find a preview without one."""

from typing import NamedTuple, Self
from zlib import crc32

from hellig.chat import Post
from hellig_slack.api import Json
from hellig_slack.parse import Anchor, ts_to_order
from hellig_slack.payloads import get_tags


class Preview(NamedTuple):
    ts: str
    fingerprint: str = ""
    """Of the text streamed so far, or "?" if that is unknown. Empty for a preview by edits."""

    @classmethod
    def parse(cls, handle: str) -> Self:
        return cls(*handle.split(" ", 1))

    def get_suffix(self, text: str) -> str | None:
        """Return what `text` adds to the stream, or None if it does not extend the stream."""
        length = self.fingerprint.partition(" ")[0]
        if length.isdigit() and compute_fingerprint(text[: int(length)]) == self.fingerprint:
            return text[int(length) :]
        return None

    def __str__(self) -> str:
        return " ".join(self)


def compute_fingerprint(text: str) -> str:
    return f"{len(text)} {crc32(text.encode(errors='replace'))}"


def find_preview(own_posts: list[Json], post: Post, *, expected: bool) -> Preview | None:
    """Find a preview of `post` whose handle was never stored. `own_posts` is newest first."""
    for message in own_posts:
        if get_tags(message) == {"preview": post.key}:
            return Preview(message["ts"])
    # A stream has no metadata until it ends, and every other text post has.
    newest = own_posts[0] if own_posts else None
    if (
        newest
        and ts_to_order(newest["ts"]) > ts_to_order(Anchor.parse(post.anchor).ts or "0")
        and not (get_tags(newest) or newest.get("files"))
        and (expected or "streaming_state" in newest)
    ):
        return Preview(newest["ts"], "?")
    return None
