"""Conversations that go on through `kill -9`. Each runs on every platform."""

import asyncio

from tests.process.server import wait_until

DEADLINE_SECONDS = 4  # As in app.flow.


async def three_questions_killed_at_each_in_a_dm(client):
    await _answer_three_questions(
        client, trip := client.name_job("dm"), await client.dm("ada", f"trip trip={trip}")
    )


async def three_questions_killed_at_each_in_a_channel(client):
    trip = client.name_job("channel")
    await _answer_three_questions(
        client, trip, await client.mention("ada", "travel", f"trip trip={trip}")
    )


async def _answer_three_questions(client, trip, conversation):
    await conversation.expect_post("Who?")
    await client.kill_and_restart()
    await conversation.answer("Ada")
    await conversation.expect_post("Where?")
    async with client.downtime():
        await conversation.answer("Lund")
    await conversation.expect_post("When?")
    await client.kill_and_restart()
    await conversation.answer("May")
    await conversation.expect_post("goes")
    assert conversation.texts == ["Who?", "Where?", "When?", "Ada goes to Lund in May"]
    assert client.count_starts(f"{trip}-first") == client.count_starts(f"{trip}-second") == 1


async def two_people_and_a_bystander_share_a_channel(client):
    ada = await client.mention("ada", "lobby", "greet")
    bob = await client.mention("bob", "lobby", "greet")
    await ada.expect_post("Name?")
    await bob.expect_post("Name?")
    await client.kill_and_restart()
    await client.platform.chatter("cy", "lobby", "Lunch?")
    await bob.answer("Bob")
    await ada.answer("Cy", by="cy")
    await ada.answer("Ada")
    for conversation, name in (ada, "Ada"), (bob, "Bob"):
        await client.platform.until(
            lambda conversation=conversation: "Hello" in conversation.texts[-1]
        )
        # On Telegram a reply addresses the bot, so the bystander is told whose turn it is.
        assert [t for t in conversation.texts if "someone else" not in t] == [
            "Name?",
            f"Hello, {name}",
        ]


async def a_variable_outlives_a_restart_and_stays_in_its_channel(client):
    conversation = await client.mention("ada", "red", 'set colour crimson\nsay "Noted"')
    await conversation.expect_post("Noted")
    await client.kill_and_restart()
    await (await client.mention("bob", "red", 'say "It is {colour}"')).expect_post("It is crimson")
    await (await client.mention("bob", "blue", 'say "It is {colour}"')).expect_post(
        "It is {colour}"
    )


async def a_custom_op_that_asks_in_a_loop_survives_kills(client):
    conversation = await client.dm("bob", "confirm")
    await conversation.expect_post("Sure?")
    await client.kill_and_restart()
    await conversation.answer("maybe")
    await conversation.expect_post("Please answer yes or no.")
    await conversation.expect_post("Sure?")
    await client.kill_and_restart()
    await conversation.answer("yes")
    await conversation.expect_post("Confirmed: True")
    assert len(conversation.posts) == 4


async def a_blocked_tool_delays_no_other_thread(client):
    slow = await client.mention("ada", "busy", f"slow job={(job := client.name_job('blocked'))}")
    await client.wait_for_start(job)
    quick = await client.mention(
        "bob", "busy", f"tool note name={client.name_job('quick')} -> r\nsay {{r}}"
    )
    await quick.expect_post("quick ran")
    assert not slow.posts
    client.release_tool(job)
    await slow.expect_post("blocked ran")


async def a_stranger_runs_nothing_by_default(client):
    if client.platform.name == "slack":  # Its workspace's own members are admitted.
        client.platform.outsiders.add("mallory")
    conversation = await client.dm(
        "mallory", f"tool note name={(job := client.name_job('stranger'))}"
    )
    await conversation.expect_post(client.platform.person_id("mallory"))
    await client.kill_and_restart()
    await (await client.dm("cy", 'say "Still here"')).expect_post("Still here")
    assert len(conversation.posts) == 1
    assert client.count_starts(job) == 0


