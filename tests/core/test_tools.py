import enum
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Literal, TypedDict

import pytest
from pydantic import BaseModel

from hellig import File, Instruction, RunError, Runtime
from tests.core.scripted import run


class Size(enum.Enum):
    SMALL = "small"


class Order(BaseModel):
    count: int


@dataclass
class Point:
    x: int


@dataclass
class Claim:
    receipt: File


@dataclass
class Invoice:
    total: OnlyForCheckers  # noqa: F821


class Row(TypedDict):
    id: int


def received(annotation, written, **scope):
    def take(it):
        return it

    if annotation is not None:
        take.__annotations__ = {"it": annotation}
    runtime = Runtime().register_tool("take", take)
    return run([Instruction.tool("take", "got", it=written)], runtime=runtime, **scope).scope["got"]


@pytest.mark.parametrize(
    ("annotation", "written", "expected"),
    [
        (None, "007", "007"),
        (None, 7, "7"),
        (str, "true", "true"),
        (int, "7", 7),
        ("int", "7", 7),
        (int | None, "null", None),
        (float, "1.5", 1.5),
        (bool, "false", False),
        (bool, "yes", True),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], "1, 2", [1, 2]),
        (list[str], ["a", "b"], ["a", "b"]),
        (date, "2027-03-24", date(2027, 3, 24)),
        (Size, "small", Size.SMALL),
        (Literal[1, 2], "2", 2),
        (Order, '{"count": 2}', Order(count=2)),
        (Point, '{"x": 2}', Point(2)),
        (Row, '{"id": 2}', {"id": 2}),
        (list[Row] | None, '[{"id": 2}]', [{"id": 2}]),
        (Iterable[str], "ab,cd", ["ab", "cd"]),
        (Collection[int] | None, "12,3", [12, 3]),
        (list[Literal[1, 2]], "1,2", [1, 2]),
    ],
)
def test_an_argument_is_converted_by_its_annotation(annotation, written, expected):
    got = received(annotation, written)
    assert (got, type(got)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(list[str], ["a, b", "c"]), (Order, Order(count=1)), (File, File("a.txt", b"a"))],
)
def test_a_variable_passed_whole_keeps_its_value(annotation, value):
    assert received(annotation, "{value}", value=value) == value


@pytest.mark.parametrize("typed", ['x", "admin": "yes', '1, "admin": 1', "C:\\new\nå", "{a}"])
@pytest.mark.parametrize("written", ['{"city": "{city}"}', '{"city": {city}}'])
def test_what_was_typed_stays_one_value_in_a_json_argument(written, typed):
    assert received(dict, written, city=typed, a="1") == {"city": typed}
    assert json.loads(received(str, written, city=typed, a="1")) == {"city": typed}


@pytest.mark.parametrize(
    ("written", "value", "expected"),
    [
        ('{"n":{it}, "m": "{other}"}', "5", '{"n":5, "m": "{other}"}'),
        ('["a", {it}]', ["b", None], '["a", ["b", null]]'),
        ("[{it}]", "prod", "[prod]"),
        ('[ops] "{it}"', 'a"b', '[ops] "a"b"'),
    ],
)
def test_the_rest_of_an_argument_stays_as_written(written, value, expected):
    assert received(str, written, it=value) == expected


@pytest.mark.parametrize(
    ("annotation", "written", "cause"),
    [(int, "seven", "whole number"), (Size, "huge", "'small'"), (Order, "{}", "count")],
)
def test_a_value_that_does_not_fit_names_the_tool_the_argument_and_the_cause(
    annotation, written, cause
):
    with pytest.raises(RunError, match=f"take cannot take it=.*{cause}"):
        received(annotation, written)


@pytest.mark.parametrize(
    ("source", "cause"), [("tool add a=1", "needs b"), ("tool add a=1 b=2 c=3", "no argument c")]
)
def test_wrong_arguments_are_named(source, cause):
    with pytest.raises(RunError, match=cause):
        run(source, runtime=Runtime().register_tool("add", lambda a, b: a + b))


def test_annotated_keyword_arguments_are_converted():
    def add(**amounts: int):
        return sum(amounts.values())

    runtime = Runtime().register_tool("add", add)
    assert run("tool add a=1 b=2 -> total", runtime=runtime).scope["total"] == 3


def test_an_unknown_tool_is_a_key_error():
    with pytest.raises(KeyError, match="Unknown tool add"):
        run("tool add")


@pytest.mark.parametrize("name", ["name", "var", "self", "kwargs", "frame", "op"])
def test_an_argument_may_have_any_name(name):
    runtime = Runtime().register_tool("take", lambda **given: given)
    assert run(f"tool take {name}=x -> got", runtime=runtime).scope["got"] == {name: "x"}


def test_a_tool_argument_called_name_can_be_given_in_python():
    assert Instruction.tool("greet", var="v", name="Ada").args["kwargs"] == {"name": "Ada"}


