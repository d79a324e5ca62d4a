"""From a string to a tree, keeping what people typed away from the Markdown parser."""

import functools

from hellig.chat.markdown.markup import BLOCK_MARKUP, INLINE_MARKUP
from hellig.chat.markdown.placeholders import PlaceholderMap
from hellig.chat.markdown.tree import VISIBLE, Block, Document, Run, trimmed
lazy from hellig.chat.markdown.reading import read  # markdown-it is slow to import.

MAX_SIZE = 200_000
_CACHED_SIZE = 300


def _has_markup(source: str) -> bool:
    return bool(INLINE_MARKUP.search(source) or BLOCK_MARKUP.search("\n" + source))


# A template gives the same source whatever its values are.
_has_markup_cached = functools.lru_cache(maxsize=256)(_has_markup)


def parse(text: str) -> Document:
    """Read CommonMark with tables and strikethrough, except in the spans of a `Text`.

    It never raises: text that is too long or too deeply nested is shown as it is.
    """
    placeholders = PlaceholderMap(text)
    source = placeholders.source
    has_markup = _has_markup_cached if len(source) <= _CACHED_SIZE else _has_markup
    if len(source) <= MAX_SIZE and has_markup(source):
        blocks = read(placeholders)
        # Markup with nothing in it, such as a lone "#", was meant as text.
        if any(VISIBLE.search(block.text) for block in blocks):
            return Document(blocks)
    if placeholders.has_mentions:
        runs = trimmed(placeholders.restore(source))
    elif text.isprintable() and text[-1:] != " ":  # There is nothing to replace or to trim.
        runs = (Run(str(text)),) if text else ()
    else:
        runs = trimmed((Run(placeholders.restore_text(source)),))
    return Document((Block(runs),) if runs else ())
