"""One parser reads a person's text, as an answer and as a tool's argument."""

import enum
import json
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, BeforeValidator, Field, create_model

from hellig import Agent, RunError, Runtime
from hellig.answers import BadAnswer, read_answer
from hellig.questions import Question
from tests.core.scripted import run

if TYPE_CHECKING:
    from collections.abc import Sequence

    from billing import Invoice

type Count = int
type Name = str
type Many[T] = list[T]
type Invoices = list[Invoice]


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 1000


@cache
def create_tool(annotation):
    def take(value: annotation):
        return value

    return Runtime().register_tool("take", take).tool("take")


def convert(annotation, text):
    return create_tool(annotation).convert("value", text)


@cache
def create_record_type(annotation):
    return create_model("Record", default=(annotation | None, None))


def convert_field(annotation, text):
    return convert(list[create_record_type(annotation)], json.dumps([{"default": text}]))[0].default


def convert_item(annotation, text):
    return convert(list[annotation], [text])[0]


every_path = pytest.mark.parametrize("parse", [convert, convert_field, convert_item])


@every_path
@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (int, "1 500", 1500),
        (float, "12,50", 12.5),
        (Decimal, "1.500,20", Decimal("1500.20")),
        (date, "Thursday, the 4th of March 2027", date(2027, 3, 4)),
        (date, "04-Mar-2027", date(2027, 3, 4)),
        (date, "2027-03-04T00:00:00Z", date(2027, 3, 4)),
        (datetime, "20270304", datetime(2027, 3, 4)),
        (datetime, "March 4, 2027 at 2:30 p.m.", datetime(2027, 3, 4, 14, 30)),
        (datetime, "9am on 4 March 2027", datetime(2027, 3, 4, 9)),
        (datetime, "Thu, 04 Mar 2027 14:30:00 GMT", datetime(2027, 3, 4, 14, 30, tzinfo=UTC)),
        (time, "12:15 am", time(0, 15)),
        (time, "9:00 UTC-5", time(9, tzinfo=timezone(timedelta(hours=-5)))),
        (timedelta, "1h30m", timedelta(minutes=90)),
        (timedelta, "1 day, 2 hours and 5 min", timedelta(hours=26, minutes=5)),
        (timedelta, "P1DT1.5H", timedelta(hours=25.5)),
    ],
)
def test_text_is_parsed(parse, annotation, text, expected):
    assert repr(parse(annotation, text)) == repr(expected)


@every_path
@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        *[(int, text) for text in ("12.000", "1,500", "true", "2-3", "1 20 300")],
        *[(float, text) for text in ("12.000", "NaN", "Infinity", "1e999")],
        *[(date, text) for text in ("4-5 March 2027", "4 5 March 2027", "Friday 4 March 2027")],
        *[(date, text) for text in ("0", "86400", "4 March 2027 14:00", "3/4/2027", "May 12027")],
        *[(datetime, text) for text in ("1700000000", "2027", "2027-03-04 9:00-10:00")],
        *[(datetime, text) for text in ("4 March 2027 9", "4 March 2027 9:00 CST")],
        *[(time, text) for text in ("1430", "9:00-10:00", "13 pm", "25:00")],
        *[(timedelta, text) for text in ("2", "1:30", "1h30", "2-3 hours", "P1M", "1.000 days")],
        (Decimal, "12.000"),
        (Level, "1.000"),
        (Literal[1, 1000], "1.000"),
    ],
)
def test_ambiguous_or_partly_used_text_is_refused(parse, annotation, text):
    with pytest.raises(RunError, match="take cannot take value="):
        parse(annotation, text)


@dataclass
class Booking:
    guests: int = 1
    start: datetime | None = None


