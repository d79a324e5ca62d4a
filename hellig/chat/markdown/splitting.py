"""Cut a document into posts, at the best places that the platform's limits allow."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from hellig.chat.markdown.layout import plain
from hellig.chat.markdown.tree import (
    VISIBLE,
    Block,
    Document,
    continued,
    opens_item,
    sliced,
    trimmed,
    units,
)
from hellig.chat.markdown.urls import find_urls

_MOST_GROWTH = 20  # No character grows more than this by being escaped and styled.
_BREAKS = (("\n\n",), ("\n",), (". ", "! ", "? ", "。", "！", "？"), (" ", "\t", "、", "，"))


def _visible_units(document: Document) -> int:
    return units(plain(document))


@dataclass(frozen=True, slots=True)
class Capacity:
    """A post holds a document if `measure(document)` is at most `length`.

    A second limit, such as a number of entities, is measured as a share of `length`.
    """

    length: int
    measure: Callable[[Document], int] = _visible_units


def split(document: Document, capacity: Capacity, most: int | None = None) -> list[Document]:
    """Return chunks that each fit in a post. None is blank.

    Given `most`, stop at one chunk more than that.
    """
    if len(document.blocks) == 1 and _surely_fits(document.blocks[0], capacity):
        return [document] if VISIBLE.search(document.blocks[0].text) else []
    text_index = TextIndex(document)
    chunks: list[Document] = []
    start, budget = 0, capacity.length
    while start < len(text_index.text) and (most is None or len(chunks) <= most):
        end, chunk = _fill(text_index, start, budget, capacity)
        if VISIBLE.search(text_index.text, start, end):
            chunks.append(chunk)
        # Heavily marked text takes short chunks, and trying long ones first would be wasted.
        start, budget = end, min(capacity.length, 4 * (end - start) + capacity.length // 8)
    return chunks


def _surely_fits(block: Block, capacity: Capacity) -> bool:
    """Spare the usual short post from being rendered just to be measured."""
    if block.kind != "text" or block.margin or len(block.runs) > 16:
        return False
    size = sum([len(text) + len(link) + len(person) for text, _, link, person in block.runs])
    return size * _MOST_GROWTH <= capacity.length


def _fill(
    text_index: TextIndex, start: int, budget: int, capacity: Capacity
) -> tuple[int, Document]:
    """Take up to `budget` characters, then fewer in proportion to the excess, until they fit."""
    keep_links = True
    while True:
        end = text_index.cut(start, start + budget)
        if link := text_index.link_across(start, end, capacity.length):
            if link[0] > start:
                end = link[0]
            elif keep_links:
                end = link[1]
        chunk = text_index.slice(start, end)
        size = capacity.measure(chunk)
        if size <= capacity.length or end == start + 1:
            return end, chunk
        if link and link == (start, end):
            keep_links = False  # No post holds it whole.
        budget = max(1, min(budget - 1, (end - start) * capacity.length // size))


class TextIndex:
    """All the text in one string, with a newline after each block but the last."""

    def __init__(self, document: Document) -> None:
        self.document = document
        texts = [block.text for block in document.blocks]
        self.text = "\n".join(texts)
        self.starts = [0, *accumulate(len(text) + 1 for text in texts)]
        self._run_starts: dict[int, list[int]] = {}

    def _runs(self, index: int) -> list[int]:
        if index not in self._run_starts:
            lengths = [len(run.text) for run in self.document.blocks[index].runs]
            self._run_starts[index] = list(accumulate(lengths, initial=self.starts[index]))
        return self._run_starts[index]

    def cut(self, start: int, limit: int) -> int:
        """Choose where a chunk ends: after a block, line, sentence, word or else grapheme."""
        if limit >= len(self.text):
            return len(self.text)
        floor = start + (limit - start) // 3
        blocks = self.document.blocks
        index = bisect_right(self.starts, limit + 1) - 1
        index = min(index, len(blocks) - 1)
        if index and blocks[index - 1].kind == "heading" and self.starts[index - 1] > floor + 1:
            index -= 1  # A heading belongs with what follows.
        if self.starts[index] > floor + 1:
            return self.starts[index] - 1
        if blocks[index].kind == "code":
            line_end = self.text.rfind("\n", start + 1, limit + 1)
            if line_end > 0:
                return line_end
        for marks, lowest in zip(_BREAKS, (floor, floor, floor, start), strict=True):
            at, mark = max((self.text.rfind(mark, lowest, limit), mark) for mark in marks)
            if at > start:
                return at if mark[0] == "\n" else self._grapheme_start(start, at + len(mark))
        return self._grapheme_start(start, limit)

    def _grapheme_start(self, start: int, at: int) -> int:
        if self.text[at - 1 : at + 1].isascii():
            return at
        import regex  # Slow to import, and few posts need it.

        last: str = regex.findall(r"\X", self.text[start : at + 1])[-1]
        return at if len(last) > at - start else at + 1 - len(last)

    def link_across(self, start: int, at: int, reach: int) -> tuple[int, int] | None:
        """Return the span of the link, address or mention that a cut at `at` would break.

        An address longer than `reach` has to be broken anyway.
        """
        if at >= len(self.text) or self.text[at] == "\n":
            return None
        index = bisect_right(self.starts, at) - 1
        edges = self._runs(index)
        position = bisect_right(edges, at) - 1
        run = self.document.blocks[index].runs[position]
        if (run.link or run.person) and edges[position] < at:
            return max(start, edges[position]), edges[position + 1]
        for first, last in find_urls(self.text[start : at + reach]):
            if start + first < at < start + last and last - first <= reach:
                return start + first, start + last
        return None

    def slice(self, start: int, end: int) -> Document:
        if start == 0 and end == len(self.text):
            return self.document
        start += self.text[start] == "\n"  # The line break at which the last chunk ended.
        blocks: list[Block] = []
        for index in range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, end)):
            whole = start <= self.starts[index] and self.starts[index + 1] - 1 <= end
            block = self.document.blocks[index] if whole else self._piece(index, start, end)
            if whole or block.text.strip():
                blocks.append(block)
        return Document(_uprooted(blocks), self.document.plain)

    def _piece(self, index: int, start: int, end: int) -> Block:
        block, edges = self.document.blocks[index], self._runs(index)
        first = max(bisect_right(edges, start) - 1, 0)
        runs = block.runs[first : bisect_right(edges, end)]
        kept = sliced(runs, start - edges[first], end - edges[first])
        if block.header and kept and start >= edges[0] + len(block.header):
            kept = [kept[0]._replace(text=block.header + kept[0].text)]
        return block._replace(
            runs=tuple(kept) if block.kind == "code" else trimmed(kept),
            margin=continued(block.margin) if start > edges[0] else block.margin,
        )


def _uprooted(blocks: list[Block]) -> tuple[Block, ...]:
    """Drop the indentation of list items that began in an earlier chunk: it would read as code."""
    inherited = len(blocks[0].margin) if blocks else 0
    for index, block in enumerate(blocks):
        opened = [at for at, mark in enumerate(block.margin) if opens_item(mark)]
        inherited = min(inherited, len(block.margin), *opened)
        if not inherited:
            break
        quotes = tuple([mark for mark in block.margin[:inherited] if not mark.isspace()])
        blocks[index] = block._replace(margin=quotes + block.margin[inherited:])
    return tuple(blocks)
