"""The tree: a document holds blocks, and a block holds runs of evenly styled text.

Quotes, lists and styles are attributes instead of levels, so any slice of a tree is a whole
tree: splitting has nothing to close or reopen.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

BOLD, ITALIC, STRIKE, CODE = 1, 2, 4, 8
QUOTE, BULLET = "> ", "- "

# Platforms refuse a post with nothing but spaces, controls and zero-width characters.
VISIBLE = re.compile(
    r"[^\s\x00-\x1f\xad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164"
    r"\ufe00-\ufe0f\ufeff]"
)


class Run(NamedTuple):
    text: str
    style: int = 0
    link: str = ""
    """The web address that `text` is a label for."""
    person: str = ""
    """The id of the person who is mentioned; `text` is their name."""


class Block(NamedTuple):
    runs: tuple[Run, ...]
    kind: Literal["text", "heading", "code", "rule"] = "text"
    margin: tuple[str, ...] = ()
    """What it is inside, outermost first: `QUOTE`, the marker of a list item that starts here,
    or as many spaces for an item that started earlier."""
    tight: bool = False
    """No blank line comes before it."""
    level: int = 0
    language: str = ""
    header: str = ""
    """A table's first lines, which each of its pieces repeats."""

    @property
    def text(self) -> str:
        return "".join([run.text for run in self.runs])


class Document(NamedTuple):
    blocks: tuple[Block, ...] = ()
    plain: bool = False
    """Formatting was refused: send this in the platform's simplest form."""

    @property
    def bare(self) -> str | None:
        """The text, if there is nothing else to it: no style, structure, link or mention."""
        if len(self.blocks) == 1:
            block = self.blocks[0]
            if len(block.runs) == 1 and block.kind == "text" and not block.margin:
                text, style, link, person = block.runs[0]
                if not (style or link or person):
                    return text
        return None


def units(text: str) -> int:
    """Count UTF-16 units, as the platforms do."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def opens_item(mark: str) -> bool:
    return mark != QUOTE and mark[0] != " "


def continued(margin: tuple[str, ...]) -> tuple[str, ...]:
    """Return the margin of the lines after the first."""
    return tuple([mark if mark == QUOTE else " " * len(mark) for mark in margin])


def merged(runs: Sequence[Run]) -> tuple[Run, ...]:
    """Drop empty runs, and join neighbours that look alike."""
    if len(runs) == 1 and runs[0].text:
        return tuple(runs)
    joined: list[Run] = []
    for (style, link, person), alike in groupby([r for r in runs if r.text], lambda r: r[1:]):
        if link or person:
            joined += alike
        else:
            joined.append(Run("".join([run.text for run in alike]), style))
    return tuple(joined)


def sliced(runs: Iterable[Run], start: int, end: int) -> list[Run]:
    kept, at = [], 0
    for run in runs:
        after = at + len(run.text)
        if start <= at and after <= end:
            kept.append(run)
        elif start < after and at < end:
            kept.append(Run(run.text[max(start - at, 0) : end - at], *run[1:]))
        at = after
    return kept


def trimmed(runs: Sequence[Run]) -> tuple[Run, ...]:
    """Drop leading blank lines and trailing space. The first line keeps its indentation."""
    text = "".join([run.text for run in runs])
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    end = len(text.rstrip())
    return merged(sliced(runs, start, end) if start or end < len(text) else runs) if end else ()


def restyled(runs: Iterable[Run], spans: Iterable[tuple[int, int]], style: int) -> Iterator[Run]:
    """Give `style` to spans of the runs' joined text. Links and mentions stay whole."""
    edges = [edge for span in spans for edge in span][::-1]
    at = 0
    for run in runs:
        start, end = at, at + len(run.text)
        while at < end:
            while edges and edges[-1] <= at:
                edges.pop()
            whole = run.link or run.person
            stop = min(edges[-1], end) if edges and not whole else end
            text = run.text[at - start : stop - start]
            yield run if whole else Run(text, style if len(edges) % 2 else run.style)
            at = stop


def localised(document: Document, ids: re.Pattern[str]) -> Document:
    """Cut each mention's person id down to the first group of `ids`, or else show the name."""

    def localise(run: Run) -> Run:
        match = ids.fullmatch(run.person)
        return run._replace(person=match[1] if match else "")

    blocks = [
        block._replace(runs=merged([localise(run) for run in block.runs]))
        if any(run.person for run in block.runs)
        else block
        for block in document.blocks
    ]
    return Document(tuple(blocks), document.plain)
