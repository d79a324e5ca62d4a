import dataclasses
import datetime
import enum
import json
import re
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from hellig import File, Session
from hellig.flows import Flow
from hellig.llm import OpenAICompiler
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.schemas import describe_tool, format_signature
from hellig.syntax import parse_program
from hellig.tools import Tool
from tests.fakes.openai_rules import strict_faults


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    city: str
    floor: int = 1


class Tree(BaseModel):
    children: list[Tree] = []


@dataclasses.dataclass
class Point:
    x: float


# The annotation, what a model writes under the strict schema, and what the tool then gets.
ARGUMENTS = [
    (int, 3, 3),
    (bool, False, False),
    (int | None, None, None),
    (Annotated[float, Field(gt=0)], 1.5, 1.5),
    (Size, "large", Size.LARGE),
    (Literal[1, "all"], "all", "all"),
    (list[int], [1, 2], [1, 2]),
    (set[str], ["a"], {"a"}),
    (datetime.date, "2027-01-04", datetime.date(2027, 1, 4)),
    (Address, {"city": "Lund", "floor": None}, Address(city="Lund")),
    (list[Point], [{"x": 1}], [Point(1)]),
    (dict[str, int], '{"a": 1}', {"a": 1}),
    (list, '[1, "a"]', [1, "a"]),
    (tuple[int, str], '[1, "a"]', (1, "a")),
    (Tree, '{"children": [{}]}', Tree(children=[Tree()])),
    (Address | Point, '{"x": 2}', Point(2)),
]


def plan_with(model, runtime, function, kwargs):
    """Run a plan that the schema sent allows, and return its result."""
    reply = json.dumps({"steps": [{"tool": "ns.f", "args": kwargs, "var": "got"}]})
    model.will(reply)
    runtime.register_tool("ns.f", function)
    got = Session(OpenAICompiler(runtime, ["ns.f"]), runtime).turn("go").scope["got"]
    schema = model.requests[-1]["response_format"]["json_schema"]["schema"]
    jsonschema.validate(json.loads(reply), schema)
    return got


@pytest.mark.parametrize(("annotation", "written", "received"), ARGUMENTS, ids=str)
def test_every_type_has_a_strict_form_that_reaches_the_tool(
    model, runtime, annotation, written, received
):
    def echo(name: annotation):
        return name

    assert plan_with(model, runtime, echo, {"name": written}) == received


def test_any_argument_may_be_a_variable(model, runtime):
    def measure(file: File, count: int):
        return file.size * count

    runtime.scope |= {"upload": File("a.txt", b"abc"), "n": "2"}
    assert plan_with(model, runtime, measure, {"file": "{upload}", "count": {"var": "n"}}) == 6


def test_a_tool_that_takes_a_date_comes_with_todays(model, runtime):
    def book(day: datetime.date):
        return day

    plan_with(model, runtime, book, {"day": "2027-01-05"})
    listing = model.requests[0]["messages"][-3]["content"]
    assert re.search(r"Today:\n\w+ \d{4}-\d\d-\d\d", listing)


def test_open_keyword_arguments_come_as_json_text(model, runtime):
    got = plan_with(model, runtime, lambda **labels: labels, {"**": '{"team": "ops"}'})
    assert got == {"team": "ops"}


def order(size: Size, count: Annotated[int, Field(ge=1)], to: Address | None = None):
    """Order boxes.

    :param count: How many.
    """


def test_a_signature_shows_types_choices_and_notes():
    assert format_signature(describe_tool(Tool("order", order))).splitlines() == [
        'order(size: "small" | "large", count: int >= 1, '
        "to: {city: str, floor: int = null} | null = null)",
        "  Order boxes.",
        "  count: How many.",
    ]


FULL = PlanSchema(
    {"order": describe_tool(Tool("order", order)), "ping": describe_tool(Tool("ping", lambda: 1))},
    {"writer": "", "critic": ""},
    {"a": Flow("a", "", parse_program('ask "Who?" -> who')), "b": Flow("b")},
)


@pytest.mark.parametrize("plan_schema", [PlanSchema(), FULL])
def test_schemas_follow_the_strict_rules(plan_schema):
    jsonschema.Draft202012Validator.check_schema(plan_schema.build_json_schema())
    assert strict_faults(plan_schema.build_json_schema()) == []


def test_the_lint_catches_what_strict_mode_refuses():
    assert strict_faults({"type": "array", "items": {"type": "object"}}) == [
        "the root must be an object",
        "additionalProperties must be false",
        "every property must be required",
    ]


def test_the_schema_allows_only_what_was_offered():
    def allows(step):
        return jsonschema.Draft202012Validator(FULL.build_json_schema()).is_valid({"steps": [step]})

    args = {"size": "small", "count": {"ask": "How many?"}, "to": None}
    ordering = {"tool": "order", "args": args, "var": None}
    question = {"ask": "?", "choices": None, "type": None, "var": "v"}
    assert allows(ordering)
    assert allows(question)
    assert not allows(ordering | {"tool": "other"})
    assert not allows(ordering | {"args": args | {"size": "huge"}})
    assert not allows(question | {"by": "anyone"})
