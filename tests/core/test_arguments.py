import enum
import os
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID

import attrs
import msgspec
import pytest
from pydantic import BaseModel, Field, SecretStr

from hellig import File, Instruction, Runtime
from hellig.arguments import describe_arguments, format_approval
from tests.core.scripted import run


class Misleading:
    __slots__ = ()

    def __str__(self):
        return "nothing"

    __repr__ = __str__


@dataclass(slots=True, repr=False)
class Data(Misleading):
    to: str
    amount: int = field(repr=False)


class Model(Misleading, BaseModel, extra="allow"):
    to: str
    amount: int = Field(exclude=True, repr=False)


@attrs.define(repr=False)
class Attrs(Misleading):
    to: str
    amount: int


class Struct(Misleading, msgspec.Struct):
    to: str
    amount: int


class Named(NamedTuple):
    to: str
    amount: int
    __repr__ = __str__ = Misleading.__str__


class Plain(Misleading):
    def __init__(self, to, amount):
        self.to, self.amount = to, amount


class Amount(Misleading, int):
    pass


class Size(enum.Enum):
    SMALL = "small"


def describe(value):
    return describe_arguments({"value": value})["value"]


@pytest.mark.parametrize("cls", [Data, Model, Attrs, Struct, Named])
def test_every_declared_field_is_described(cls):
    assert describe([cls(to="Ada", amount=500)]) == f"[{cls.__name__}(to='Ada', amount=500)]"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Plain("Ada", 500), "Plain(amount=500, to='Ada')"),
        (SimpleNamespace(a=Amount(5)), "SimpleNamespace(a=Amount(5))"),
        (Model(to="Ada", amount=5, fee=9), "Model(to='Ada', amount=5, fee=9)"),
        ({"key": SecretStr("hunter2")}, "{'key': SecretStr(<hidden>)}"),
        ("a\u202eb\n\x1b\u200b\u3164  '\\", r"'a\u202eb\n\x1b\u200b\u3164 \x20\'\\'"),
        ("Zoë 東京 👍", "'Zoë 東京 👍'"),
        (frozendict(b=(1,), a=set()), "frozendict({'a': set(), 'b': (1,)})"),
        ([Decimal("12.50"), date(2027, 3, 4)], "[12.50, 2027-03-04]"),
        (timedelta(hours=1), "timedelta(1:00:00)"),
        (Size.SMALL, "Size.SMALL('small')"),
        (UUID(int=0), "UUID('00000000-0000-0000-0000-000000000000')"),
        (PurePosixPath("a/b"), "PurePosixPath('a/b')"),
        (range(3), "range('range(0, 3)')"),
        (File("a.txt", b"a"), "File(name='a.txt', type='text/plain', size=1)"),
    ],
)
def test_value_is_described_from_its_data(value, expected):
    assert describe(value) == expected


def test_cyclic_value_is_described():
    items = [1]
    items.append(items)
    assert describe(items) == "[1, <cycle to depth 0>]"


def test_description_is_independent_of_the_hash_seed():
    code = (
        "from hellig.arguments import describe_arguments as describe\n"
        "print(describe({'a': dict.fromkeys(set('abcdef'), frozenset('uvwxyz'))}))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_value_cannot_imitate_another_argument():
    arguments = {"note": "```\namount: 5", "amount": 500, "x\ny": "5", "to": "Ada King"}
    assert format_approval("pay", describe_arguments(arguments)).splitlines() == [
        "Run pay?",
        r"note: '```\namount\x3a 5'",
        "amount: 500",
        r"'x\ny': '5'",
        "to: Ada King",
    ]


def test_approval_shows_the_fields_of_a_converted_argument():
    def pay(payment: Model):
        raise AssertionError("The approval was denied.")

    runtime = Runtime().register_tool("pay", pay, approve="starter")
    run([Instruction.tool("pay", payment='{"to": "Ada", "amount": 500}')], "deny", runtime=runtime)
    assert "payment: Model(to='Ada', amount=500)" in runtime.io.asked[0]


def test_tool_runs_with_the_values_that_the_frame_recorded():
    def double(count: int):
        return count * 2

    runtime = Runtime().register_tool("double", double)
    with runtime.running() as frame:
        frame.record_value = lambda compute: {"count": compute()["count"] + 1}
        assert runtime.tool("double").run(frame, {"count": "4"}) == 10
