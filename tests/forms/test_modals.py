import asyncio
import dataclasses
import datetime
from decimal import Decimal
from typing import Literal

import pytest

from hellig import File, Runtime
from tests.forms.samples import RECEIPT, Claim, Leave, Team, open_modal, submit_modal

FIRST_PAGE = {"What for": "Taxi", "Amount": "12.50", "Spent on": "2027-03-04", "Cost center": "Ops"}
DAYS = {"First day": "2027-03-04", "Last day": "2027-03-05"}


@pytest.fixture(params=["slack", "discord"])
def platform_name(request):
    return request.param


async def click_notice(world, label):
    count = len(world.platform.modals)
    await world.platform.click_notice("ada", label)
    await world.platform.until(lambda: len(world.platform.modals) > count)
    return world.platform.modals[-1]


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
async def test_a_modal_returns_an_instance_even_across_a_restart(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("Your claim", type=Claim))
    await world.mention("ada", "go")
    question = world.last
    assert question.buttons == ["Open form"]
    modal = await open_modal(world, "ada", question)
    assert modal.controls["Tags"].value == ["travel"]
    await world.restart()
    if world.platform.name == "discord":
        await submit_modal(world, modal, FIRST_PAGE | {"Tags": ["hotel", "travel"]})
        modal = await click_notice(world, "Continue")
        assert list(modal.controls) == ["Is billable", "Contact", "Receipt"]
        await submit_modal(world, modal, {"Receipt": [RECEIPT]})
    else:
        kinds = [control.kind for control in modal.controls.values()]
        assert kinds[1:4] == ["number_input", "datepicker", "radio_buttons"]
        values = FIRST_PAGE | {"Tags": ["hotel", "travel"], "Receipt": [RECEIPT]}
        await submit_modal(world, modal, values)
    (claim,) = results
    assert claim.model_dump(exclude={"receipt"}) == {
        "purpose": "Taxi",
        "amount": Decimal("12.50"),
        "spent_on": datetime.date(2027, 3, 4),
        "cost_center": Team.OPS,
        "tags": ["travel", "hotel"],
        "is_billable": False,
        "contact": None,
    }
    assert (claim.receipt.read(), question.buttons, modal.is_open) == (RECEIPT[2], [], False)


async def test_errors_name_their_fields_and_keep_what_was_typed(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("Your claim", type=Claim))
    await world.dm("ada", "go")
    await world.restart()  # The validators must be found without the run's coroutine.
    modal = await open_modal(world, "ada", world.last)
    values = FIRST_PAGE | {"What for": "stuff", "Amount": "-3"}
    if world.platform.name == "slack":
        await submit_modal(world, modal, values | {"Receipt": [RECEIPT]})
        expected = {"What for": "Be more specific", "Amount": "Input should be greater than 0"}
        assert (modal.errors, modal.is_open) == (expected, True)
    else:
        await submit_modal(world, modal, values)
        expected = "What for: Be more specific\nAmount: Input should be greater than 0"
        assert world.platform.notices[-1] == ("ada", expected)
        controls = (await click_notice(world, "Open form")).controls
        assert [controls[label].value for label in values] == ["stuff", "-3", "2027-03-04", ["Ops"]]
    assert results == []


async def test_a_wrong_sender_a_forged_choice_and_a_second_submission_bind_nothing(
    world, serve_flow
):
    @dataclasses.dataclass
    class Order:
        size: Literal["S", "M"]

    results = await serve_flow(lambda ctx: ctx.ask("Order", type=Order))
    await world.mention("ada", "go")
    assert "Open form" in (await world.reply("ada", "M"))[0]
    modal, notices = await open_modal(world, "ada", world.platform.shown[0]), world.platform.notices
    await submit_modal(world, modal, {"Size": "S"}, person="eve")
    await world.until(lambda: notices)
    assert notices[0][0] == "eve" and "someone else" in notices[0][1]
    for forged in ("2", "-1", "XL"):
        await submit_modal(world, modal, {"Size": forged})
        assert "not one of the choices" in str(modal.errors or notices[-1])
    assert results == []
    await submit_modal(world, modal, {"Size": "M"})
    await submit_modal(world, modal, {"Size": "S"})
    await world.until(lambda: "no longer open" in notices[-1][1])
    assert results == [Order("M")]