def test_a_tool_put_straight_into_tools_works():
    runtime = Runtime()
    runtime.tools["two"] = lambda: 2
    assert run("tool two -> n", runtime=runtime).scope["n"] == 2


def test_an_async_tool_sees_the_run_and_its_error_reaches_the_caller():
    runtime = Runtime()

    async def fail():
        runtime.io.say(runtime.scope["word"])
        raise LookupError("gone")

    with pytest.raises(LookupError, match="gone"):
        run("tool fail\nsay never", runtime=runtime.register_tool("fail", fail), word="trying")
    assert runtime.io.said == ["trying"]


class Ops(Runtime):
    def _op_ship(self):
        self.tools["deploy"]("api", replicas=2)


def guarded(approve):
    calls = []

    def deploy(service, replicas: int):
        calls.append((service, replicas))

    return Ops().register_tool("deploy", deploy, approve=approve), calls


BOTH_WAYS = pytest.mark.parametrize("source", ["tool deploy service=api replicas=2", "ship"])


@BOTH_WAYS
def test_approval_shows_the_exact_arguments_and_then_runs_them(source):
    runtime, calls = guarded("starter")
    run(source, "ok", "approve", runtime=runtime)
    assert runtime.io.asked == ["Run deploy?\nservice: api\nreplicas: 2\n1. Approve\n2. Deny"] * 2
    assert calls == [("api", 2)]


@BOTH_WAYS
def test_a_denied_tool_does_not_run_and_neither_does_the_rest(source):
    runtime, calls = guarded("starter")
    run(f"{source}\nsay Deployed", "deny", runtime=runtime)
    assert (calls, runtime.io.said) == ([], ["Denied: deploy did not run."])


@BOTH_WAYS
def test_approval_by_a_role_fails_closed_behind_a_plain_io(source):
    runtime, calls = guarded("release")
    with pytest.raises(RunError, match="role release"):
        run(source, "Approve", runtime=runtime)
    assert (calls, runtime.io.asked) == ([], [])


def test_approval_hides_no_argument_given_by_position():
    class Many(Runtime):
        def _op_wipe(self):
            self.tools["wipe"]("cache", "backups", env="staging")

    runtime = Many().register_tool("wipe", lambda first, *more, env: None, approve="starter")
    run([Instruction("wipe")], "deny", runtime=runtime)
    assert runtime.io.asked[0].startswith("Run wipe?\nfirst: cache\n1: backups\nenv: staging\n")


@pytest.mark.parametrize(
    "search", [lambda tenant, word: (tenant, word), lambda word, **more: (more["tenant"], word)]
)
def test_what_a_partial_has_bound_is_no_argument(search):
    runtime = Runtime().register_tool("search", partial(search, tenant="acme"))
    assert list(runtime.tool("search").parameters) == ["word"]
    assert run("tool search word=a -> got", runtime=runtime).scope["got"] == ("acme", "a")
    with pytest.raises(RunError, match="has no argument tenant"):
        run("tool search word=a tenant=other", runtime=runtime)


@pytest.mark.parametrize(
    ("annotation", "written", "value", "expected"),
    [
        (str | None, "{v}", None, None),
        (int | str, "{v}", 5, 5),
        (int | float, "{v}", 5.0, 5.0),
        (str | None, "{v}", 5, "5"),
        (None, "{v}", None, "None"),
        (str, "{v}", Size.SMALL, "small"),
        (list[Size], '["{v}"]', Size.SMALL, [Size.SMALL]),
        (dict, '{"at": {v}}', Point(2), {"at": {"x": 2}}),
        (dict, '{"at": {v}}', {Size.SMALL}, {"at": ["small"]}),
    ],
)
def test_a_variable_reaches_a_tool_as_what_it_is(annotation, written, value, expected):
    assert repr(received(annotation, written, v=value)) == repr(expected)


def test_none_is_no_list_of_one_word():
    with pytest.raises(RunError, match="valid list"):
        received(list[str], "{v}", v=None)


@pytest.mark.parametrize(
    ("wanted", "same"), [("small", True), ("SMALL", True), ("{size}", True), ("big", False)]
)
def test_an_enum_is_compared_by_its_value_or_name(wanted, same):
    said = run(f"if size == {wanted}\n  say {{size}}", size=Size.SMALL).io.said
    assert said == ["small"] * same


def test_a_choice_among_enums_is_one_that_a_tool_takes():
    chosen = run("ask Size? choices={sizes} -> size", "1", sizes=list(Size)).scope["size"]
    assert received(Size, chosen) is Size.SMALL


@pytest.mark.parametrize("record", [Claim(File("a.txt", b"")), Invoice(3)])
def test_a_dataclass_passes_between_tools_whatever_its_fields(record):
    assert received(type(record), "{v}", v=record) is record
    assert received(type(record) | None, "{v}", v=record) is record
