"""Redeploys and crashes."""

import pytest

from hellig import Bot, Context


def create_bot(charges, *, price=5, farewell="Thanks.", retry_safe=False, finance=()):
    bot = Bot(roles={"finance": list(finance)})

    @bot.tool(retry_safe=retry_safe)
    def charge(amount: int) -> None:
        charges.append(amount)

    @bot.flow
    async def buy(ctx: Context) -> None:
        await charge(price)
        await ctx.ask("Receipt?", choices=["Yes", "No"])
        await ctx.say(farewell)

    @bot.flow
    async def list_finance(ctx: Context) -> None:
        await ctx.say(" ".join(person.id for person in await ctx.get_members("finance")))

    return bot


def test_a_waiting_run_continues_on_redeployed_code(hellig):
    chat = hellig(create_bot(charges := []))
    ada = chat.person("Ada")
    ada.dms("buy")
    chat.redeploy(create_bot(charges, farewell="Goodbye."), hours=1)
    ada.clicks("Yes")
    assert f"{chat.expect('Goodbye.').at:%H:%M}" == "01:00"
    assert charges == [5]


def test_a_mismatch_suspends_a_run_until_the_original_is_redeployed(hellig):
    chat = hellig(original := create_bot(charges := []))
    ada = chat.person("Ada")
    ada.dms("buy")
    chat.redeploy(create_bot(charges, price=6))
    ada.clicks("Yes")
    assert not any("Thanks." in line for line in chat.transcript)
    chat.redeploy(original)
    chat.expect("Thanks.")
    assert charges == [5]


def test_a_redeploy_takes_the_new_roles_and_keeps_the_tests_members(hellig):
    chat = hellig(create_bot([], finance=["slack:old"]))
    bob = chat.person("Bob", "finance")
    chat.redeploy(create_bot([], finance=["slack:new"]))
    bob.dms("list_finance")
    assert chat.replies[0].text == "slack:new slack:bob"


def test_a_crash_between_steps_repeats_nothing(hellig):
    chat = hellig(create_bot(charges := []))
    ada = chat.person("Ada")
    ada.dms("buy")
    chat.crash(minutes=5)
    chat.expect_nothing()
    ada.clicks("Yes")
    chat.expect("Thanks.")
    assert charges == [5]


@pytest.mark.parametrize(
    "retry_safe, expected_text, expected_charges",
    [(False, "outcome is unknown", [5]), (True, "Receipt?", [5, 5])],
)
def test_a_crash_in_a_tool_loses_its_result(hellig, retry_safe, expected_text, expected_charges):
    chat = hellig(create_bot(charges := [], retry_safe=retry_safe))
    with chat.crash_in_tool("charge"):
        chat.person("Ada").dms("buy")
    chat.expect(expected_text)
    assert charges == expected_charges
    chat.person("Bob").dms("buy")
    chat.expect("Receipt?")


def test_a_crash_point_that_is_never_reached_fails_the_test(hellig):
    chat = hellig(create_bot([]))
    with pytest.raises(AssertionError, match="'charge' was not"), chat.crash_in_tool("charge"):
        chat.person("Ada").dms("/help")
