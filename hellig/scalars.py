"""Parsers for numbers, dates, times and durations as people type them.

Each `parse_*` function consumes the whole text or raises `InvalidText`. Where conventions differ
(decimal separator, order of day and month), it follows its `conventions`. If those prefer neither,
it accepts only text that has one interpretation.
"""

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from hellig.locales import define_message, translate
from hellig.locales.conventions import MONTH_NAMES, NEUTRAL, WEEKDAY_NAMES, Conventions

MAX_LENGTH = 400  # Above any number, date or email address, and short enough to parse at once.

_UNIT_SECONDS = {
    name: seconds
    for names, seconds in {
        "w wk wks week weeks": Decimal(604800),
        "d day days": Decimal(86400),
        "h hr hrs hour hours": Decimal(3600),
        "m min mins minute minutes": Decimal(60),
        "s sec secs second seconds": Decimal(1),
        "ms millisecond milliseconds": Decimal("0.001"),
    }.items()
    for name in names.split()
}

_INT_HINT = define_message("Please answer with a whole number, such as 42.")
_NUMBER_HINT = define_message("Please answer with a number, such as 12.5.")
_DATE_HINT = define_message(
    "Please answer with one date that has day, month and year, such as 2027-03-24 or 24 March 2027."
)
_TIME_HINT = define_message("Please answer with one time of day, such as 14:30 or 2:30 pm.")
_DATETIME_HINT = define_message("Please answer with one date and time, such as 2027-03-24 14:30.")
_DURATION_HINT = define_message(
    "Please answer with a length of time and its unit, such as 90 minutes or 1h30m."
)

_KEYBOARD_VARIANTS = str.maketrans("‘’“”−‑", "''\"\"--", "\ufe0f\u200b\u200e\u200f\ufeff")
_NUMBER = re.compile(
    r"""(?P<sign>[-+]?)
    (?P<whole>\d* | [1-9]\d{0,2}(?P<group>[ ,.'_])(?:(?:\d{3}(?P=group))*|(?:\d{2},)+(?<=,))\d{3})
    (?:(?P<point>[.,])(?P<fraction>\d+))?
    (?P<exponent>[eE][-+]?\d{1,3})?""",
    re.VERBOSE,
)

_DAY = r"(?:the )?(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]{3,9})"
_YEAR = r"(?P<year>[1-9]\d{3})"
_GAP = r"(?:[-/]|\.?,? ?)"
_SEPARATOR = r"(?P<separator>[-/. ]|\. | [-/] )"
_DATE_FORMATS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}{_SEPARATOR}(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
        rf"(?=19|2[01]){_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        rf"{_DAY}(?: of |{_GAP}){_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}(?!\d){_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}",
    )
]
_DAY_FIRST = re.compile(rf"(?P<day>\d\d?){_SEPARATOR}(?P<month>\d\d?)(?P=separator){_YEAR}")
_MONTH_FIRST = re.compile(rf"(?P<month>\d\d?){_SEPARATOR}(?P<day>\d\d?)(?P=separator){_YEAR}")
_ORDERED_FORMATS = {True: [_DAY_FIRST], False: [_MONTH_FIRST], None: [_DAY_FIRST, _MONTH_FIRST]}
_WEEKDAY_FORMATS = [
    re.compile(r"(?P<weekday>[a-z]{3,9})\.?,? (?P<date>.+)"),
    re.compile(r"(?P<date>.+?),? \(?(?P<weekday>[a-z]{3,9})\)?"),
]
_ISO_WEEK_DATE = re.compile(r"\d{4}-w\d\d-\d")
_ISO_BASIC_DATETIME = re.compile(r"\d{8}t\d{4}(?:\d\d)?(?:z|[-+]\d{4})?")
_DATE_WITHOUT_CENTURY = re.compile(r"\d{1,2}[-./]\d{1,2}(?:[-./]\d{1,2})?")

