"""Write a document as Markdown of some dialect."""

import re

from hellig.chat.markdown.dialect import Dialect
from hellig.chat.markdown.inline import InlineWriter, longest_backticks
from hellig.chat.markdown.tree import (
    BOLD,
    BULLET,
    QUOTE,
    Block,
    Document,
    Run,
    continued,
    opens_item,
    trimmed,
)

COMMONMARK = Dialect(line_break="  \n")

# One line, starting with a word, of characters that no dialect reads as markup.
_ORDINARY = re.compile(r"(?:[^\W\d_]|\d+ )(?:[^\n\\`*_~\[<>&|@:]|:(?!/))*")
_CLOSING_HASHES = re.compile(r"(?<=\s)(?=#+$)")


def write(document: Document, dialect: Dialect = COMMONMARK) -> str:
    """Return Markdown that reads as the document does, with everything literal escaped."""
    text = document.bare
    if text is not None and _ORDINARY.fullmatch(text):
        return text
    inline = InlineWriter(document, dialect)
    pieces: list[str] = []
    previous = None
    for block in document.blocks:
        block = _writable(block, dialect)
        if previous:
            pieces.append(_gap(previous, block, dialect))
        pieces.append(_block(block, inline, dialect))
        previous = block
    return "".join(pieces)


def _writable(block: Block, dialect: Dialect) -> Block:
    """Give up what the dialect cannot say, keeping the words."""
    if block.kind == "code" and dialect.unsafe_fence and dialect.unsafe_fence.search(block.text):
        block = block._replace(kind="text", runs=trimmed([Run(f"{block.language}\n{block.text}")]))
    if dialect.commonmark:
        return block
    items = tuple([mark for mark in block.margin if mark != QUOTE])
    if block.kind == "heading" and (block.level > 3 or items or block.text.endswith("#")):
        bold = tuple([run._replace(style=run.style | BOLD) for run in block.runs])
        block = block._replace(kind="text", runs=bold)
    if QUOTE in block.margin:
        block = block._replace(margin=(QUOTE, *items))
    return block._replace(kind="text") if block.kind == "rule" else block


def _gap(previous: Block, block: Block, dialect: Dialect) -> str:
    if block.tight and (not dialect.commonmark or _may_touch(previous, block)):
        return "\n"
    shared = ""
    for before, mark in zip(continued(previous.margin), block.margin, strict=False):
        if before != mark:
            break
        shared += mark
    return f"\n{_blank(shared, dialect)}\n"


def _blank(margin: str, dialect: Dialect) -> str:
    return margin.rstrip() if dialect.commonmark else QUOTE if QUOTE in margin else ""


def _may_touch(previous: Block, block: Block) -> bool:
    """Say whether CommonMark keeps the two apart without a blank line."""
    for depth, mark in enumerate(block.margin):
        if opens_item(mark):
            follows_item = depth < len(previous.margin) and previous.margin[depth] != QUOTE
            return follows_item or mark in (BULLET, "1. ", "1) ")
    if block.kind == "text" and previous.kind == "text":
        return continued(previous.margin) == block.margin
    return block.kind != "rule"


def _block(block: Block, inline: InlineWriter, dialect: Dialect) -> str:
    first, rest = "".join(block.margin), "".join(continued(block.margin))
    if block.kind == "rule":
        return first + "---"
    if block.kind == "code":
        fence = "`" * max(3, longest_backticks(block.text) + 1)
        if not dialect.commonmark:  # Indentation would become part of the code.
            rest = _blank(rest, dialect)
            first = f"{first.rstrip()}\n{rest}" if any(map(opens_item, block.margin)) else rest
        return first + f"{fence}{block.language}\n{block.text}\n{fence}".replace("\n", "\n" + rest)
    lines = inline.lines(block.runs)
    if block.kind == "heading":
        title = _CLOSING_HASHES.sub(r"\\", lines[0], count=1)
        return f"{first}{'#' * block.level} {title}"
    pieces = [first, lines[0]]
    before = lines[0]
    for line in lines[1:]:
        if not line and not before and dialect.commonmark:
            line = "&#32;"  # Blank lines in a row would count as one.
        margin = rest if line else _blank(rest, dialect)
        pieces += [dialect.line_break if line and before else "\n", margin, line]
        before = line
    return "".join(pieces)
