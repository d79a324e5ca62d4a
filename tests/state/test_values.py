"""A stored value loads as the same data, and a damaged one runs nothing."""

import collections
import dataclasses
import datetime
import decimal
import enum
import os
import pathlib
import pickle
import sys
import threading
import typing
import uuid
import zoneinfo

import pydantic
import pytest

from hellig.secrets import protect
from hellig.state.values import (
    ClassChangedError,
    UnreadableError,
    UnstorableError,
    ValueCodec,
    find_file_ids,
)
from hellig.text import Text, literal
from hellig.values import Answers, File

if typing.TYPE_CHECKING:
    from nowhere import Hidden


class Size(enum.Enum):
    SMALL = "s"


@dataclasses.dataclass
class Line:
    size: Size


class Order(pydantic.BaseModel):
    lines: list[Line]


@dataclasses.dataclass
class Report:
    hidden: Hidden
    line: Line


@dataclasses.dataclass
class QuotedReport:
    hidden: "Hidden"  # noqa: UP037
    line: "dict[Hidden, Line]"  # noqa: UP037


class Page[T](pydantic.BaseModel):
    items: list[T]


type Lines = list[Line]
type Tree[T] = T | list[Tree[T]]
type PartlyHidden = dict[Hidden, Line]


class Node:
    def __init__(self, parent=None):
        self.parent, self.children = parent, []


class Tags(list):
    pass


class Email(str):
    pass


class Labels(set):
    pass


class Connection:
    def __init__(self, host):
        self.host, self.lock = host, threading.Lock()

    def __getstate__(self):
        return {"host": self.host}

    def __setstate__(self, state):
        self.__init__(state["host"])


class Profile(pydantic.BaseModel, extra="allow"):
    name: str = ""
    site: pydantic.HttpUrl | None = None
    _visits: int = 0


class CreatesDirectory:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def create_codec(*annotations, files=None):
    return ValueCodec(annotations, (files or {}).get)


def round_trip(value, *annotations):
    return create_codec(*annotations).load(create_codec(*annotations).dump(value, []))