_TIME = r"""
    (?: (?P<noon>noon) | (?P<hour>\d\d?)
        (?: (?::|\.(?=\d\d\ ?[ap])) (?P<minute>\d\d)
            (?: :(?P<second>\d\d) (?:\.(?P<fraction>\d{1,9}))? )? )?
        (?: \ ?(?P<meridiem>[ap])\.?m\.? )? )
    (?: \ ?(?P<utc>z|utc|gmt) )?
    (?: \ ?(?P<sign>[-+]) (?P<offset_hours>\d\d?) (?: :?(?P<offset_minutes>[0-5]\d) )? )?
"""
_TIME_FORMAT = re.compile(_TIME, re.VERBOSE)
_DATETIME_FORMATS = [
    re.compile(rf"(?P<date>.+?) (?: (?<=\d)(?P<iso>t) | ,?\ (?:at\ )? ) {_TIME}", re.VERBOSE),
    re.compile(rf"{_TIME} ,?\ (?:on\ )? (?P<date>.+)", re.VERBOSE),
]

_DURATION_TERM = re.compile(r"(\d[\d.,]*(?: \d{3})*|\.\d+) ?([a-z]+)(?:,? and |,? )?")
_CLOCK_DURATION = re.compile(
    r"(?:(-?\d{1,9}) ?d(?:ays?)?,? )?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,6})?)"
)
_ISO_DURATION = re.compile(
    r"p(?=.)(?:(?P<w>N)w)?(?:(?P<d>N)d)?(?:t(?=.)(?:(?P<h>N)h)?(?:(?P<m>N)m)?(?:(?P<s>N)s)?)?".replace(
        "N", r"\d+(?:\.\d+)?"
    )
)


class InvalidText(ValueError):
    """The text is not a value of the expected type. `hint` tells its author what is."""

    def __init__(self, hint: str) -> None:
        super().__init__(hint)
        self.hint = hint


class AmbiguousText(InvalidText):
    """The text has more than one interpretation."""


