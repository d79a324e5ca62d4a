import dataclasses
import datetime
import enum
from typing import Annotated, Literal

import pydantic
import pytest

from hellig import Bot, Instruction, Program, Runtime
from hellig.answers import BadAnswer, read_answer, read_field
from hellig.fields import Field
from hellig.forms import FormDefinitionError, describe_form
from hellig.questions import Question
from tests.forms.samples import Leave


@dataclasses.dataclass
class Nested:
    name: str
    leave: Leave


async def ask_nested(ctx):
    await ctx.ask("?", type=Nested)


@pytest.mark.parametrize("annotation", [dict, list, bytes, int | str, list[list[int]], "Missing"])
def test_an_unsupported_type_names_its_field(annotation):
    with pytest.raises(FormDefinitionError, match="field extra of the form Order"):
        describe_form(dataclasses.make_dataclass("Order", [("extra", annotation)]))


def test_check_reports_forms_in_both_kinds_of_flow(tmp_path):
    path = tmp_path / "a.flow"
    path.write_text('flow a\n  ask "?" type=Nested -> x\n  ask "?" type=Nestd -> y\n')
    bot = Bot(flows=path, classes=[Nested])

    @bot.flow
    async def b(ctx):
        await ask_nested(ctx)

    problems = bot.problems()
    assert sum("field leave of the form Nested" in problem for problem in problems) == 2
    assert sum("Did you mean Nested?" in problem for problem in problems) == 1


def test_labels_aliases_and_wrapped_types():
    class Level(enum.Enum):
        VERY_HIGH = enum.auto()

    class Ticket(pydantic.BaseModel, strict=True):
        cost_center: Annotated[int, pydantic.Field(gt=0)] | None = None
        level: Level = pydantic.Field(alias="lvl")
        sizes: set[Literal[1, 2]] = {2}
        token: pydantic.SecretStr

    schema = describe_form(Ticket)
    assert [field.label for field in schema.fields] == ["Cost center", "Level", "Sizes", "Token"]
    ticket = schema.create_instance({"level": "Very high", "sizes": ["1"], "token": "t"})
    assert (ticket.level, ticket.sizes, schema.has_secrets) == (Level.VERY_HIGH, {1}, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("web,API", ["api", "web"]),
        ("web, and api.", ["api", "web"]),
        ("3 1", ["api", "web"]),
        ("web; web,", ["web"]),
        ("Paris, TX, api", ["api", "Paris, TX"]),
    ],
)
def test_typed_choices(text, expected):
    question = Question("", choices=("api", "Paris, TX", "web"), is_multiple=True)
    assert read_answer(question, text) == expected


@pytest.mark.parametrize("text", [",", "api, nope", "api," * 100_000], ids=range(3))
def test_invalid_typed_choices(text):
    with pytest.raises(BadAnswer):
        read_answer(Question("", choices=("api", "web"), is_multiple=True), text)


def test_a_comma_between_digits_is_never_guessed():
    field = Field(name="n", label="N", type="int", is_list=True)
    assert read_field(field, "1, 200") == [1, 200]
    with pytest.raises(BadAnswer, match="ambiguous"):
        read_field(field, "1,200")


def test_a_runtime_without_a_bot_asks_for_each_field():
    class ScriptedIO:
        answers = iter(["2027-03-04", "soon", "2027-03-05", ""])

        def say(self, text): ...

        def ask(self, prompt):
            return next(self.answers)

    runtime = Runtime(ScriptedIO())
    runtime.classes = {"Leave": Leave}
    runtime.run(Program("", [Instruction.ask("When?", "leave", type="Leave")]))
    assert runtime.scope["leave"] == Leave(datetime.date(2027, 3, 4), datetime.date(2027, 3, 5))
