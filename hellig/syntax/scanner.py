"""Reads the pieces of one line: words, quoted text, JSON, `key=` and `-> name`."""

import contextlib
import json
import re
from typing import Any

from hellig.locales import translate
from hellig.syntax.errors import ParseError, excerpt

NAME = r"[^\W\d]\w*+"
ARROW = r"(?:[-–—]{1,2}>|=>|[→⟶⇒➔➜➡]\ufe0f?)"
KEY = re.compile(r"([^\W\d][\w-]*+)\s*+=(?!=)")
OPENERS = "\"“”„«»'‘’‚"

_SPACE = re.compile(r"\s*+")
_ARROW = re.compile(ARROW)
_TARGET = re.compile(rf"({NAME})(?!\S)|\{{({NAME})\}}(?!\S)|({NAME})(?=#)")
_TIGHT_ARROW = r"(?:->|→)\s*+\w{1,100}+\s*+$"
_WORD = re.compile(rf"(?:(?!{_TIGHT_ARROW})\S)*+")
_WHOLE_WORD = re.compile(r"\S*+")
_ITEM = re.compile(rf"(?:(?!{_TIGHT_ARROW})[^\s,])*+")
_JSON_START = re.compile(r'\[|\{\s*+"')
_DECODER = json.JSONDecoder()

_DOUBLE_QUOTE = re.compile(r'\\.|["“”«»]')
# An apostrophe has a letter after it; a closing quote does not.
_SINGLE_QUOTE = re.compile(r"\\.|['‘’](?![^\s,:#→-])")
_CLOSERS = {'"': '"', "“": "”", "”": "”", "„": "“”", "«": "»", "»": "«»"}
_ESCAPE = re.compile(r"""((?:\\u[0-9a-fA-F]{4})++)|\\([nrt\\"'“”‘’«»])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Scanner:
    """A position in a line. Each method skips the space before what it reads.

    Unless the line `binds`, as a step does, an arrow is just text.
    """

    def __init__(self, text: str, line: int = 1, at: int = 0, *, binds: bool = True) -> None:
        self.text, self.line, self.at, self.binds = text, line, at, binds

    def error(self, message: str, suggestion: str = "") -> ParseError:
        return ParseError(self.line, message, suggestion)

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        if self.text[self.at : self.at + 1].isspace():
            self._take(_SPACE)
        return self.text[self.at : self.at + 1]

    def ended(self) -> bool:
        """Say whether only a comment is left, if anything."""
        return self.peek() in ("", "#")

    def rest(self) -> str:
        return self.text[self.at :].strip()

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.peek()
        return pattern.match(self.text, self.at)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.sees(pattern):
            self.at = found.end()
        return found

    def sees_arrow(self) -> bool:
        return bool(self.sees(_ARROW))

    def target(self) -> str | None:
        """Read `-> name`, if it comes next."""
        if not self.take(_ARROW):
            return None
        if found := self.take(_TARGET):
            return found[1] or found[2] or found[3]
        fault = "no name" if self.ended() else f"{excerpt(self.rest())}, which is not a name"
        raise self.error(
            f"After -> comes {fault}.", "Use letters, digits and _, as in -> first_name."
        )

    def key(self) -> str | None:
        found = self.take(KEY)
        return found[1] if found else None

    def quoted(self) -> str | None:
        """Read quoted text, if it comes next."""
        opener = self.peek()
        if not opener or opener not in OPENERS:
            return None
        end = self._closing_double(opener) if opener in _CLOSERS else self._closing_single()
        if end is None and opener not in _CLOSERS:
            return None  # A word such as 'tis.
        if end is None:
            raise self.error(
                translate("The quote in {text} is never closed.", text=excerpt(self.rest())),
                'End it with " on the same line; write a line break as \\n.',
            )
        inside, self.at = self.text[self.at + 1 : end], end + 1
        return _ESCAPE.sub(_unescape, inside) if "\\" in inside else inside

    def sees_json(self) -> bool:
        return self.peek() == "j" and self.text.startswith("json(", self.at)

    def json(self) -> Any:
        """Read `json(...)`, the way to write a value that is not text."""
        self.at += len("json(")
        self.peek()
        with contextlib.suppress(ValueError, RecursionError):
            value, self.at = _DECODER.raw_decode(self.text, self.at)
            if self.peek() == ")":
                self.at += 1
                return value
        raise self.error("This json(...) does not hold JSON.", 'Write one like json([1, "a"]).')

    def value(self) -> str:
        """Read what follows `key=`: quoted text, a word, or JSON kept as its text."""
        if self._value_left_out():
            return ""
        if (text := self.quoted()) is not None:
            return text
        if self.sees(_JSON_START):
            with contextlib.suppress(ValueError, RecursionError):
                start, end = self.at, _DECODER.raw_decode(self.text, self.at)[1]
                if not self.text[end : end + 1].strip():
                    self.at = end
                    return self.text[start:end]
        return self._take(_WORD if self.binds else _WHOLE_WORD)

    def items(self) -> list[str]:
        """Read words or quoted texts with commas between them."""
        found: list[str] = []
        while not self._value_left_out():
            text = self.quoted()
            found.append(self._take(_ITEM) if text is None else text)
            if self.peek() != ",":
                break
            self.at += 1
        return found

    def _value_left_out(self) -> bool:
        if not self.text[self.at : self.at + 1].strip():
            return self.ended() or self.sees_arrow() or bool(self.sees(KEY))
        return False

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        assert found  # These patterns match nothing too.
        self.at = found.end()
        return found[0]

    def _closing_double(self, opener: str) -> int | None:
        """Prefer the opener's own partner; a phone may have curled only one of the pair."""
        other, depth = None, 0
        for found in _DOUBLE_QUOTE.finditer(self.text, self.at + 1):
            mark = found[0]
            if mark in _CLOSERS[opener] and not depth:
                return found.start()
            if opener == "“" and mark in "“”":
                depth += 1 if mark == "“" else -1
            if other is None and mark in '"“”':
                other = found.start()
        return other

    def _closing_single(self) -> int | None:
        marks = _SINGLE_QUOTE.finditer(self.text, self.at + 1)
        return next((found.start() for found in marks if len(found[0]) == 1), None)


def _unescape(found: re.Match[str]) -> str:
    return str(json.loads(f'"{found[1]}"')) if found[1] else _CONTROLS.get(found[2], found[2])
