"""Located errors, and the suggestions that go with them."""

import difflib
from collections.abc import Iterable

from hellig.errors import RunError
from hellig.locales import translate
from hellig.text import literal

_LONGEST_EXCERPT = 40
_MOST_LISTED = 10


class ParseError(RunError, ValueError):
    """A line cannot be read. A chat shows the notice; a flow file adds its path."""

    def __init__(self, line: int, message: str, suggestion: str = "") -> None:
        super().__init__(literal(f"Line {line}: {message} {suggestion}".rstrip()))
        self.args = (line, message, suggestion)
        self.line, self.message, self.suggestion = line, message, suggestion


def excerpt(value: object) -> str:
    """Quote the start of something that a person wrote, for an error."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…")


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that `name` is likeliest a slip for."""
    by_folded = {other.casefold(): other for other in known}
    found = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[found[0]] if found else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Name the nearest of `known`, or list them, or say `otherwise` if there are none."""
    known = list(known)
    if near := closest(name, known):
        return translate("Did you mean {name}?", name=near)
    if not known:
        return otherwise
    more = ", …" if len(known) > _MOST_LISTED else "."
    return translate("Use one of: {names}", names=", ".join(known[:_MOST_LISTED]) + more)
