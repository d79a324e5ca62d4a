"""Whole conversations on Synapse: the example app, reactions, and two platforms at once."""

import runpy
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from hellig import Bot, Runtime
from hellig.testing.clock import ManualClock
from tests.contract.test_team_work import deploys  # noqa: F401
from tests.fakes.slack import FakeSlack

pytestmark = pytest.mark.synapse

EXAMPLE_APP = Path(__file__).parents[2] / "examples/app.py"


async def wait_for_post(platform, text):
    """Return the first post that has ever shown `text`."""
    return await platform.until(
        lambda: next((post for post in platform.shown if text in post.versions[0]), None), 60
    )


async def serve_bot(world, bot, **settings):
    world.bot = bot
    world.settings = (
        world.platform.env | {"HELLIG_STORE": world.store_url, "HELLIG_PACING": "off"} | settings
    )
    await world.start()


@pytest.fixture
async def example_app(world, matrix, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.setenv("STANDUP_CHAT", "")
    for role in ("RELEASE", "FINANCE", "TEAM", "ADMIN"):
        monkeypatch.setenv(f"ROLE_{role}", matrix.person_id("rita"))
    bot = runpy.run_path(str(EXAMPLE_APP))["bot"]
    await serve_bot(world, bot, HELLIG_ALLOW=matrix.person_id("ada"))


@pytest.mark.usefixtures("example_app")
async def test_the_example_flows_in_an_encrypted_room_that_the_bot_is_invited_to(world, matrix):
    room = matrix.create_room("ada", is_encrypted=True, name="ops", invite=[matrix.bot.id])
    matrix.join_room("rita", room)

    async def answer(person, question, text="", **options):
        await matrix.reply(person, await wait_for_post(matrix, question), text, **options)

    await matrix.write("ada", room, "intro", mention=True)
    await answer("ada", "your name?", "Ada")
    await answer("ada", "Which city", "Lund")
    await wait_for_post(matrix, "Hello, Ada from Lund!")

    await matrix.write("ada", room, "!deploy service=api")
    await matrix.click("ada", await wait_for_post(matrix, "Where?"), "prod")
    approval = await wait_for_post(matrix, "Deploy api to prod?")
    assert approval.notified == {"rita"}
    await matrix.click("ada", approval, "Approve")
    await wait_for_post(matrix, "@Ada: You started this")
    await world.stop()
    await matrix.click("rita", approval, "Approve")
    await world.start()
    await wait_for_post(matrix, "api is live on prod")
    assert (approval.buttons, approval.text.endswith("Rita chose Approve.")) == ([], True)

    await matrix.write("ada", room, "!expense")
    await answer("ada", "What was it for?", "a taxi")
    await answer("ada", "Amount (2/4)", "12,50")
    await answer("ada", "Cost center", "Sales")
    await answer("ada", "Receipt (4/4)", file=("taxi.pdf", "application/pdf", b"%PDF-1.7"))
    await answer("rita", "Pay it?", "approve")
    await wait_for_post(matrix, "with a 8-byte receipt")
    assert [post.files for post in matrix.shown if post.files] == [{"taxi.pdf": b"%PDF-1.7"}]

    await matrix.write("ada", room, "!standup")
    await answer("rita", "plan for today?", "Reviews")
    assert "Rita: Reviews" in (await wait_for_post(matrix, "Stand-up: 1 answered")).text


async def test_a_run_asks_on_matrix_and_is_approved_on_slack(world, matrix, tmp_path):
    flows = tmp_path / "ship.flow"
    flows.write_text(
        'flow ship "Ship"\n  ask "What?" -> what\n'
        '  ask "Ship {what}?" choices=Approve,Deny by=release -> verdict\n  say "{what}: {verdict}"'
    )
    async with FakeSlack() as slack:
        slack.dm_id("rita")
        bot = Bot(flows=flows, roles={"release": [slack.person_id("rita")]})
        await serve_bot(world, bot, HELLIG_ALLOW=matrix.person_id("ada"), **slack.env)
        await slack.until(lambda: slack.connections)
        await matrix.dm("ada", "ship")
        await matrix.reply("ada", await wait_for_post(matrix, "What?"), "api")
        approval = await wait_for_post(slack, "Ship api?")
        assert approval.chat == slack.dm_id("rita")
        await slack.click("rita", approval, "Approve")
        result = await wait_for_post(matrix, "api: Approve")
        assert result.chat == matrix.dm_id("ada")
        await slack.until(lambda: not approval.buttons)
        await world.stop()


async def test_only_the_roles_first_answer_to_the_open_question_counts(
    world,
    matrix,
    deploys,  # noqa: F811
):
    old = world.last
    await world.stop()
    await matrix.reply("rel", old, "deny")
    await matrix.click("rel", old, "Approve")  # The typed answer came first.
    await world.restart()
    assert {"Not deployed.", "@Rel: That question is no longer open."} <= set(world.texts)
    await world.mention("ada", "deploy service=db env=prod")
    question = world.last
    assert await world.click("rel", old, "Approve") == []
    assert "waiting for someone in the role" in (await world.click("eve", question, "Approve"))[0]
    assert await world.click("eve", question, "Deny") == []
    assert deploys == []
    await world.stop()
    for label in ("Approve", "Deny"):
        await matrix.click("rel", question, label)
    await world.restart()
    assert deploys == [("db", "prod", world.id("ada"), world.id("rel"))]


@pytest.mark.parametrize(("clock_offset", "expected"), [(0, "got Large"), (-120, "got Small")])
async def test_a_reaction_from_the_downtime_counts_if_it_was_in_time(
    world, matrix, clock_offset, expected
):
    world.clock = ManualClock(time.time() + clock_offset)
    await world.serve(
        'flow pick "P"\n  ask "Size?" choices=Small,Large timeout=1m default=Small -> size\n'
        '  say "got {size}"'
    )
    await world.mention("ada", "pick")
    await world.stop()
    await matrix.click("ada", world.last, "Large")
    world.clock.advance(3600)
    await world.restart()
    await world.wait(10)
    assert world.texts[-1] == expected


async def test_more_than_ten_choices_are_listed_as_text(world):
    choices = ",".join(f"host{number}" for number in range(11))
    await world.serve(f'flow pick "P"\n  ask "Which?" choices={choices} -> one\n  say "{{one}}"')
    await world.mention("ada", "pick")
    assert (world.last.buttons, world.last.text.endswith("11. host10")) == ([], True)
    assert await world.reply("ada", "11") == ["host10"]


async def test_an_answer_counts_if_it_precedes_the_record_of_its_threads_first_post(world, matrix):
    await world.serve('flow alert "A"\n  ask "Ack?" -> ack\n  say "ok {ack}"')
    matrix.fail_sends("lost")
    await world.do(world.bot.start("alert", chat=matrix.channel_id("ops")))
    await world.reply("ben", "mine")
    await world.wait(1)
    assert world.texts == ["Ack?", "ok mine"]


async def test_an_undecryptable_answer_gets_a_notice_and_the_question_stays_open(
    world, matrix, monkeypatch
):
    monkeypatch.setattr("hellig_matrix.sync.KEY_WAIT_SECONDS", 0.05)
    await world.serve('flow echo "E"\n  ask "What?" -> it\n  say "got {it}"')
    await world.dm("ada", "echo")
    room = matrix.get_room(matrix.dm_id("ada"))
    content, _ = await room.reader.encrypt_without_sharing(
        room.id, {"msgtype": "m.text", "body": "x"}
    )
    (notice,) = await world.do(room.reader.send(room.id, content, event_type="m.room.encrypted"))
    assert "could not decrypt" in notice
    room.reader.discard_session(room.id)
    assert await world.dm("ada", "x") == ["got x"]


@dataclass
class Order:
    size: Literal["Small", "Large"]
    item_count: int


async def test_a_form_is_asked_field_by_field(world):
    orders = []

    def place_order(order: Order):
        orders.append(order)

    runtime = Runtime().register_tool("place", place_order)
    flows = 'flow buy "B"\n  ask "Your order?" type=Order -> order\n  tool place order={order}'
    await world.serve(flows, runtime, classes=[Order])
    await world.mention("ada", "buy")
    assert world.last.text.endswith("Size (1/2)\n\n1. Small\n2. Large")
    assert "Item count" in (await world.reply("ada", "large"))[-1]
    await world.reply("ada", "3")
    assert orders == [Order("Large", 3)]
