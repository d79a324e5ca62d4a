"""markdown-it, set up so that it drops no word and reads emphasis beside CJK punctuation."""

import re
from functools import cached_property
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline.state_inline import Scanned, StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from hellig.chat.markdown.placeholders import CLOSE, OPEN
from hellig.chat.markdown.urls import find_urls

MAX_DEPTH = 10  # Quotes and lists inside each other.

_CELL_EDGE = re.compile(r"(?<!\\)\|")
# What follows an address's last letter, and any `**`, may close emphasis around the address.
_ADDRESS_CORE = re.compile(rf"(?:(?!\*\*|~~).)*[A-Za-z0-9{CLOSE}]")


class _Parser(MarkdownIt):
    """Leaves addresses as written, since one that cannot be a link is shown instead."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


class _Inline(StateInline):
    @cached_property
    def _in_addresses(self) -> set[int]:
        cores = (_ADDRESS_CORE.match(self.src, *span) for span in find_urls(self.src))
        return {at for core in cores if core for at in range(*core.span())}

    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        """Waive the rule that `**"x"**` needs spaces around it, for scripts that use none."""
        scanned = super().scanDelims(start, canSplitWord)
        if start in self._in_addresses:  # Or a link to `/__init__.py` would lead nowhere.
            return Scanned(False, False, scanned.length)
        end = start + scanned.length
        if not canSplitWord or start == 0 or end >= self.posMax:
            return scanned
        pair = self.src[start - 1] + self.src[end]
        if any(c.isspace() or c in "*_~" for c in pair):
            return scanned
        if any(c in (OPEN, CLOSE) or east_asian_width(c) in ("W", "F", "H") for c in pair):
            return Scanned(True, True, scanned.length)
        return scanned


def _cells(state: StateBlock, line: int) -> list[str]:
    row = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()
    cells = _CELL_EDGE.split(row.removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take a table's rows as they are. The stock rule drops extra cells and pads short rows."""
    found = table(state, start, end, True)
    if silent or not found:
        return found
    enders = state.md.block.ruler.getRules("blockquote")
    line = start + 2
    while (
        line < end
        and not state.isEmpty(line)
        and state.sCount[line] >= state.blkIndent
        and not any(ends(state, line, end, True) for ends in enders)
    ):
        line += 1
    token = state.push("table", "table", 0)
    token.map = [start, line]
    token.meta = {"rows": [_cells(state, row) for row in range(start, line)]}
    state.line = line
    return True


# A list takes two levels, and the parser must get deep enough for us to see the limit passed.
_OPTIONS = {"maxNesting": 2 * MAX_DEPTH + 3, "inline_definitions": True, "store_labels": True}
_PARSER = _Parser("commonmark", {**_OPTIONS, "html": False}).enable(["table", "strikethrough"])
_PARSER.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
# Rule lists are built on first use, which is not safe in two threads at once.
_PARSER.parse("a")


def block_tokens(source: str, env: EnvType) -> list[Token]:
    tokens: list[Token] = []
    _PARSER.block.parse(source, _PARSER, env, tokens)
    return tokens


def inline_tokens(source: str, env: EnvType) -> list[Token]:
    state = _Inline(source, _PARSER, env, [])
    _PARSER.inline.tokenize(state)
    for rule in _PARSER.inline.ruler2.getRules(""):
        rule(state)
    return state.tokens
