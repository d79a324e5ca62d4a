"""From markdown-it's tokens to blocks."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import and_
from typing import Any

from markdown_it.token import Token

from hellig.chat.markdown import tables
from hellig.chat.markdown.grammar import MAX_DEPTH, block_tokens, inline_tokens
from hellig.chat.markdown.markup import INLINE_MARKUP
from hellig.chat.markdown.placeholders import OPEN, PlaceholderMap
from hellig.chat.markdown.tree import (
    BOLD,
    BULLET,
    CODE,
    ITALIC,
    QUOTE,
    STRIKE,
    VISIBLE,
    Block,
    Run,
    continued,
    merged,
    trimmed,
)
from hellig.chat.markdown.urls import find_urls, maskable

_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRIKE}
_LANGUAGE = re.compile(r"[\w+#.-]{1,32}(?!\S)", re.ASCII)
_RULE = (Run("———"),)


def read(placeholders: PlaceholderMap) -> tuple[Block, ...]:
    """Return the blocks of the source; none, if they nest too deeply."""
    env: dict[str, Any] = {}
    tokens = block_tokens(placeholders.source, env)
    depth = 0
    for token in tokens:
        if token.tag in ("li", "blockquote") and (depth := depth + token.nesting) > MAX_DEPTH:
            return ()
    return _Blocks(placeholders, env).read(tokens)


class _Runs:
    """Reads the text inside blocks."""

    def __init__(self, placeholders: PlaceholderMap, env: dict[str, Any]) -> None:
        self.placeholders, self.env = placeholders, env
        self.used_references: set[str] = set()

    def read(self, source: str) -> list[Run]:
        if INLINE_MARKUP.search(source) or ("references" in self.env and "[" in source):
            return self._until_close(iter(inline_tokens(source, self.env)), 0)
        return self.placeholders.restore(source)

    def _until_close(self, tokens: Iterator[Token], style: int) -> list[Run]:
        runs: list[Run] = []
        outer: list[int] = []
        for token in tokens:
            if token.tag in _STYLES:
                if token.nesting > 0:
                    outer.append(style)
                    style |= _STYLES[token.tag]
                else:
                    style = outer.pop()
            elif token.type == "link_close":
                break
            elif token.type == "link_open":
                runs += self._link(token, tokens, style)
            elif token.type == "image":
                runs += self._link(token, iter(token.children or ()), style)
            elif token.tag == "br":
                runs.append(Run("\n", style))
            else:
                code = CODE if token.type == "code_inline" else 0
                runs += self.placeholders.restore(token.content.replace("\r", "\n"), style | code)
        return runs

    def _link(self, token: Token, inside: Iterator[Token], style: int) -> list[Run]:
        restore = self.placeholders.restore
        restored = self.placeholders.restored
        label = merged(self._until_close(inside, style))
        typed = self.placeholders.restored > restored
        text = "".join([run.text for run in label])
        target = str(token.attrs.get("href", token.attrs.get("src")))
        if token.markup == "autolink":
            # `<std::string>` and `<kim@shop.test>` count as autolinks, and keep their brackets.
            if next(find_urls(target), None) == (0, len(target)):
                return list(label)
            return [Run("<", style), *label, Run(">", style)]
        self.used_references.add(token.meta.get("label", ""))
        title = restore(f" ({token.attrs['title']})", style) if "title" in token.attrs else []
        if not VISIBLE.search(text) or text == target:
            return restore(target, style) + title
        # An address is shown if a person chose it or its label, or if the label poses as one.
        shown = typed or OPEN in target or "://" in text or any(run.link for run in label)
        if shown or not maskable(target):
            return [*label, *restore(f" ({target})" if target else "", style), *title]
        common = reduce(and_, [run.style for run in label]) & ~CODE
        return [Run(text.replace("\n", " "), common, target), *title]


def _numbers(tokens: list[Token]) -> dict[int, int]:
    """Number the items of each list that counts up, or repeats one number, by token index.

    Platforms renumber lists, so other numbers, as in "1999. … 2024. …", must go as text.
    """
    numbers: dict[int, int] = {}
    lists: list[list[int]] = []
    for at, token in enumerate(tokens):
        if token.type == "ordered_list_open":
            lists.append([])
        elif token.type == "list_item_open" and token.info:
            lists[-1].append(at)
        elif token.type == "ordered_list_close":
            items = lists.pop()
            written = [tokens[item].info for item in items]
            counted = range(int(written[0]), int(written[0]) + len(items))
            regular = ([*map(str, counted)], [str(counted[0])] * len(items))
            if written in regular and counted[-1] < 10**9:  # CommonMark's largest.
                numbers.update(zip(items, counted, strict=True))
    return numbers


class _Blocks:
    def __init__(self, placeholders: PlaceholderMap, env: dict[str, Any]) -> None:
        self.placeholders, self.runs = placeholders, _Runs(placeholders, env)
        self.lines = placeholders.source.split("\n")
        self.blocks: list[Block] = []
        self.margin: tuple[str, ...] = ()
        self.outer: list[int] = []  # The length of the margin outside each open container.
        self.lead = ""  # List markers that are to be shown as text.
        self.tight = False

    def read(self, tokens: list[Token]) -> tuple[Block, ...]:
        # Text comes first, to learn which link definitions are used: the others are shown.
        texts = iter([self.runs.read(token.content) for token in tokens if token.type == "inline"])
        grids = iter([self._table(token) for token in tokens if token.type == "table"])
        numbers = _numbers(tokens)
        for at, token in enumerate(tokens):
            if token.map:
                self.tight = bool(self.lines[token.map[0] - 1].strip("> \t"))
            match token.type:
                case "inline" if tokens[at - 1].type == "heading_open":
                    self._heading(next(texts), int(tokens[at - 1].tag[1]))
                case "inline":
                    self._add(Block(tuple(next(texts))))
                case "fence" | "code_block":
                    self._code(token)
                case "table":
                    for index, block in enumerate(next(grids)):
                        self.tight = index > 0 and block.tight
                        self._add(block)
                case "hr":
                    self._add(Block(_RULE, "text" if self.margin else "rule"))
                case "definition":
                    self._definition(**token.meta)
                case "blockquote_open" if tokens[at + 1].type == "blockquote_close":
                    self._add(Block((Run(">"),)))
                    self._enter()
                case "blockquote_open":
                    self._enter(QUOTE)
                case "list_item_open":
                    self._item(token, numbers.get(at))
                case "blockquote_close" | "list_item_close":
                    self._leave(token)
        return tuple(self.blocks)

    def _add(self, block: Block) -> None:
        if self.lead:
            lead, self.lead = Run(self.lead), ""
            if block.kind == "text":
                block = block._replace(runs=(lead, *block.runs))
            else:
                self._add(Block((lead,)))
        runs = block.runs if block.kind == "code" else trimmed(block.runs)
        if runs:
            self.blocks.append(Block(runs, block.kind, self.margin, self.tight, *block[4:]))
            self.margin = continued(self.margin)

    def _enter(self, *marks: str) -> None:
        self.outer.append(len(self.margin))
        self.margin += marks

    def _leave(self, token: Token) -> None:
        depth = self.outer.pop()
        unused = "".join(self.margin[depth:])
        self.margin = self.margin[:depth]
        if token.tag == "li" and (self.lead or unused.strip()):  # An empty item, such as "42."
            self._add(Block((Run(unused),)))

    def _item(self, token: Token, number: int | None) -> None:
        if number is not None:
            self._enter(f"{number}{token.markup} ")
        elif token.info:
            self.lead += f"{token.info}{token.markup} "
            self._enter()
        else:
            self._enter(BULLET)

    def _heading(self, runs: list[Run], level: int) -> None:
        if not any(run.text for run in runs):
            self._add(Block((Run("#" * level),)))
        elif any("\n" in run.text for run in runs):
            self._add(Block(tuple([run._replace(style=run.style | BOLD) for run in runs])))
        else:
            self._add(Block(tuple(runs), "heading", level=level))

    def _code(self, token: Token) -> None:
        info, code = token.info.strip(), token.content.removesuffix("\n")
        language = match[0] if code.strip() and (match := _LANGUAGE.match(info)) else ""
        if rest := info[len(language) :].strip():
            code = f"{rest}\n{code}" if code else rest
        code = self.placeholders.restore_text(code)
        if code.strip():
            self._add(Block((Run(code),), "code", language=language))

    def _table(self, token: Token) -> list[Block]:
        header, rulers, *rows = token.meta["rows"]
        cells = [[merged(self.runs.read(cell)) for cell in row] for row in [header, *rows]]
        return tables.arrange(cells, rulers)

    def _definition(self, id: str, label: str, url: str, title: str) -> None:
        if id in self.runs.used_references:
            self.runs.used_references.remove(id)  # A second definition of it has no effect.
        else:
            text = f"[{label}]: {url}" + (f' "{title}"' if title else "")
            self._add(Block(tuple(self.placeholders.restore(text))))