@pytest.mark.parametrize(
    "value",
    [
        *("", "a", "é\ud800", "x" * 255, "x" * 256, 7, None, b"\x8c\x01a\x94."),
        {"a": [1, 2.5, None, True, b"\0"], ("b",): {frozenset("c")}},
        frozendict(a=frozendict(b=1)),
        datetime.datetime(2030, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
        datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC),
        decimal.Decimal("1.10"),
        uuid.UUID(int=7),
        pathlib.PurePosixPath("a/b"),
        collections.defaultdict(list, a=[1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_standard_values_load_without_registration(value):
    assert repr(round_trip(value)) == repr(value)


def test_text_and_answers_keep_their_metadata():
    text = literal("*not bold*")
    assert round_trip(text).spans == round_trip([text])[0].spans == text.spans != ()
    assert str(round_trip(Answers({"slack:U1": 3}, {"slack:U1": "Ada"}))) == "Ada: 3"


@pytest.mark.parametrize(
    "annotation",
    [
        list[Order] | None,
        Lines,
        Tree[Line],
        PartlyHidden,
        Report,
        QuotedReport,
        Page[Line],
        frozendict[str, Line],
        typing.NewType("Final", Line),
        typing.Annotated[Line, {"unhashable": []}],
        typing.TypedDict("Wrapper", {"line": Line}),
    ],
    ids=str,
)
def test_an_annotation_registers_its_classes_and_those_of_their_fields(annotation):
    assert round_trip([Line(Size.SMALL)], annotation) == [Line(Size.SMALL)]


def test_literals_generic_models_and_type_checking_fields_round_trip():
    assert round_trip(Size.SMALL, typing.Literal[Size.SMALL]) is Size.SMALL
    for value in (Page[Line](items=[Line(Size.SMALL)]), Report(1, Line(Size.SMALL))):
        assert round_trip(value, type(value)) == value


def test_an_unregistered_class_is_refused_until_it_is_registered():
    codec, blob = create_codec(), create_codec(Line).dump(Line(Size.SMALL), [])
    with pytest.raises(UnstorableError, match=r"Line is not a class that the app names.*Bot\(cl"):
        codec.dump(Line(Size.SMALL), [])
    with pytest.raises(ClassChangedError, match="Line"):
        codec.load(blob)
    codec.register(Line)
    assert codec.load(blob) == Line(Size.SMALL)


def test_cycles_and_shared_references_survive():
    root = Node()
    root.children += [Node(root)] * 2
    loaded = round_trip(root, Node)
    assert loaded.children[0] is loaded.children[1]
    assert loaded.children[0].parent is loaded


@pytest.mark.parametrize("value", [Tags("ab"), Email("a@example.com"), Labels("a")], ids=repr)
def test_a_subclass_of_a_builtin_keeps_its_contents_and_attributes(value):
    value.source = "form"
    loaded = round_trip(value, type(value))
    assert (type(loaded), loaded, loaded.source) == (type(value), value, "form")


def test_a_class_keeps_its_own_pickling_hooks():
    loaded = round_trip(Connection("db"), Connection)
    assert (loaded.host, loaded.lock.locked()) == ("db", False)


def test_a_model_keeps_extra_private_and_unset_fields():
    profile = Profile(site="https://example.com/a", nickname="Ada")
    profile._visits = 3
    loaded = round_trip(profile, Profile)
    assert (loaded, loaded.model_fields_set, loaded._visits) == (profile, {"site", "nickname"}, 3)


def test_a_root_model_round_trips():
    class Numbers(pydantic.RootModel[list[int]]):
        pass

    assert round_trip(Numbers([1, 2]), Numbers) == Numbers([1, 2])


def test_an_unpicklable_value_is_refused():
    with pytest.raises(UnstorableError, match="generator"):
        create_codec().dump({"rows": (n for n in "ab")}, [])


@pytest.mark.parametrize(
    "wrap", [str, literal, str.encode, lambda s: {s: 1}, Line, lambda s: File(s, b"")]
)
def test_a_credential_is_refused_and_not_rewritten(wrap):
    protect(secret := "sk-inside-a-stored-value")
    new_files = []
    with pytest.raises(UnstorableError, match="holds a credential") as caught:
        create_codec(Line).dump(wrap(f"KEY={secret}"), new_files)
    assert secret not in str(caught.value)
    assert new_files == []


def test_a_file_is_stored_once_and_separately():
    file, new_files = File("a.txt", b"the contents", "text/plain"), []
    blob = create_codec().dump([file, file], new_files)
    assert new_files == [file]
    assert b"the contents" not in blob
    loaded = create_codec(files={file.id: b"the contents"}).load(blob)[0]
    assert (loaded.name, loaded.read()) == ("a.txt", b"the contents")


def test_a_file_must_hold_bytes():
    with pytest.raises(UnstorableError, match="must be bytes, not str"):
        create_codec().dump(File("a.txt", "text"), [])


def test_file_ids_are_found_at_any_depth_without_the_classes():
    files = [File(literal("file"), b"") for _ in range(3000)]
    lookalike = ("file", "0" * 24, "a.txt", "text/plain", 1)
    value = [lookalike, {"file": Line(files[0])}, Text.of("a", (), files[1:2]), files[2:]]
    assert find_file_ids(create_codec(Line).dump(value, [])) == {file.id for file in files}
    assert find_file_ids(create_codec().dump([lookalike, literal("a")], [])) == set()
    assert find_file_ids(b"") == set()


def test_a_foreign_pickle_calls_and_imports_nothing(tmp_path):
    creates = CreatesDirectory(tmp_path / "created")
    for blob in (pickle.dumps(creates), pickle.dumps([Size, creates]), b"cthis\ns\n."):
        with pytest.raises(UnreadableError):
            create_codec(Order).load(blob)
    assert not (tmp_path / "created").exists()
    assert "this" not in sys.modules


@pytest.mark.parametrize("value", ["text", literal("text"), Line(Size.SMALL)], ids=repr)
def test_a_truncated_value_is_unreadable(value):
    codec = create_codec(Line)
    blob = codec.dump(value, [])
    for end in range(len(blob)):
        with pytest.raises(UnreadableError):
            codec.load(blob[:end])


@pytest.mark.parametrize("text", ["", "Ada", "é" * 300, "\ud83d", "Q."])
def test_an_answer_loads_as_literal_text(text):
    codec = ValueCodec([], bytes)
    blob = codec.dump(literal(text), [])
    assert (loaded := codec.load(blob)) == text
    assert getattr(loaded, "spans", ()) == literal(text).spans
    assert find_file_ids(blob) == set()
    with pytest.raises(UnreadableError):
        codec.load(blob[:4] + blob[5:])
