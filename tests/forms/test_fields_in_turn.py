"""Forms on a platform without modals, and multi-select on all."""

import datetime

import pytest

from tests.forms.samples import RECEIPT, Claim, Leave, Team

on_telegram = pytest.mark.parametrize("platform_name", ["telegram"])


@on_telegram
async def test_fields_are_asked_in_turn_with_back_and_skip(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("Your claim", type=Claim))
    assert "What for (1/8)" in (await world.dm("ada", "go"))[0]
    assert await world.dm("ada", "stuff") == ["What for: Be more specific"]
    assert "required" in (await world.dm("ada", "skip"))[0]
    await world.dm("ada", "Bus")
    assert "Current value: Bus" in (await world.dm("ada", "back"))[0]
    await world.dm("ada", "Taxi")
    assert await world.dm("ada", "0") == ["Amount: Input should be greater than 0"]
    await world.dm("ada", "12.50")
    await world.restart()
    await world.dm("ada", "4 March 2027")
    await world.click("ada", cost_center := world.last, "Ops")
    await world.click("ada", cost_center, "Sales")
    assert cost_center.buttons == [] and "another field" in world.platform.notices[-1][1]
    await world.click("ada", world.last, "food")
    assert world.last.buttons == ["✓ travel", "✓ food", "hotel", "Done", "Back", "Skip"]
    await world.click("ada", world.last, "Done")
    await world.click("ada", world.last, "Skip")
    await world.dm("ada", "Skip")
    await world.dm("ada", "", file=RECEIPT)
    (claim,) = results
    assert (claim.purpose, claim.cost_center, claim.tags) == ("Taxi", Team.OPS, ["travel", "food"])
    assert (claim.is_billable, claim.contact, claim.receipt.read()) == (False, None, RECEIPT[2])


@on_telegram
async def test_an_error_across_fields_keeps_every_value(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("When?", type=Leave))
    await world.mention("ada", "go")
    for text in ("2027-03-04", "2027-03-01", '"skip"'):
        await world.reply("ada", text)
    assert "ends before it begins" in world.last.text
    for text in ("back", "2027-03-05", "skip"):
        await world.reply("ada", text)
    assert results == [Leave(datetime.date(2027, 3, 4), datetime.date(2027, 3, 5), "skip")]


@on_telegram
async def test_members_of_a_role_have_separate_drafts(world):
    source = 'flow go\n  ask "When?" type=Leave each=team -> leaves\n  say "{leaves}"'
    await world.serve(source, roles={"team": ["ada", "bob"]}, classes=[Leave])
    await world.mention("ada", "go")
    question = world.last
    for texts in (("2027-03-04", "2027-05-04"), ("2027-03-05", "2027-05-06"), ("sea", "skip")):
        for person, text in zip(("ada", "bob"), texts, strict=True):
            await world.reply(person, text, to=question)
    ada, bob = world.last.text.splitlines()
    assert "(2027, 3, 5), note='sea'" in ada and "(2027, 5, 6), note='none'" in bob


async def test_a_long_multi_select_turns_its_pages(world, serve_flow):
    choices = [f"host-{index}" for index in range(130)]
    results = await serve_flow(lambda ctx: ctx.ask("Hosts?", choices=choices, multiple=True))
    await world.dm("ada", "go")
    question = world.last
    await world.click("ada", question, "host-1")
    await world.click("ada", question, "More »")
    await world.click("ada", question, label := question.buttons[0])
    assert question.buttons[0] == f"✓ {label}"
    await world.click("ada", question, "Done")
    assert results == [["host-1", label]]


async def test_a_form_that_times_out_returns_its_default(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("When?", type=Leave, timeout=60, default=None))
    await world.dm("ada", "go")
    await world.wait(120)
    assert results == [None]


async def test_toggles_return_a_list_in_the_order_of_choices(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("Ports?", choices=[80, 443, 22], multiple=True))
    await world.mention("ada", "go")
    question = world.last
    await world.click("ada", question, "Done")
    await world.click("eve", question, "443")
    await world.until(lambda: len(world.platform.notices) == 2)
    assert world.platform.notices[0] == ("ada", "Please choose at least one.")
    for label in ("22", "443", "80", "✓ 443"):
        await world.click("ada", question, label)
    await world.restart()
    await world.click("ada", question, "Done")
    assert (results, question.buttons) == ([[80, 22]], [])
    assert question.text.endswith("chose 80, 22.")


async def test_typed_choices_answer_a_multi_select_in_a_flow_file(world):
    await world.serve('flow go\n  ask "Which?" choices=a,b,c multiple=true -> x\n  say "{x}"')
    await world.dm("ada", "go")
    assert "Separate several choices" in (await world.dm("ada", "a, d"))[0]
    assert await world.dm("ada", "C, a") == ["['a', 'c']"]
    assert await world.dm("ada", "go x=b,a") == ["['a', 'b']"]
