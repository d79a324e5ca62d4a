"""`{var}` substitution, and strings that remember which parts are not Markdown."""

import enum
import re
from collections.abc import Iterable, Mapping
from functools import partial
from string.templatelib import Interpolation, Template, convert
from typing import Any, NamedTuple

from hellig.values import File, Person

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
MASK = "••••"
NO_VALUE = sentinel("NO_VALUE")

# Control, format, private-use and default-ignorable characters, and every space but U+0020.
# The ranges are explicit because `str.isprintable` varies with the Unicode version.
_INVISIBLE = re.compile(
    r"[\x00-\x1f\x7f-\xa0\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160"
    r"\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f\u2028-\u202f\u205f-\u206f\u2800\u3000\u3164"
    r"\ud800-\uf8ff\ufdd0-\ufdef\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\ufffe\uffff\U000110bd"
    r"\U000110cd\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d159\U0001d173-\U0001d17a"
    r"\U000e0000-\U0010ffff]"
)


class Span(NamedTuple):
    """Characters to show as they are or, given a person id, as a mention of that person."""

    start: int
    end: int
    person: str = ""


create_span = partial(tuple.__new__, Span)
"""Like `Span._make`, without its Python call."""


class Text(str):
    """Markdown, except inside `spans`, which are in order and do not overlap."""

    spans: tuple[Span, ...] = ()
    files: tuple[File, ...] = ()
    value: Any = NO_VALUE  # The variable, when the template was `{var}` alone and no string.
    locale = ""  # Of the person who typed it, if numbers and dates are read by one.
    source = ""  # The English text of a translated notice, by which replay matches it.

    @classmethod
    def of(cls, text: str, spans: Iterable[Span] = (), files: Iterable[File] = ()) -> Text:
        marked = cls(text)
        marked.spans = tuple(spans)
        if files:
            marked.files = tuple(files)
        return marked

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Markdown(str):
    """Text that a Python flow posts as Markdown, where a plain `str` shows as it is."""


def literal(text: str) -> Text:
    """Mark all of `text` to be shown as typed."""
    marked = Text(text)
    if text:
        marked.spans = (create_span((0, len(text), "")),)
    return marked


def mark_literal(text: str) -> Text:
    """Like `literal`, but text that a person typed keeps its locale."""
    return text if isinstance(text, Text) and text.locale else literal(text)


def mention(person: str, name: str = "") -> Text:
    """Refer to a person, notifying them where the platform can."""
    name = name or person
    return Text.of(name, [Span(0, len(name), person)])


def join(parts: Iterable[str], separator: str = "") -> str:
    """Join strings like `str.join`, keeping their spans and files."""
    pieces = list(parts)
    spans: list[Span] = []
    files: list[File] = []
    at, locale, separator_length = 0, "", len(separator)
    for part in pieces:
        if isinstance(part, Text):
            for start, end, person in part.spans:
                spans.append(create_span((at + start, at + end, person)))
            files += part.files
            locale = locale or part.locale
        at += len(part) + separator_length
    joined = separator.join(pieces)
    if not (spans or files):
        return joined
    marked = Text.of(joined, spans, files)
    if locale:
        marked.locale = locale
    return marked


def render(template: str, scope: Mapping[str, Any]) -> str:
    """Replace each known `{name}` in one pass. Other braces stay as typed."""
    if "{" not in template or isinstance(template, Text):
        return template
    parts = PLACEHOLDER.split(template)
    if len(parts) == 3 and not parts[0] and not parts[2] and parts[1] in scope:
        value = scope[parts[1]]
        if (shown := _show(value)) is not value:
            shown = shown if isinstance(shown, Text) else Text(shown)
            shown.value = value
        return shown
    parts[1::2] = [_show(scope[name]) if name in scope else f"{{{name}}}" for name in parts[1::2]]
    return join(parts)


def escape_invisible(text: str) -> str:
    """Replace each control, bidirectional or invisible character with its backslash escape."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Any) -> str:
    """Like `str`, but an enum gives its value, which is what a flow writes and a tool takes."""
    writes: object = type(value).__str__
    return str(value.value if writes is enum.Enum.__str__ else value)


def _show(value: Any) -> str:
    if isinstance(value, Text) or type(value) is str:
        return value
    if value is None or isinstance(value, int | float):
        return str(value)
    # A list or a record may hold what people typed, and its repr is not Markdown anyway.
    shown = literal(as_text(value))
    if isinstance(value, File):
        shown.files = (value,)
    return shown


def format_content(content: object) -> str:
    """Return what a Python flow posts: a t-string's inserted values, and a `str`, are literal."""
    if type(content) is str:
        return literal(content)
    if isinstance(content, Markdown | Text):
        return content
    if isinstance(content, Template):
        return join(part if isinstance(part, str) else _format_value(part) for part in content)
    shown = literal(as_text(content))
    if isinstance(content, File):
        shown.files = (content,)
    return shown


def _format_value(part: Interpolation[Any]) -> str:
    value = convert(part.value, part.conversion)
    if part.format_spec == "mention":
        return mention(value.id, value.name) if isinstance(value, Person) else mention(str(value))
    return format_content(format(value, part.format_spec) if part.format_spec else value)


def get_static_text(content: object) -> str:
    """Return the text without a t-string's inserted values, which identifies a step."""
    return "{}".join(content.strings) if isinstance(content, Template) else str(content)
