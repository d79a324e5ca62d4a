"""A recorded exception is caught and read like the original."""

import dataclasses
import types

import pydantic
import pytest

from hellig.engine.runs.error_codec import describe_error
from hellig.engine.runs.journal import load_result
from hellig.state.runs import JournalEntry
from hellig.state.values import ValueCodec


@dataclasses.dataclass
class Rating:
    score: int


class Slotted(Exception):
    __slots__ = ("code",)

    def __init__(self):
        self.code = 3


def create_local_error():
    class Declined(Exception):
        pass

    return Declined("no")


def create_http_error():
    error = OSError("404")
    error.response = types.new_class("Response")()
    vars(error.response).update(status_code=404, cookie="not-for-the-store")
    return error


def catch_error(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error


@pytest.mark.parametrize(
    ("error", "inspect"),
    [
        (KeyError("k"), type),
        (create_local_error(), repr),
        (create_local_error(), repr),
        (Slotted(), lambda e: e.code),
        (create_http_error(), lambda e: e.response.status_code),
        (FileNotFoundError(2, "missing", "a.txt"), lambda e: (e.errno, e.filename)),
        (catch_error(b"\xff".decode), lambda e: (e.reason, e.start)),
        (ExceptionGroup("all", [KeyError("k")]), lambda e: repr(e.subgroup(KeyError).exceptions)),
        (
            catch_error(pydantic.TypeAdapter(Rating).validate_python, {"score": "x"}),
            lambda e: [(p["type"], p["loc"], p["msg"], p["input"]) for p in e.errors()],
        ),
    ],
)
def test_a_recorded_error_is_caught_and_read_like_the_first(error, inspect):
    values = ValueCodec([], bytes)
    entry = JournalEntry("1", "failed", 0, result=values.dump(describe_error(error, values), []))
    assert b"not-for-the-store" not in entry.result
    for _ in range(2):
        with pytest.raises(type(error)) as caught:
            load_result(entry, values)
        assert (str(caught.value), inspect(caught.value)) == (str(error), inspect(error))
