"""Several chats and platforms in one test."""

import asyncio

import pytest

from hellig import Bot, Context


@pytest.fixture
def bot():
    bot = Bot(roles={"release": [("slack:U1", "telegram:1"), "discord:2"]})

    @bot.flow
    async def ship(ctx: Context, service: str) -> None:
        await ctx.request_approval(t"Ship {service}?", by="release")
        await ctx.say(f"{service} is live.")

    @bot.flow
    async def track(ctx: Context) -> None:
        status = await ctx.say("Build\n\nrunning")
        await status.edit_text(f"Build\n\n{await ctx.wait_for_signal('built', key='api')}")

    @bot.flow
    async def announce(ctx: Context) -> None:
        await ctx.open_chat("telegram:news").say("Released.")

    @bot.flow
    async def survey(ctx: Context) -> None:
        await ctx.say(", ".join(await asyncio.gather(ctx.ask("Name?"), ctx.ask("City?"))))

    return bot


@pytest.fixture
def chat(hellig, bot):
    return hellig(bot)


def test_a_person_on_another_platform_approves_in_their_dm(chat):
    ada, bob = chat.person("Ada"), chat.person("Bob", id="discord:2")
    ada.says("ship service=api")
    assert chat.expect("Ship api?", chat=bob.id).chat == "discord:2"
    bob.clicks("Approve")
    chat.expect("api is live.", chat="general")
    with pytest.raises(AssertionError, match="the bot said in discord:2: 'Bob"):
        chat.expect("api is live.", chat=bob.id)
    assert "DM with discord:2\n" in str(chat)


def test_a_role_member_whom_the_test_adds_later_has_the_dm(chat):
    chat.person("Ada").dms("ship service=api")
    chat.person("Bob", id="slack:U1").clicks("Approve")
    chat.expect("api is live.")


def test_a_reply_or_a_click_picks_one_of_several_approvals_in_a_dm(chat):
    ada, bob = chat.person("Ada"), chat.person("Bob", id="discord:2")
    for service in ("api", "web", "db"):
        ada.says(f"ship service={service}")
    first, second, _ = chat.get_posts(bob.id)
    bob.replies("Approve", to=second)
    chat.expect("web is live.")
    bob.clicks("Approve", on=first)
    chat.expect("api is live.")
    assert [post.buttons for post in chat.get_posts(bob.id)] == [(), (), ("Approve", "Deny")]


def test_concurrent_questions_in_a_dm_are_answered_in_order(chat):
    ada = chat.person("Ada")
    ada.dms("survey")
    ada.replies("Ada")
    ada.replies("Lund")
    chat.expect("Ada, Lund")


def test_a_person_cannot_act_in_another_dm_or_on_another_platform(chat):
    ada, bob = chat.person("Ada"), chat.person("Bob", id="discord:2")
    request = ada.says("ship service=api")
    with pytest.raises(AssertionError, match=r"(?s)cannot see .* in discord:2"):
        ada.clicks("Approve", on=chat.get_posts(bob.id)[0])
    with pytest.raises(AssertionError, match=r"cannot see .* in slack:general"):
        bob.replies("Approve", to=request)
    with pytest.raises(ValueError, match="channel='slack:general' is not on the platform"):
        bob.says("hello", channel="slack:general")


def test_adding_a_platform_keeps_the_last_actions_replies(chat):
    chat.person("Ada").dms("survey")
    chat.person("Cy", id="telegram:3")
    assert [line.text for line in chat.replies] == ["Name?"]


def test_the_platform_option_serves_a_platform_that_has_no_person(hellig, bot):
    chat = hellig(bot, platform=["discord", "telegram"])
    assert chat.person("Ada").says("announce").chat == "discord:general"
    chat.expect("Released.", chat="telegram:news")
    chat.expect_nothing(chat="general")
    with pytest.raises(AssertionError, match="Expected nothing"):
        chat.expect_nothing(chat="telegram:news")


def test_a_signal_leads_to_an_edit_that_is_a_line_and_changes_the_post(chat):
    chat.start("track")
    post = chat.expect("running")
    chat.send_signal("built", key="web", value="failed")
    chat.expect_nothing()
    chat.send_signal("built", key="api", value="passed")
    assert chat.expect("Build\n\npassed").edits == post.id
    assert [(line.id, line.text) for line in chat.get_posts()] == [(post.id, "Build\n\npassed")]
