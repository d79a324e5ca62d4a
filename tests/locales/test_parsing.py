"""Typed numbers, dates and durations, by locale."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import babel.dates
import babel.numbers
import pytest

from hellig.locales.conventions import load_conventions
from hellig.scalars import PARSERS, AmbiguousText, InvalidText

MARCH_4 = date(2027, 3, 4)


def parse(locale, kind, text):
    return PARSERS[kind](text, load_conventions(locale))


@pytest.mark.parametrize(
    ("locale", "kind", "text", "expected"),
    [
        ("de", "int", "2.499", 2499),
        ("de", "float", "2.499", 2499),
        ("de", "float", "2,499", 2.499),
        ("de", "float", "12.5", 12.5),
        ("de", "float", "0.125", 0.125),
        ("de", "decimal", "-1.234.567,89", Decimal("-1234567.89")),
        ("de_CH", "float", "2’499.5", 2499.5),
        ("fr", "float", "2\u202f499,5", 2499.5),
        ("es", "int", "12.000", 12000),
        ("es_MX", "int", "12,000", 12000),
        ("pt_BR", "decimal", "1.500,50", Decimal("1500.50")),
        ("de", "date", "04.03.2027", MARCH_4),
        ("de", "date", "4. März 2027", MARCH_4),
        ("de", "date", "4. Maerz 2027", MARCH_4),
        ("de", "date", "Donnerstag, den 4. März 2027", MARCH_4),
        ("de", "date", "am 4.3.2027", MARCH_4),
        ("de", "date", "2027-03-04", MARCH_4),
        ("de", "date", "4 March 2027", MARCH_4),
        ("es", "date", "el 4 de marzo del 2027", MARCH_4),
        ("es", "date", "mar, 2 mar 2027", date(2027, 3, 2)),
        ("fr", "date", "le 1er aout 2027", date(2027, 8, 1)),
        ("pt", "date", "1º de março de 2027", date(2027, 3, 1)),
        ("en_US", "date", "03/04/2027", MARCH_4),
        ("en_GB", "date", "04/03/2027", MARCH_4),
        ("de", "time", "14 Uhr", time(14)),
        ("de", "time", "14.30 Uhr", time(14, 30)),
        ("fr", "time", "14h30", time(14, 30)),
        ("pt", "time", "às 9h", time(9)),
        ("de", "datetime", "4.3.2027 um 14:30 Uhr", datetime(2027, 3, 4, 14, 30)),
        ("es", "datetime", "4 de marzo de 2027 a las 14:30", datetime(2027, 3, 4, 14, 30)),
        ("fr", "datetime", "jeudi 4 mars 2027 à 14 h 30", datetime(2027, 3, 4, 14, 30)),
        ("de", "datetime", "2027-03-04T14:30", datetime(2027, 3, 4, 14, 30)),
        ("de", "timedelta", "1,5 Stunden", timedelta(minutes=90)),
        ("de", "timedelta", "2 Tage und 3 Std.", timedelta(days=2, hours=3)),
        ("de", "timedelta", "PT1H30M", timedelta(minutes=90)),
        ("es", "timedelta", "2 días y 1 hora", timedelta(days=2, hours=1)),
        ("fr", "timedelta", "1h30m", timedelta(minutes=90)),
        ("pt", "timedelta", "2 semanas", timedelta(weeks=2)),
    ],
)
def test_text_is_read_by_the_locale(locale, kind, text, expected):
    assert parse(locale, kind, text) == expected


@pytest.mark.parametrize(
    ("locale", "kind", "text"),
    [
        ("fr", "float", "2.499"),
        ("de_CH", "float", "2,499"),
        ("de", "int", "2,000"),
        ("de", "date", "04.03.27"),
        ("de", "date", "4.3."),
        ("fr", "date", "4 jui 2027"),
    ],
)
def test_ambiguous_text_is_refused(locale, kind, text):
    with pytest.raises(AmbiguousText):
        parse(locale, kind, text)


@pytest.mark.parametrize(
    ("locale", "kind", "text"),
    [
        ("de", "int", "2,5"),
        ("de", "int", "2.499 oder 3"),
        ("de", "float", "1.2.3"),
        ("de", "float", "3 Mio"),
        ("de", "date", "03.24.2027"),
        ("de", "date", "31.02.2027"),
        ("de", "date", "Montag, 4. März 2027"),
        ("de", "date", "4. bis 6. März 2027"),
        ("de", "date", "nicht am 4. März 2027"),
        ("de", "date", "4. März"),
        ("es", "date", "del 4 al 6 de marzo de 2027"),
        ("fr", "time", "14h à 15h"),
        ("de", "timedelta", "2 Monate"),
        ("es", "timedelta", "2 meses"),
    ],
)
def test_every_token_must_be_used(locale, kind, text):
    with pytest.raises(InvalidText):
        parse(locale, kind, text)


@pytest.mark.parametrize("locale", ["de", "de_AT", "es", "es_419", "fr", "fr_CA", "pt", "pt_PT"])
def test_whatever_cldr_writes_is_read_back(locale):
    for month in range(1, 13):
        for length in ("medium", "long", "full"):
            text = babel.dates.format_date(day := date(2027, month, month % 7 + 1), length, locale)
            assert parse(locale, "date", text) == day, text
    for number in map(Decimal, ["0.5", "2499", "12345.678", "-1234567.25"]):
        assert (
            parse(locale, "decimal", babel.numbers.format_decimal(number, locale=locale)) == number
        )