class CustomInit(BaseModel):
    start: datetime

    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    ("annotation", "argument", "answer"),
    [
        (Booking, """'{"guests": {answer}}'""", "12.000"),
        (Booking, """'{"start": {answer}}'""", "1700000000"),
        (CustomInit, """'{"start": "{answer}"}'""", "1700000000"),
        (list[int], "{answer}", "5, 12.000"),
        (list[int], "{answer}", "[12.000]"),
        (list[int], "{answer}", "1,500"),
        (list[float], "{answer}", "1,5, 2,5"),
    ],
)
def test_answer_inside_a_structure_is_not_guessed(annotation, argument, answer):
    runtime = Runtime(tools={"take": create_tool(annotation).function})
    with pytest.raises(RunError, match="take cannot take value="):
        run(f"ask Value? -> answer\ntool take value={argument}", answer, runtime=runtime)


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (int | str, "007", "007"),
        (list[int], "80,443", [80, 443]),
        (dict, '{"ratio": 1.250}', {"ratio": 1.25}),
        (Annotated[int, BeforeValidator(lambda text: text.strip("$")), Field(gt=1)], "$5", 5),
        (Count | None, "1 500", 1500),
        (Name, "null", "null"),
        (Many[date], "4 March 2027", [date(2027, 3, 4)]),
    ],
)
def test_annotation_keeps_its_meaning(annotation, text, expected):
    assert convert(annotation, text) == expected


def test_model_class_keeps_its_own_validator():
    record_type = create_record_type(datetime)
    convert(record_type, "{}")
    assert record_type(default=0).default == datetime(1970, 1, 1, tzinfo=UTC)


def test_names_imported_under_type_checking_are_accepted():
    def take(invoice: Invoice, invoices: Invoices, counts: Sequence[int], extra: Invoice | None):
        return invoice, invoices, counts, extra

    def reply(prompt, invoice: Invoice) -> Invoice:
        return invoice

    runtime = Runtime(tools={"take": take}).register_agent(Agent("echo", "", reply))
    source = "tool take invoice={invoice} invoices={items} counts=1,2 extra={invoice} -> result"
    invoice = Booking()
    scope = run(source, runtime=runtime, invoice=invoice, items=[invoice]).scope
    assert scope["result"] == (invoice, [invoice], [1, 2], invoice)
    assert runtime.agents["echo"].respond("", invoice=invoice) is invoice


def test_formatted_values_round_trip():
    generator = random.Random(1)
    for _ in range(300):
        moment = datetime(1950, 1, 1) + timedelta(minutes=generator.randrange(70_000_000))
        for pattern in ("%Y-%m-%d", "%d %B %Y", "%a, %b %d, %Y", "%Y%m%d", "%G-W%V-%u"):
            assert convert(date, moment.strftime(pattern)) == moment.date()
            for suffix in (" %H:%M", " at %I:%M %p"):
                assert convert(datetime, moment.strftime(pattern + suffix)) == moment
        aware = moment.replace(
            tzinfo=timezone(timedelta(minutes=generator.randrange(-48, 56) * 15))
        )
        assert convert(datetime, aware.isoformat()) == convert(datetime, str(aware)) == aware
        duration = timedelta(microseconds=generator.randrange(-(10**13), 10**13))
        assert convert(timedelta, str(duration)) == duration
        number = Decimal(generator.randrange(-(10**12), 10**12)).scaleb(-2)
        for separators in (",.", ".,", " ,", "'."):
            text = f"{number:,}".translate(str.maketrans(",.", separators))
            assert convert(Decimal, text) == number


def test_extra_token_in_a_date_is_refused():
    generator = random.Random(2)
    for _ in range(500):
        tokens = generator.choice(["24 March 2027", "March 24 2027", "2027-03-24"]).split()
        extra = generator.choice(["5", "25", "2028", "April", "Friday", "or", "5-", "9:00"])
        tokens.insert(generator.randint(0, len(tokens)), extra)
        with pytest.raises(BadAnswer):
            read_answer(Question("", type="date"), " ".join(tokens))


@pytest.mark.parametrize("annotation", [int, float, date])
def test_answer_and_argument_agree(annotation):
    generator = random.Random(3)
    tokens = ["1", "12", "000", "500", "2027", ".", ",", " ", "-", "/", "e", "May", "true"]
    for _ in range(1500):
        text = "".join(generator.choices(tokens, k=generator.randint(1, 5)))
        try:
            expected = read_answer(Question("", type=annotation.__name__), text)
        except BadAnswer:
            with pytest.raises(RunError):
                convert(annotation, text)
        else:
            assert convert(annotation, text) == expected