async def a_tool_interrupted_is_reported_and_not_run_again(client):
    conversation = await client.dm("dee", f"slow job={(job := client.name_job('unsafe'))}")
    await client.wait_for_start(job)
    async with client.downtime():
        client.release_tool(job)
    await conversation.expect_post("block was interrupted by a restart, so its outcome is unknown")
    await client.kill_and_restart()
    await conversation.answer("greet")
    await conversation.expect_post("Name?")
    assert client.count_starts(job) == 1


async def a_retry_safe_tool_interrupted_is_run_again(client):
    conversation = await client.dm("eve", f"safe job={(job := client.name_job('safe'))}")
    await client.wait_for_start(job)
    async with client.downtime():
        client.release_tool(job)
    await conversation.expect_post("safe ran")
    assert client.count_starts(job) == 2


async def _click_and_get_notice(client, person, post, label):
    notices = client.platform.notices

    def get_notices():
        return [text for who, text in notices if who == person]

    before = len(get_notices())
    await client.platform.click(person, post, label)
    return (await wait_until(lambda: get_notices()[before:], f"a notice to {person}"))[0]


async def only_the_role_approves_once_and_old_buttons_are_stale(client):
    platform, service = client.platform, client.name_job("api")
    conversation = await client.mention("rita", "release", f"deploy service={service}")
    approval = await conversation.expect_post("Deploy?")
    await client.kill_and_restart()
    assert "the role release" in await _click_and_get_notice(client, "bob", approval, "Approve")
    assert "You started this" in await _click_and_get_notice(client, "rita", approval, "Approve")
    assert client.count_starts(service) == 0

    for _ in range(3):
        await platform.click("ravi", approval, "Approve")
    second = await conversation.expect_post("Announce it?")
    await client.kill_and_restart()
    assert not approval.buttons
    assert "ravi chose approve" in approval.text.lower()
    assert "no longer open" in await _click_and_get_notice(client, "ravi", approval, "Approve")
    await platform.click("ravi", second, "Deny")
    await conversation.expect_post("api ran, announcing: Deny")
    assert client.count_starts(service) == 1


async def an_approval_cannot_be_given_ahead(client):
    await client.kill_and_restart()
    service = client.name_job("ahead")
    conversation = await client.mention(
        "ada", "ahead", f"deploy service={service} decision=Approve"
    )
    assert not (await conversation.expect_post("decision")).buttons
    await client.kill_and_restart()
    assert len(conversation.posts) == 1
    assert client.count_starts(service) == 0


async def _skip_two_restarts(client):
    """Deadlines are short, so their scenarios begin late, when little else delays the kill."""
    for _ in range(2):
        await client.kill_and_restart()


async def a_deadline_that_passes_in_downtime_runs_nothing(client):
    await _skip_two_restarts(client)
    conversation = await client.mention(
        "ada", "hurry", f"hurry service={(service := client.name_job('late'))}"
    )
    approval = await conversation.expect_post("Deploy now?")
    async with client.downtime():
        await asyncio.sleep(DEADLINE_SECONDS)
    await conversation.expect_post("Time ran out")
    assert "no longer open" in await _click_and_get_notice(client, "rita", approval, "Approve")
    assert client.count_starts(service) == 0


async def a_stand_up_with_one_absentee_posts_the_rest(client):
    await _skip_two_restarts(client)
    conversation = await client.mention("ada", "standup", "standup")
    await conversation.expect_post("Plans?")
    await conversation.answer("tests", by="tom")
    await conversation.answer("docs", by="tia")
    await conversation.answer("!status")  # Its reply shows that the answers before it are stored.
    await conversation.expect_post("Run ")
    await client.kill_and_restart()
    summary = (await conversation.expect_post("Stand-up")).text
    assert "Tom: tests" in summary
    assert "Tia: docs" in summary
    assert "Tim" not in summary
