"""How a locale writes numbers, dates and durations, from CLDR.

Its words are rewritten as the English ones that `hellig.scalars` parses.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

lazy import babel
lazy import babel.numbers
lazy import babel.units

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

LIST_SEPARATOR = re.compile(r";|(?<!\d),|,(?!\d)")
"""Separates items where a comma between digits is the decimal symbol."""

_UNITS = ("week", "day", "hour", "minute", "second")
_WORD = re.compile(r"[^\W\d_]+")
_MAX_READINGS = 16

# By language: patterns over text without accents, for the words that CLDR does not list.
_HOUR_MARK = [
    (r"\b(\d\d?) ?h ?(\d\d)(?: ?min)?\b", r"\1:\2"),
    (r"(?<![\d:])(\d\d?) ?h\b", r"\1:00"),
]
_DATE_RULES = {
    "de": [
        (r"(?<![\d.:])(\d\d?)[.:](\d\d) ?uhr\b", r"\1:\2"),
        (r"(?<![\d.:])(\d\d?) ?uhr\b", r"\1:00"),
        (r"\b(?:am|den|der|dem) (?=\w)", ""),
        (r"^um ", ""),
        (r"\bum\b", "at"),
    ],
    "es": [
        (r"(?<=:\d\d) ?h(?:oras|rs)?\b", ""),
        *_HOUR_MARK,
        (r"(?<=\d)\.?o\b", ""),
        (r"\b(?:de|del|el) (?=\w)", ""),
        (r"^a las? ", ""),
        (r"\ba las?\b", "at"),
    ],
    "fr": [*_HOUR_MARK, (r"(?<=\b1)er\b", ""), (r"\ble (?=\d)|^(?:le|a) ", ""), (r" a ", " at ")],
    "pt": [
        (r"(?<=:\d\d) ?h\b", ""),
        *_HOUR_MARK,
        (r"(?<=\d)\.?o\b|[- ]feira\b", ""),
        (r"\b(?:de|em|dia) (?=\w)|^as? ", ""),
        (r" as? ", " at "),
    ],
}
_CONJUNCTIONS = {"de": "und", "es": "y", "fr": "et", "pt": "e"}


@dataclass(frozen=True, slots=True)
class Conventions:
    """The defaults prefer no convention, so text that conventions read differently is ambiguous."""

    decimal_symbol: str = ""
    group_symbol: str = ""
    is_day_first: bool | None = None
    month_names: Sequence[str] = tuple(name.title() for name in MONTH_NAMES)
    date_words: Mapping[str, set[str]] = frozendict()
    duration_words: Mapping[str, str] = frozendict()
    date_rules: Sequence[tuple[str, str]] = ()
    conjunction: str = ""

    def list_date_readings(self, text: str) -> list[str]:
        """Return `text` with English names, once for each meaning: `mar` is Tuesday or March."""
        if not self.date_words:
            return [text]
        text = fold_accents(text)
        for pattern, replacement in self.date_rules:
            text = re.sub(pattern, replacement, text)
        parts = re.split(f"({_WORD.pattern})", text)
        options = [sorted(self.date_words.get(part, [part])) for part in parts]
        return list(map("".join, itertools.islice(itertools.product(*options), _MAX_READINGS)))

    def rewrite_duration(self, text: str) -> str:
        if not self.duration_words:
            return text
        text = re.sub(r"(?<=[^\W\d_])\.(?= |$)", "", fold_accents(text))
        return _WORD.sub(lambda word: self.duration_words.get(word[0], word[0]), text)


NEUTRAL = Conventions()


def get_conventions(text: object) -> Conventions:
    """Return the conventions of the person who typed `text`; for a program's text, `NEUTRAL`."""
    name = getattr(text, "locale", "") if isinstance(text, str) else ""
    return load_conventions(name) if name else NEUTRAL


@functools.cache
def load_conventions(name: str) -> Conventions:
    locale = babel.Locale.parse(name)
    order = re.sub("[^yMd]", "", locale.date_formats["short"].pattern)
    conjunction = _CONJUNCTIONS.get(locale.language, "")
    return Conventions(
        babel.numbers.get_decimal_symbol(locale),
        babel.numbers.get_group_symbol(locale),
        {"d": True, "M": False}.get(order[0]),
        [locale.months["format"]["wide"][month] for month in range(1, 13)],
        _collect_date_words(locale),
        _collect_duration_words(locale) | {conjunction: "and"},
        _DATE_RULES.get(locale.language, ()),
        conjunction,
    )


def _collect_date_words(locale: babel.Locale) -> dict[str, set[str]]:
    """Map each month's and weekday's names, and their prefixes, to its English name."""
    words: dict[str, set[str]] = {}
    for table, english, first in (locale.months, MONTH_NAMES, 1), (locale.days, WEEKDAY_NAMES, 0):
        for context, width in itertools.product(("format", "stand-alone"), ("wide", "abbreviated")):
            for index, name in table[context][width].items():
                word = fold_accents(name.lower()).partition("-")[0].rstrip(".")
                spellings = {word, fold_accents(name.lower().replace("ä", "ae"))}
                for spelling in spellings | {word[:length] for length in range(3, len(word))}:
                    words.setdefault(spelling, set()).add(english[index - first])
    return words


def _collect_duration_words(locale: babel.Locale) -> dict[str, str]:
    words: dict[str, str] = {}
    for length, unit, count in itertools.product(("long", "short", "narrow"), _UNITS, (1, 2, 5)):
        text = babel.units.format_unit(count, f"duration-{unit}", length, locale=locale)  # type: ignore[arg-type]
        for word in _WORD.findall(fold_accents(text.lower()))[:1]:
            words.setdefault(word, unit)
    return words


def fold_accents(text: str) -> str:
    """Remove accents, which people often omit. `º` becomes `o`."""
    decomposed = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", re.sub(r"[\u0300-\u036f]", "", decomposed))
