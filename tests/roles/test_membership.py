"""A function and a platform's group hold wherever a role is used."""

import pytest

from tests.world import Scripted

pytestmark = pytest.mark.parametrize(
    ("platform_name", "source"),
    [("slack", "group"), ("discord", "group"), ("telegram", "group"), ("telegram", "function")],
)


@pytest.fixture
def role(world, source, function):
    world.platform.members += ["bob", "cat"]
    return [world.platform.group] if source == "group" else function


@pytest.fixture
def fail_lookups(world, source, function):
    if source == "group":
        return world.platform.fail_lookups
    return lambda: setattr(function, "error", OSError("The rota is down."))


async def test_membership_is_checked_at_each_click(world, role):
    await world.serve_roles({"oncall": role})
    await world.mention("ada", "deploy")
    question = world.last
    assert question.notified == {"bob", "cat"}
    world.platform.members[:] = ["ada", "dan"]
    await world.restart()
    assert "role oncall" in await world.click_for_notice("bob", question, "Approve")
    assert "You started this" in await world.click_for_notice("ada", question, "Approve")
    assert await world.click("dan", question, "Approve") == ["Verdict: Approve"]


async def test_membership_is_checked_for_answers_typed_during_downtime(world, role):
    await world.serve_roles({"oncall": role})
    await world.mention("ada", "deploy")
    question = world.last
    await world.stop()
    await world.platform.reply("bob", question, "Approve")
    await world.platform.reply("dan", question, "Deny")
    world.platform.members[:] = ["dan"]
    await world.restart()
    assert world.last.text == "Verdict: Deny"


async def test_failed_lookup_admits_nobody_and_says_so(world, role, fail_lookups):
    await world.serve_roles({"oncall": role})
    await world.mention("ada", "wipe")
    question = world.last
    fail_lookups()
    assert "could not check" in await world.click_for_notice("bob", question, "Approve")
    for texts in (
        await world.reply("bob", "Approve", to=question),
        await world.dm("bob", "restart"),
        await world.dm("bob", "!whoami"),
        await world.dm("ada", "deploy"),
        await world.dm("ada", "members"),
    ):
        assert len(texts) == 1
        assert "could not check" in texts[0]
    assert question.buttons == ["Approve", "Deny"]


async def test_quorum_drops_the_vote_of_a_former_member(world, role):
    await world.serve_roles({"oncall": role})
    await world.dm("ada", "access")
    assert "2 people in private" in world.get_dm_post("ada").text
    assert "1 of 2" in await world.click_for_notice("bob", world.get_dm_post("bob"), "Approve")
    world.platform.members.remove("bob")
    assert "1 of 2" in await world.click_for_notice("cat", world.get_dm_post("cat"), "Approve")
    world.platform.members.append("bob")
    assert await world.dm("bob", "approve") == ["Granted by Cat, Bob."]


async def test_former_member_cannot_approve_in_a_dm(world, role):
    await world.serve_roles({"oncall": role})
    await world.dm("ada", "wipe")
    world.platform.members.remove("bob")
    assert await world.dm("bob", "Approve") == ["This is waiting for someone in the role oncall."]
    assert await world.click("cat", world.get_dm_post("cat"), "Approve") == ["Wiped."]


async def test_each_follows_the_current_members(world, role):
    await world.serve_roles({"oncall": role})
    await world.mention("ada", "standup")
    question = world.last
    world.platform.members[:] = ["bob", "dan"]
    assert await world.reply("bob", "Fixed CI", to=question) == []
    await world.reply("cat", "Left the team", to=question)
    world.platform.members.append("eve")
    await world.wait(3601)
    assert "Fixed CI" in world.last.text
    assert world.last.text.count("none") == 2
    assert "Left the team" not in world.last.text


async def test_reminder_mentions_the_current_members(world, role):
    await world.serve_roles({"oncall": role})
    await world.mention("ada", "deploy")
    world.platform.members[:] = ["dan"]
    await world.wait(10 * 3600 + 1)
    assert (world.last.text[:8], world.last.notified) == ("Reminder", {"dan"})


async def test_admission_allow_help_whoami_and_get_members(world, role):
    await world.serve_roles({"oncall": role}, allow=world.id("ada"))
    assert await world.dm("bob", "restart") == ["Restarted."]
    assert await world.dm("ada", "restart") == ["restart is for the role oncall."]
    assert "/restart" in (await world.dm("bob", "!help"))[0]
    assert "/restart" not in (await world.dm("ada", "!help"))[0]
    assert (await world.dm("bob", "!whoami"))[0].endswith("Roles: oncall.")
    assert await world.dm("ada", "members") == ["Members: Bob, Cat."]
    world.platform.members.remove("bob")
    assert "not allowed" in (await world.dm("bob", "hello"))[0]
    assert await world.dm("bob", "!help") == []


async def test_admin_cancels_and_resets(world, role):
    await world.serve_roles({"oncall": [world.id("eve")], "admin": role})
    await world.mention("ada", "deploy")
    question = world.last
    assert "or an admin" in (await world.reply("dan", "!cancel", to=question))[0]
    assert await world.reply("bob", "!cancel", to=question) == ["Cancelled."]
    assert await world.mention("dan", "!reset") == ["Only an admin can reset a channel."]
    assert "is reset" in (await world.mention("bob", "!reset"))[0]


async def test_compiler_sees_only_the_allowed_flows(world, role):
    await world.serve_roles({"oncall": role}, compiler=(compiler := Scripted()))
    await world.dm("bob", "what now")
    await world.dm("ada", "what now")
    assert ["restart" in context["flows"] for _, context in compiler.calls] == [True, False]