def normalize_text(text: str) -> str:
    """Undo what keyboards vary: spacing, curly quotes and the encoding of accents."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_KEYBOARD_VARIANTS).split())


def parse_decimal(text: str, conventions: Conventions = NEUTRAL) -> Decimal:
    return _parse_number(_prepare_text(text), _NUMBER_HINT, conventions)


def parse_int(text: str, conventions: Conventions = NEUTRAL) -> int:
    if (number := _parse_number(_prepare_text(text), _INT_HINT, conventions)) != int(number):
        raise InvalidText(translate(_INT_HINT))
    return int(number)


def parse_float(text: str, conventions: Conventions = NEUTRAL) -> float:
    if not math.isfinite(number := float(parse_decimal(text, conventions))):
        raise InvalidText(translate(_NUMBER_HINT))
    return number


def parse_date(text: str, conventions: Conventions = NEUTRAL) -> date:
    """A time of day is refused, except midnight, which is how programs often write a date."""
    text = _prepare_text(text)
    dates = {
        value.date() for value in _read_datetimes(text, conventions) if value.time() == time.min
    }
    return _select_date(text, dates, _DATE_HINT, conventions)


def parse_datetime(text: str, conventions: Conventions = NEUTRAL) -> datetime:
    """A date alone gives its midnight. The result is naive unless `text` has a UTC offset."""
    text = _prepare_text(text)
    return _select_date(text, _read_datetimes(text, conventions), _DATETIME_HINT, conventions)


def parse_time(text: str, conventions: Conventions = NEUTRAL) -> time:
    text = conventions.list_date_readings(_prepare_text(text))[0]
    match = _TIME_FORMAT.fullmatch("0:00" if text == "midnight" else text)
    if not match or (value := _build_time(match)) is None:
        raise InvalidText(translate(_TIME_HINT))
    return value


def parse_timedelta(text: str, conventions: Conventions = NEUTRAL) -> timedelta:
    """Every amount needs a unit. Months and years are refused, since their lengths vary."""
    if not _ISO_DURATION.fullmatch((text := _prepare_text(text)).removeprefix("-")):
        text = conventions.rewrite_duration(text)
    if match := _CLOCK_DURATION.fullmatch(text):
        days, hours, minutes, seconds = (Decimal(part or 0) for part in match.groups())
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    else:
        total = _sum_duration_terms(text.removeprefix("-"), conventions) * (
            -1 if text[:1] == "-" else 1
        )
    try:
        return timedelta(microseconds=round(total * 1_000_000))
    except OverflowError:
        raise InvalidText(translate(_DURATION_HINT)) from None


PARSERS: dict[str, Callable[[str, Conventions], Any]] = {
    "int": parse_int,
    "float": parse_float,
    "decimal": parse_decimal,
    "date": parse_date,
    "datetime": parse_datetime,
    "time": parse_time,
    "timedelta": parse_timedelta,
}


def _prepare_text(text: str) -> str:
    """Return `text` in lower case without a final period, or "" if it exceeds `MAX_LENGTH`."""
    return normalize_text(text).lower().removesuffix(".") if len(text) <= MAX_LENGTH else ""


def _parse_number(text: str, hint: str, conventions: Conventions) -> Decimal:
    match = _NUMBER.fullmatch(text)
    if not match or not (match["whole"] or match["fraction"]):
        raise InvalidText(translate(hint))
    sign, whole, group, point, fraction, exponent = match.groups("")
    digits = whole.replace(group, "")
    if (group and group == point) or (digits and not digits.isdecimal()):
        raise InvalidText(translate(hint))
    may_be_grouped = not (group or exponent) and 0 < len(whole) <= 3 and int(whole[0]) > 0
    if may_be_grouped and len(fraction) == 3:
        if point == conventions.group_symbol:
            return Decimal(f"{sign}{whole}{fraction}")
        if _is_ambiguous_point(point, fraction, conventions):
            point = conventions.decimal_symbol or "."
            smaller = f"{sign}{whole}{point}{fraction}".rstrip("0").rstrip(point)
            raise _create_ambiguity_error(text, f"{sign}{whole}{fraction}", smaller)
    return Decimal(f"{sign}{digits or 0}.{fraction}{exponent}")


def _is_ambiguous_point(point: str, fraction: str, conventions: Conventions) -> bool:
    """Return whether the separator before the three digits `fraction` may mark thousands."""
    if conventions.decimal_symbol:
        return point != conventions.decimal_symbol or int(fraction) == 0
    # A point is a decimal point, as in 3.142, unless a trailing zero suggests thousands.
    return point == "," or int(fraction[-1]) == 0


def _create_ambiguity_error(text: str, first: str, second: str) -> AmbiguousText:
    return AmbiguousText(
        translate(
            "{text} is ambiguous. Please write {first} or {second}.",
            text=text,
            first=first,
            second=second,
        )
    )


def _select_date[T: date](text: str, candidates: set[T], hint: str, conventions: Conventions) -> T:
    if len(candidates) == 1:
        return candidates.pop()
    if candidates:
        days = sorted(date(value.year, value.month, value.day) for value in candidates)
        options = [f"{day} ({day.day} {conventions.month_names[day.month - 1]})" for day in days]
        raise _create_ambiguity_error(text, options[0], options[-1])
    if _DATE_WITHOUT_CENTURY.fullmatch(text):
        raise AmbiguousText(
            translate(
                "{text} is ambiguous. Please give the full year too, such as 2027-03-24 or "
                "24 March 2027.",
                text=text,
            )
        )
    raise InvalidText(translate(hint))


def _read_datetimes(text: str, conventions: Conventions) -> set[datetime]:
    readings = conventions.list_date_readings(text)
    return {value for own in readings for value in _find_datetimes(own, conventions.is_day_first)}


def _find_datetimes(text: str, is_day_first: bool | None) -> set[datetime]:
    """Return every interpretation of `text` as a date with an optional time."""
    if _ISO_BASIC_DATETIME.fullmatch(text):
        with contextlib.suppress(ValueError):
            return {datetime.fromisoformat(text.upper())}
    candidates = {datetime.combine(day, time.min) for day in _find_dates(text, is_day_first)}
    for pattern in _DATETIME_FORMATS:
        if (match := pattern.fullmatch(text)) and (value := _build_time(match)) is not None:
            candidates |= {
                datetime.combine(day, value) for day in _find_dates(match["date"], is_day_first)
            }
    return candidates


def _find_dates(text: str, is_day_first: bool | None) -> set[date]:
    """Return every interpretation of `text` as a date. A weekday must agree with it."""
    weekday = None
    for pattern in _WEEKDAY_FORMATS:
        match = pattern.fullmatch(text)
        if match and (weekday := _find_name(match["weekday"], WEEKDAY_NAMES)):
            text = match["date"]
            break
    dates = set()
    if _ISO_WEEK_DATE.fullmatch(text):
        with contextlib.suppress(ValueError):
            dates.add(date.fromisoformat(text.upper()))
    for pattern in (*_DATE_FORMATS, *_ORDERED_FORMATS[is_day_first]):
        if match := pattern.fullmatch(text):
            month = match["month"]
            month_number = int(month) if month.isdecimal() else _find_name(month, MONTH_NAMES)
            with contextlib.suppress(ValueError):
                dates.add(date(int(match["year"]), month_number, int(match["day"])))
    return {day for day in dates if not weekday or day.isoweekday() == weekday}


def _find_name(prefix: str, names: tuple[str, ...]) -> int:
    """Return the 1-based index of the name that starts with `prefix`, or 0."""
    return next((index for index, name in enumerate(names, 1) if name.startswith(prefix)), 0)


def _build_time(match: re.Match[str]) -> time | None:
    """Return the time in a match of `_TIME`, or None if it is incomplete or out of range."""
    parts = match.groupdict("")
    hour = 12 if parts["noon"] else int(parts["hour"])
    if parts["meridiem"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if parts["meridiem"] == "p" else 0)
    elif not (parts["noon"] or parts["minute"]):
        return None
    zone = UTC if parts["utc"] else None
    if parts["sign"]:
        offset = timedelta(
            hours=int(parts["offset_hours"]), minutes=int(parts["offset_minutes"] or 0)
        )
        # `9:00-10:00` is a range, not a time with a UTC offset.
        is_range = parts["sign"] == "-" and not (zone or parts["second"] or parts.get("iso"))
        if is_range or offset > timedelta(hours=14):
            return None
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    microsecond = int(parts["fraction"].ljust(6, "0")[:6])
    try:
        return time(hour, int(parts["minute"] or 0), int(parts["second"] or 0), microsecond, zone)
    except ValueError:
        return None


def _sum_duration_terms(text: str, conventions: Conventions) -> Decimal:
    if match := _ISO_DURATION.fullmatch(text):
        terms = [(Decimal(amount), unit) for unit, amount in match.groupdict("0").items()]
    elif text and not _DURATION_TERM.sub("", text):
        pairs = _DURATION_TERM.findall(text)
        terms = [
            (_parse_number(amount, _DURATION_HINT, conventions), unit) for amount, unit in pairs
        ]
    else:
        raise InvalidText(translate(_DURATION_HINT))
    sizes = [_UNIT_SECONDS.get(unit, Decimal(0)) for _, unit in terms]
    # Units must descend: `2 hours, 3 hours` is a list, not a sum.
    if not all(sizes) or sizes != sorted(set(sizes), reverse=True):
        raise InvalidText(translate(_DURATION_HINT))
    return sum((amount * _UNIT_SECONDS[unit] for amount, unit in terms), Decimal(0))
