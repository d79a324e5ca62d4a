"""Web addresses: where bare ones are, and which may hide behind a label."""

import re
from collections.abc import Iterator

from hellig.chat.markdown.tree import CODE, Run

MAX_TARGET = 500  # With its escapes and a label, a longer one might not fit in a post.

_BARE = re.compile(
    r"https?://\w(?:[^\s\x00-\x1f\x7f<>\"`\\|\]\u3000-\u303f\uff00-\uffef]|\](?!\())*"
)
# Telegram is the strictest: it refuses a whole post over a host without a public-looking name.
_PUBLIC = re.compile(
    r"https?://(?:(?:[a-z0-9][a-z0-9-]{0,62}\.)+[a-z][a-z0-9-]{1,62}|\d{1,3}(?:\.\d{1,3}){3})"
    r"(?::(?P<port>[1-9]\d{0,4}))?(?:[/?#][^\x00-\x1f]*)?",
    re.ASCII,
)


def find_urls(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each bare address, without the punctuation of its sentence."""
    for match in _BARE.finditer(text):
        url = match[0]
        spare = {")": url.count(")") - url.count("("), "]": url.count("]") - url.count("[")}
        end = len(url)
        while (last := url[end - 1]) in ".,:;!?'*~" or spare.get(last, 0) > 0:
            spare[last] = spare.get(last, 0) - 1
            end -= 1
        yield match.start(), match.start() + end


def maskable(target: str) -> bool:
    match = _PUBLIC.fullmatch(target) if len(target) <= MAX_TARGET else None
    return match is not None and int(match["port"] or 0) < 2**16


def unmasked(run: Run) -> Run:
    """Show a link's address after its label."""
    return Run(f"{run.text} ({run.link})", run.style & ~CODE) if run.link else run
