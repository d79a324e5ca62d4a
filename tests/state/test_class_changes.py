"""A redeploy changes a class while one of its instances is stored."""

import pickle
import sys
import types

import pytest

from hellig.state.values import ClassChangedError, ValueCodec

IMPORTS = "import attrs, collections, dataclasses, enum, msgspec, pydantic, typing\n"
HEADERS = {
    "dataclass": "@dataclasses.dataclass\nclass Payment:",
    "slots dataclass": "@dataclasses.dataclass(slots=True)\nclass Payment:",
    "frozen slots dataclass": "@dataclasses.dataclass(slots=True, frozen=True)\nclass Payment:",
    "pydantic model": "class Payment(pydantic.BaseModel):",
    "pydantic dataclass": "@pydantic.dataclasses.dataclass\nclass Payment:",
    "attrs": "@attrs.define\nclass Payment:",
    "frozen attrs": "@attrs.frozen(cache_hash=True)\nclass Payment:",
    "msgspec": "class Payment(msgspec.Struct, frozen=True):",
    "NamedTuple": "class Payment(typing.NamedTuple):",
}
KINDS = [*HEADERS, "plain", "plain slots"]
POSITIONAL_IN_FORMAT_1 = ["frozen slots dataclass", "msgspec", "NamedTuple"]
ORIGINAL = "account: int", "amount: int"


@pytest.fixture
def deploy(monkeypatch):
    """Return a function that runs `source` as the app and returns its class `Payment`."""

    def run_source(source, module_name="payments"):
        module = types.ModuleType(module_name)
        monkeypatch.setitem(sys.modules, module_name, module)
        exec(IMPORTS + source, vars(module))
        return module.Payment

    return run_source


def write_class(kind, *fields):
    if kind in HEADERS:
        return "\n    ".join([HEADERS[kind], *fields])
    names = [field.partition(":")[0] for field in fields]
    slots = [f"__slots__ = {names}"] if kind == "plain slots" else []
    body = [f"    self.{name} = {name}" for name in names]
    return "\n    ".join(
        ["class Payment:", *slots, f"def __init__(self, {', '.join(fields)}):", *body]
    )


def dump(value):
    return ValueCodec([type(value)], bytes).dump(value, [])


def dump_format_1(value):
    return pickle.dumps(value, 5)


def load(blob, cls):
    return ValueCodec([cls], bytes).load(blob)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (ORIGINAL, {"account": 7, "amount": 500}),
        (ORIGINAL[::-1], {"account": 7, "amount": 500}),
        (["amount: int"], {"amount": 500}),
        ([*ORIGINAL, "unit: str = 'EUR'"], {"account": 7, "amount": 500, "unit": "EUR"}),
        (["account: int | None", "amount: float"], {"account": 7, "amount": 500}),
    ],
    ids=["unchanged", "reordered", "removed", "new default", "widened"],
)
def test_a_compatible_change_keeps_each_value_under_its_name(deploy, kind, fields, expected):
    blob = dump(deploy(write_class(kind, *ORIGINAL))(account=7, amount=500))
    cls = deploy(write_class(kind, *fields), "renamed_module")
    loaded = load(blob, cls)
    names = [name for name in ("account", "amount", "unit") if hasattr(loaded, name)]
    assert {name: getattr(loaded, name) for name in names} == expected
    assert type(loaded) is cls
    if kind in HEADERS:
        assert loaded == cls(**expected)
    if "frozen" in kind:
        assert hash(loaded) == hash(cls(**expected))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["account: int", "total: int = 0"], "Payment lost the field amount and gained total"),
        ([*ORIGINAL, "unit: str"], "Payment has the new field unit"),
        (["account: str", "amount: int"], "Payment.account is now str, which the stored int"),
        (["account: int", "amount: typing.Literal[1]"], "Payment.amount"),
        (["account: int", "amount: typing.Annotated[int, pydantic.Field(lt=9)]"], "Payment.amount"),
    ],
    ids=["renamed", "new required", "retyped", "literal", "constraint"],
)
def test_an_uncertain_change_names_the_class_and_the_field(deploy, kind, fields, message):
    original = deploy(write_class(kind, *ORIGINAL))
    blob = dump(original(account=7, amount=500))
    with pytest.raises(ClassChangedError, match=message):
        load(blob, deploy(write_class(kind, *fields)))
    assert load(blob, original).amount == 500


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_may_become_a_dataclass_or_a_model(deploy, kind):
    blob = dump(deploy(write_class(kind, *ORIGINAL))(account=7, amount=500))
    for new_kind in ("slots dataclass", "pydantic model"):
        cls = deploy(write_class(new_kind, *ORIGINAL))
        assert load(blob, cls) == cls(account=7, amount=500)


def test_a_value_that_never_fit_its_annotation_still_loads(deploy):
    blob = dump(deploy(write_class("dataclass", *ORIGINAL))("seven", 500))
    assert load(blob, deploy(write_class("dataclass", *ORIGINAL[::-1]), "other")).account == "seven"


def test_a_changed_alias_is_a_changed_type(deploy):
    source = "type Amount = {}\n" + write_class("dataclass", "amount: Amount")
    blob = dump(deploy(source.format("int"))(500))
    with pytest.raises(ClassChangedError, match=r"Payment\.amount"):
        load(blob, deploy(source.format("str")))


POST_INIT = "def __post_init__(self): self.amount *= 100"
VALIDATED = "amount: typing.Annotated[int, pydantic.AfterValidator(lambda n: n * 100)]"