async def test_a_validator_that_reads_a_file_asks_again_with_the_other_values(world, serve_flow):
    @dataclasses.dataclass
    class Upload:
        title: str
        document: File

        def __post_init__(self):
            if not self.document.read().startswith(b"%PDF"):
                raise ValueError("That is not a PDF")

    results = await serve_flow(lambda ctx: ctx.ask("Upload", type=Upload))
    await world.dm("ada", "go")
    modal = await open_modal(world, "ada", world.last)
    await submit_modal(world, modal, {"Title": "Q1", "Document": [("a.pdf", "text/plain", b"no")]})
    assert "That is not a PDF" in world.last.text
    await submit_modal(world, await open_modal(world, "ada", world.last), {"Document": [RECEIPT]})
    assert [(upload.title, upload.document.name) for upload in results] == [("Q1", "taxi.pdf")]


async def test_long_labels_and_many_choices_fit_the_platform(world, serve_flow):
    choices = Literal[*(f"city {'x' * (index % 7)}{index}" for index in range(120))]
    title = dataclasses.field(metadata={"title": "🙂" * 60, "description": "d" * 3000})
    cls = dataclasses.make_dataclass("Long" * 20, [("city", choices), ("name", str, title)])
    results = await serve_flow(lambda ctx: ctx.ask("Where?", type=cls))
    await world.dm("ada", "go")
    modal = await open_modal(world, "ada", world.last)
    await submit_modal(world, modal, dict(zip(modal.controls, ["CITY x1", "n"], strict=True)))
    assert results == [cls("city x1", "n")]


async def test_a_flow_file_names_a_class(world):
    leaves = []

    def book(leave: Leave):
        leaves.append(leave)

    source = 'flow go\n  ask "When?" type=Leave by=hr -> leave\n  tool book leave={leave}'
    runtime = Runtime().register_tool("book", book)
    await world.serve(source, runtime, roles={"hr": ["bob"]}, classes=[Leave])
    await world.dm("ada", "go")
    question = next(post for post in world.platform.shown if post.buttons)
    modal = await open_modal(world, "bob", question)
    await submit_modal(world, modal, DAYS | {"Last day": "2027-03-01"})
    assert "ends before it begins" in str(modal.errors or world.platform.notices[-1])
    await submit_modal(world, modal, DAYS)
    assert leaves == [Leave(datetime.date(2027, 3, 4), datetime.date(2027, 3, 5))]


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_an_expired_trigger_is_reported_and_the_button_still_works(world, serve_flow):
    await serve_flow(lambda ctx: ctx.ask("When?", type=Leave))
    await world.dm("ada", "go")
    world.platform.trigger_seconds = 0
    await world.click("ada", world.last, "Open form")
    await world.until(lambda: world.platform.notices)
    assert "did not open" in world.platform.notices[0][1]
    world.platform.trigger_seconds = 3
    assert (await open_modal(world, "ada", world.last)).title == "Leave"


async def test_many_modals_open_at_once_within_the_deadline(world, serve_flow):
    await serve_flow(lambda ctx: ctx.ask("When?", type=Leave))
    people = [f"p{index}" for index in range(25)]
    await world.do(asyncio.gather(*(world.platform.dm(person, "go") for person in people)))
    posts = {post.chat: post for post in world.platform.shown}
    for person in people:
        await world.platform.click(person, posts[world.platform.dm_id(person)], "Open form")
    await world.platform.until(lambda: len(world.platform.modals) == len(people), timeout=3)
