"""Translates a notice into the current locale. A message's id is its English text."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass

from hellig.text import PLACEHOLDER, Text, join, literal


@dataclass(frozen=True, slots=True)
class Locale:
    conventions: str = ""
    """The CLDR locale that typed text is read by. If empty, only unambiguous text is accepted."""
    messages: Mapping[str, str] = frozendict()
    plurals: Mapping[str, Callable[[int], str]] = frozendict()


ENGLISH = Locale()
current_locale = ContextVar("hellig.locale", default=ENGLISH)


def define_message(message: str) -> str:
    """Mark a constant for the catalogs. It goes through `translate` where it is used."""
    return message


def translate(message: str, /, **values: object) -> str:
    """Return `message` in the current locale. It is Markdown, in which `values` are literal."""
    template = current_locale.get().messages.get(message)
    if template is None:
        return _fill_template(message, values)
    text = _fill_template(template, values)
    translated = Text.of(text, text.spans if isinstance(text, Text) else ())
    translated.source = _fill_template(message, values)
    return translated


def translate_plural(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Like `translate`, in the form for `count`, which is also the value of `{count}`."""
    select_form = current_locale.get().plurals.get(singular)
    template = select_form(count) if select_form else singular if count == 1 else plural
    return _fill_template(template, values | {"count": count})


def mark_typed(text: str) -> str:
    """Attach the current conventions to what a person typed, so that replay reads it alike."""
    return attach_locale(text, current_locale.get().conventions)


def attach_locale(text: str, conventions: str) -> str:
    if not conventions:
        return text
    typed = literal(text)
    typed.locale = conventions
    return typed


def _fill_template(template: str, values: Mapping[str, object]) -> str:
    if not values:
        return template
    parts = PLACEHOLDER.split(template)
    parts[1::2] = [_format_value(values[name]) for name in parts[1::2]]
    return join(parts)


def _format_value(value: object) -> str:
    if isinstance(value, Text):
        return value
    return str(value) if isinstance(value, int) else literal(str(value))
