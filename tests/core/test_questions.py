from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hellig import Instruction, RunError
from hellig.answers import BadAnswer, read_answer, read_default
from hellig.questions import Question, seconds
from tests.core.scripted import run


def test_choices_are_listed_and_asked_again_until_one_fits():
    runtime = run("ask Where? choices=staging,prod -> env", "moon", "3", "PROD")
    assert runtime.io.asked == ["Where?\n1. staging\n2. prod"] * 3
    assert runtime.io.said == ["Please answer staging or prod."] * 2
    assert runtime.scope == {"env": "prod"}


def test_choices_may_come_from_a_list_variable():
    runtime = run("ask Who? choices={people} -> who", "2", people=["Ada", "King, Bo"])
    assert runtime.scope["who"] == "King, Bo"


@pytest.mark.parametrize("people", [["Ada", "King, Bo"], '["Ada", "King, Bo"]'])
def test_a_list_that_became_text_still_gives_its_items_as_choices(people):
    runtime = run("set all {people}\nask Who? choices={all} -> who", "2", people=people)
    assert runtime.scope["who"] == "King, Bo"


@pytest.mark.parametrize("people", [[], None])
def test_an_empty_list_of_choices_ends_the_run(people):
    with pytest.raises(RunError, match="no choices"):
        run("ask Who? choices={people} -> who", people=people)


def test_a_typed_question_is_asked_again():
    runtime = run("ask Many? type=int -> n", "some", "1,500", "1500")
    assert runtime.scope == {"n": 1500}
    assert runtime.io.said[1] == "1,500 is ambiguous. Please write 1500 or 1.5."


@pytest.mark.parametrize("option", ["by=release", "each=release", "by=release answer=yes"])
def test_a_question_for_a_role_fails_closed_behind_a_plain_io(option):
    with pytest.raises(RunError, match="role release"):
        run(f"ask Ship? {option} -> verdict", "yes")


def test_a_question_for_anyone_is_asked():
    assert run("ask Ship? by=anyone timeout=1h -> verdict", "yes").scope == {"verdict": "yes"}


def test_an_answer_given_ahead_is_asked_for_if_it_does_not_fit():
    steps = [Instruction.ask("A?", name, choices="{some}", answer=name) for name in ("x", "z")]
    scope = run(steps, "y", some=["X", "Y"]).scope
    assert (scope["x"], scope["z"]) == ("X", "Y")


@pytest.mark.parametrize(
    ("duration", "expected"),
    [("90s", 90), ("1H30m", 5400), ("7d", 604800), ("0.5", 0.5), (timedelta(hours=1), 3600)],
)
def test_durations(duration, expected):
    assert seconds(duration) == expected


@pytest.mark.parametrize("duration", ["", "soon", "0s", "-1h", "1y", 0, float("nan")])
def test_what_is_no_duration_is_refused(duration):
    with pytest.raises(ValueError, match="not a duration"):
        seconds(duration)


@pytest.mark.parametrize(
    ("choices", "typed", "label"),
    [
        (("Approve", "Deny"), " aPProve ", "Approve"),
        (("Approve", "Deny"), "Deny.", "Deny"),
        (("Approve", "Deny"), "2", "Deny"),
        (("Approve", "Deny"), "2.", "Deny"),
        (("Approve", "Deny"), "２", "Deny"),
        (("3", "1", "2"), "1", "1"),
        (("3", "1", "2"), "1.", "1"),
        (("Don't", "Do it"), "don’t", "Don't"),
        (("Don't", "Do it"), "do\u00a0 it", "Do it"),
        (("Straße", "Weg"), "STRASSE", "Straße"),
        (("a", "A"), "A", "A"),
        (("Go", "Go!"), "go!", "Go!"),
    ],
)
def test_a_choice_is_read_by_label_or_number(choices, typed, label):
    assert read_answer(Question("", choices=choices), typed) == label


@pytest.mark.parametrize("typed", ["", "0", "3", "-1", "1.5", "App", "Approve?", "do not approve"])
def test_anything_else_is_no_choice(typed):
    with pytest.raises(BadAnswer, match="Approve or Deny"):
        read_answer(Question("", choices=("Approve", "Deny")), typed)


@pytest.mark.parametrize("labels", ['"2 hours","4 hours"', "10,20", "$2,$4", "Never,24h"])
def test_number_is_no_index_where_a_label_starts_with_a_digit(labels):
    first, second = labels.replace('"', "").split(",")
    runtime = run(f"ask Which? choices={labels} -> choice", "2", first)
    assert runtime.io.asked[0] == f"Which?\n- {first}\n- {second}"
    assert runtime.io.said == [f"Please answer {first} or {second}."]
    assert runtime.scope["choice"] == first


