"""The language of the bot's own notices, and the conventions that typed text is read by."""

from hellig.locales.catalogs import Locales
from hellig.locales.translation import (
    Locale,
    current_locale,
    define_message,
    mark_typed,
    translate,
    translate_plural,
)

__all__ = [
    "Locale",
    "Locales",
    "current_locale",
    "define_message",
    "mark_typed",
    "translate",
    "translate_plural",
]
