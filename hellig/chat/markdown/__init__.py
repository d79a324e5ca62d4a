"""Text out: parse once, split to a platform's capacity, and render there."""

from hellig.chat.markdown.dialect import Dialect
from hellig.chat.markdown.layout import lay_out, mentions, plain, unstyled
from hellig.chat.markdown.parsing import parse
from hellig.chat.markdown.splitting import Capacity, split
from hellig.chat.markdown.tree import (
    BOLD,
    CODE,
    ITALIC,
    STRIKE,
    Block,
    Document,
    Run,
    localised,
    restyled,
    units,
)
from hellig.chat.markdown.urls import find_urls
from hellig.chat.markdown.writing import write

__all__ = [
    "BOLD",
    "CODE",
    "ITALIC",
    "STRIKE",
    "Block",
    "Capacity",
    "Dialect",
    "Document",
    "Run",
    "find_urls",
    "lay_out",
    "localised",
    "mentions",
    "parse",
    "plain",
    "restyled",
    "split",
    "units",
    "unstyled",
    "write",
]