def test_long_hint_invites_no_index_where_a_label_starts_with_a_digit():
    with pytest.raises(BadAnswer, match="in full, such as 5 GB"):
        read_answer(Question("", choices=tuple(f"{size} GB" for size in range(5, 50))), "7")


def test_a_hint_marks_labels_as_literal_and_stays_short():
    with pytest.raises(BadAnswer) as bad:
        read_answer(Question("", choices=("*a*", "@all")), "x")
    hint = bad.value.hint
    assert [hint[start:end] for start, end, _ in hint.spans] == ["*a*", "@all"]
    with pytest.raises(BadAnswer, match="from 1 to 500"):
        read_answer(Question("", choices=tuple(f"c{n}" for n in range(500))), "x")


@pytest.mark.parametrize(
    ("type", "typed", "value"),
    [
        ("", "  as *typed* ", "  as *typed* "),
        ("int", " 42 ", 42),
        ("int", "−7", -7),
        ("int", "007", 7),
        ("int", "42.", 42),
        ("int", "3.0", 3),
        ("int", "1 500", 1500),
        ("int", "1,500,000", 1500000),
        ("int", "1.500.000", 1500000),
        ("int", "12,34,567", 1234567),
        ("int", "9" * 40, int("9" * 40)),
        ("float", "12", 12.0),
        ("float", "12.50", 12.5),
        ("float", "12,50", 12.5),
        ("float", ".5", 0.5),
        ("float", "0,500", 0.5),
        ("float", "3.142", 3.142),
        ("float", "1,500.25", 1500.25),
        ("float", "1.500,25", 1500.25),
        ("float", "1\u202f500,25", 1500.25),
        ("float", "1e3", 1000.0),
        ("date", "2027-03-04", date(2027, 3, 4)),
        ("date", "2027/3/4", date(2027, 3, 4)),
        ("date", "24/03/2027", date(2027, 3, 24)),
        ("date", "03/24/2027", date(2027, 3, 24)),
        ("date", "4.4.2027", date(2027, 4, 4)),
        ("date", "4 March 2027", date(2027, 3, 4)),
        ("date", "Mar 4th, 2027", date(2027, 3, 4)),
        ("date", "31 December 2027", date(2027, 12, 31)),
        ("email", " Ada@Example.COM ", "Ada@example.com"),
        ("email", "ada@shop.test", "ada@shop.test"),
        ("email", "Ada <ada@example.com>", "ada@example.com"),
    ],
)
def test_typed_answers(type, typed, value):
    got = read_answer(Question("", type=type), typed)
    assert (got, got.__class__) == (value, value.__class__)


@pytest.mark.parametrize(
    ("type", "typed", "hint"),
    [
        ("int", "1,500", "ambiguous"),
        ("int", "1.000", "ambiguous"),
        ("float", "1,500", "ambiguous. Please write 1500 or 1.5."),
        ("float", "10.000", "ambiguous. Please write 10000 or 10."),
        ("int", "2.5", "whole number"),
        ("int", "1 2", "whole number"),
        ("int", "1,2,3", "whole number"),
        ("int", "9" * 100_000, "whole number"),
        ("float", "nan", "a number"),
        ("float", "1e999", "a number"),
        ("float", "10²", "a number"),
        ("float", "12 dollars", "a number"),
        ("date", "03/04/2027", r"ambiguous.*2027-03-04 \(4 March\) or 2027-04-03 \(3 April\)"),
        ("date", "24/03/27", "ambiguous"),
        ("date", "4 March", "day, month and year"),
        ("date", "March 2027", "day, month and year"),
        ("date", "Friday March 2027", "day, month and year"),
        ("date", "2027", "day, month and year"),
        ("date", "2027-02-30", "day, month and year"),
        ("date", "2027-13-01", "day, month and year"),
        ("email", "ada@example", "email address"),
        ("email", "a@example.com b@example.com", "email address"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_or_ambiguous_answer_gets_a_hint(type, typed, hint):
    with pytest.raises(BadAnswer, match=hint):
        read_answer(Question("", type=type), typed)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from([("int", int), ("float", float), ("date", date), ("email", str)]),
    st.text()
    | st.lists(st.sampled_from([*"019-/.,: e@<>T", "2027", "May", "pm", "a.se"])).map("".join),
)
def test_any_text_gives_a_value_of_the_type_or_a_hint(kind, typed):
    try:
        assert isinstance(read_answer(Question("", type=kind[0]), typed), kind[1])
    except BadAnswer as bad:
        assert "Please" in bad.hint


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"type": "int", "default": "5"}, 5),
        ({"type": "int", "default": "none"}, "none"),
        ({"choices": ("Approve", "Deny"), "default": "deny"}, "Deny"),
        ({"choices": ("10", "20"), "default": "1"}, "1"),
        ({"default": 0}, 0),
    ],
)
def test_a_default_binds_as_the_same_answer_would(options, value):
    assert read_default(Question("", **options)) == value
