"""A document as Telegram's text and entities, which need no escaping."""

import re
from collections.abc import Iterable
from typing import Any

from hellig.chat.markdown import (
    BOLD,
    CODE,
    ITALIC,
    STRIKE,
    Block,
    Capacity,
    Document,
    Run,
    find_urls,
    lay_out,
    localised,
    restyled,
    units,
)

MAX_LENGTH = 4096
MAX_ENTITIES = 100  # Telegram ignores the rest.

Entity = dict[str, Any]

_PERSON = re.compile(r"telegram:([0-9]{1,19})")
_USERNAME = re.compile(r"(?<!\w)@[A-Za-z0-9_]{3,}")
_SITE = re.compile(r"(?<![\w@])https?://(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}[/?#]")
_STYLES = {BOLD: "bold", ITALIC: "italic", STRIKE: "strikethrough", CODE: "code"}


def render(document: Document) -> tuple[str, list[Entity]]:
    """Return the `text` and `entities` of a message."""
    text = document.bare
    if text is not None and "@" not in text:
        return text, []
    # A mention of someone whom Telegram does not know may be just what it refused.
    message = _Message(notifies=not document.plain)
    for lead, block in lay_out(localised(document, _PERSON)):
        message.add(lead, block)
    entities = sorted(message.entities, key=lambda entity: (entity["offset"], -entity["length"]))
    return "".join(message.pieces), entities


class _Message:
    def __init__(self, *, notifies: bool) -> None:
        self._notifies = notifies
        self.pieces: list[str] = []
        self.entities: list[Entity] = []
        self._end = 0
        self._quote: Entity | None = None

    def add(self, lead: str, block: Block) -> None:
        start = self._end + len(lead) - len(lead.lstrip("\n"))
        self._write(lead)
        if not block.margin:
            self._quote = None
        elif self._quote is None:
            self._quote = self._mark("blockquote", start)
        if block.kind == "code":
            language = {"language": block.language} if block.language else {}
            self._mark("pre", self._write(block.text), **language)
        else:
            self._add_runs(_without_pings(block), BOLD if block.kind == "heading" else 0)
        if self._quote:
            self._extend(self._quote)

    def _add_runs(self, runs: Iterable[Run], base: int) -> None:
        open_styles: dict[int, Entity] = {}
        for run in runs:
            start = self._write(run.text)
            style = CODE if run.style & CODE else run.style | base  # Code takes no other style.
            for bit, name in _STYLES.items() if style or open_styles else ():
                if not style & bit:
                    open_styles.pop(bit, None)
                elif bit in open_styles:
                    self._extend(open_styles[bit])
                else:
                    open_styles[bit] = self._mark(name, start)
            if run.link:
                self._mark("text_link", start, url=run.link.replace(" ", "%20"))
            elif run.person and self._notifies:
                user = {"id": int(run.person), "is_bot": False, "first_name": run.text}
                self._mark("text_mention", start, user=user)

    def _write(self, text: str) -> int:
        start = self._end
        self.pieces.append(text)
        self._end += units(text)
        return start

    def _mark(self, kind: str, start: int, **fields: Any) -> Entity:
        entity = {"type": kind, "offset": start, "length": self._end - start, **fields}
        self.entities.append(entity)
        return entity

    def _extend(self, entity: Entity) -> None:
        entity["length"] = self._end - entity["offset"]


def _without_pings(block: Block) -> Iterable[Run]:
    """Telegram notifies any @name that it finds, except in code and in addresses."""
    text = block.text
    if "@" not in text:
        return block.runs
    pieces, at = [], 0
    for start, end in find_urls(text):
        if site := _SITE.match(text, start, end):
            pieces += [text[at : site.end()], " " * (end - site.end())]
            at = end
    names = _USERNAME.finditer("".join(pieces) + text[at:])
    return restyled(block.runs, [name.span() for name in names], CODE)


def _measure(document: Document) -> int:
    text, entities = render(document)
    return max(units(text), len(entities) * MAX_LENGTH // MAX_ENTITIES)


CAPACITY = Capacity(MAX_LENGTH, _measure)
