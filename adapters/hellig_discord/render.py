"""A document as the content of a Discord message."""

import re

from hellig.chat.markdown import Capacity, Dialect, Document, localised, units, write

_PERSON = re.compile(r"discord:([0-9]+)")
_DIALECT = Dialect(
    commonmark=False,
    special="|".join(
        [
            r"<(?!\s)(?=[^<>]*(?:[@#:+]|$))",  # Mentions, timestamps, commands and autolinks.
            r"\|(?:(?=\|)|(?<=\|\|))",  # Spoilers.
            r"@(?=everyone|here)",
            r":(?=//)(?:(?<=http:)|(?<=https:)|(?<=steam:))",  # Escapes would show after this.
        ]
    ),
    mention="<@{}>",
    unsafe_span=re.compile("``"),
    unsafe_fence=re.compile("```"),
    label=re.compile(r"(?:[^\\*_`~|<@\[\]]|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])|\[[^\W_]+\])+"),
)


def render(document: Document) -> str:
    """Return a message's content. Only `allowed_mentions` decides whom it notifies."""
    return write(document if document.bare else localised(document, _PERSON), _DIALECT)


CAPACITY = Capacity(2000, lambda document: units(render(document)))