@pytest.mark.parametrize("write", [dump, dump_format_1])
@pytest.mark.parametrize(
    "source",
    [
        write_class("dataclass", "amount: int", POST_INIT),
        write_class("pydantic dataclass", VALIDATED),
        write_class("pydantic model", VALIDATED),
        write_class("attrs", "amount: int = attrs.field(converter=lambda n: n * 100)"),
        f"class Payment(msgspec.Struct):\n    amount: int\n    {POST_INIT}",
        "class Payment:\n    def __init__(self, amount): self.amount = amount * 100",
        "class Payment(collections.namedtuple('Base', 'amount')):\n"
        "    def __new__(cls, amount): return super().__new__(cls, amount * 100)",
    ],
)
def test_validators_are_not_applied_again(deploy, source, write):
    assert load(write(deploy(source)(amount=5)), deploy(source)).amount == 500


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("dataclass", "tags: list = dataclasses.field(default_factory=list)"),
        ("pydantic model", "tags: list = []"),
        ("pydantic dataclass", "tags: list = pydantic.Field(default_factory=list)"),
        ("attrs", "tags: list = attrs.Factory(list)"),
        ("attrs", "tags: list = attrs.field(default=(), converter=list)"),
        ("msgspec", "tags: list = []"),
        (
            "dataclass",
            "tags: list = None\n    def __post_init__(self): self.tags = self.tags or []",
        ),
    ],
)
def test_a_new_mutable_default_is_not_shared(deploy, kind, field):
    blob = dump(deploy(write_class(kind, "amount: int"))(amount=5))
    cls = deploy(write_class(kind, "amount: int", field))
    load(blob, cls).tags.append("changed")
    assert load(blob, cls).tags == []


def test_a_new_derived_attribute_is_computed_only_from_unconverted_values(deploy):
    source = "class Payment:\n    def __init__(self, amount):\n        self.amount = amount * {}\n"
    derived = "        self.fee = self.amount // 10"
    assert load(dump(deploy(source.format(1))(500)), deploy(source.format(1) + derived)).fee == 50
    with pytest.raises(ClassChangedError, match="fee"):
        load(dump(deploy(source.format(100))(5)), deploy(source.format(100) + derived))


def test_a_class_with_its_own_reduce_refuses_reordered_fields(deploy):
    reduce = "def __reduce__(self): return Payment, dataclasses.astuple(self)"
    cls = deploy(write_class("dataclass", *ORIGINAL, reduce))
    blob = dump(cls(7, 500))
    assert load(blob, cls) == cls(7, 500)
    with pytest.raises(ClassChangedError, match="were account, amount and are amount, account"):
        load(blob, deploy(write_class("dataclass", *ORIGINAL[::-1], reduce)))


@pytest.mark.parametrize("base", ["Enum", "IntEnum", "StrEnum", "Flag", "IntFlag"])
def test_an_enum_member_is_stored_by_name(deploy, base):
    blob = dump(deploy(f"Payment = enum.{base}('Payment', 'CARD CASH')").CASH)
    cls = deploy(f"Payment = enum.{base}('Payment', 'CASH WIRE CARD')")
    assert load(blob, cls) is cls.CASH
    with pytest.raises(ClassChangedError, match="Payment no longer has the member CASH"):
        load(blob, deploy(f"Payment = enum.{base}('Payment', 'CARD COINS')"))


def test_combined_flags_are_stored_by_name(deploy):
    old = deploy("Payment = enum.IntFlag('Payment', 'CARD CASH WIRE')")
    blobs = [dump(value) for value in (old.CARD | old.WIRE, old(0), old.CARD | 64, old(8))]
    new = deploy("Payment = enum.IntFlag('Payment', 'CASH WIRE CHECK CARD')")
    assert [load(blob, new) for blob in blobs[:3]] == [new.CARD | new.WIRE, new(0), new.CARD | 64]
    with pytest.raises(ClassChangedError, match=r"Payment\.CARD"):
        load(blobs[3], new)


@pytest.mark.parametrize("kind", KINDS)
def test_a_format_1_value_loads_or_refuses_but_never_guesses(deploy, kind):
    blob = dump_format_1(deploy(write_class(kind, *ORIGINAL))(account=7, amount=500))
    loaded = load(blob, deploy(write_class(kind, *ORIGINAL)))
    assert (loaded.account, loaded.amount) == (7, 500)
    for fields in (["amount: int"], [*ORIGINAL, "unit: str = 'EUR'"]):
        cls = deploy(write_class(kind, *fields))
        if kind in POSITIONAL_IN_FORMAT_1:
            with pytest.raises(ClassChangedError, match="Payment was stored as 2 values"):
                load(blob, cls)
        else:
            assert load(blob, cls).amount == 500
            assert len(fields) == 1 or load(blob, cls).unit == "EUR"
    with pytest.raises(ClassChangedError, match=r"Payment .*unit"):
        load(blob, deploy(write_class(kind, *ORIGINAL, "unit: str")))
    if kind not in POSITIONAL_IN_FORMAT_1:
        with pytest.raises(ClassChangedError, match="amount and gained total"):
            load(blob, deploy(write_class(kind, "account: int", "total: int = 0")))


@pytest.mark.parametrize("kind", POSITIONAL_IN_FORMAT_1)
def test_a_positional_format_1_value_must_fit_the_field_types(deploy, kind):
    blob = dump_format_1(deploy(write_class(kind, "account: str", "amount: int"))("a", 500))
    with pytest.raises(ClassChangedError, match=r"Payment\.amount"):
        load(blob, deploy(write_class(kind, "amount: int", "account: str")))
