"""Swap literal spans for inert tokens before parsing, and back afterwards."""

import re

from hellig.chat.markdown.tree import CODE, Run
from hellig.text import Text

# Unicode reserves these for a program's own use, and CommonMark has no entity for them.
OPEN, CLOSE = "\ufdd0", "\ufdd1"

_TOKEN = re.compile(f"{OPEN}([0-9]+){CLOSE}")
_UNSENDABLE = re.compile("[\0\ud800-\udfff\ufdd0\ufdd1]")


def _clean(text: str) -> str:
    return _UNSENDABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


class PlaceholderMap:
    __slots__ = ("_hidden", "has_mentions", "restored", "source")

    def __init__(self, text: str) -> None:
        self._hidden: list[tuple[str, str]] = []
        self.restored = 0  # Counts up, to tell whether a piece held anything literal.
        pieces, at, self.has_mentions = [], 0, False
        clean = str if text.isprintable() else _clean
        for start, end, person in text.spans if isinstance(text, Text) else ():
            pieces += [clean(text[at:start]), f"{OPEN}{len(self._hidden)}{CLOSE}"]
            shown = clean(text[start:end])
            if person:
                shown, self.has_mentions = " ".join(shown.split()) or person, True
            self._hidden.append((shown, person))
            at = end
        pieces.append(clean(text[at:]))
        self.source = "".join(pieces).removeprefix("\ufeff")

    def restore(self, source: str, style: int = 0) -> list[Run]:
        """Turn a piece of the source into runs."""
        if OPEN not in source:
            return [Run(source, style)]
        self.restored += 1
        first, *rest = _TOKEN.split(source)
        runs = [Run(first, style)]
        for index, after in zip(rest[::2], rest[1::2], strict=True):
            text, person = self._hidden[int(index)]
            runs += [Run(text, style & ~CODE if person else style, "", person), Run(after, style)]
        return runs

    def restore_text(self, source: str) -> str:
        if OPEN not in source:
            return source
        pieces = _TOKEN.split(source)
        pieces[1::2] = [self._hidden[int(index)][0] for index in pieces[1::2]]
        return "".join(pieces)
