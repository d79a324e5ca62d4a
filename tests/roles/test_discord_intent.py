"""Without the Server Members intent, a role's members can be tested but not listed."""

import pytest

pytestmark = pytest.mark.parametrize("platform_name", ["discord"])


@pytest.fixture(autouse=True)
async def served(world):
    world.platform.members += ["bob", "cat"]
    world.platform.has_members_intent = False
    await world.serve_roles({"oncall": [world.platform.group]})


async def test_members_approve_in_a_channel(world):
    await world.mention("ada", "access")
    question = world.last
    world.platform.non_members.add("eve")
    assert "role oncall" in await world.click_for_notice("eve", question, "Approve")
    assert "1 of 2" in await world.click_for_notice("bob", question, "Approve")
    assert "already" in await world.click_for_notice("bob", question, "Approve")
    assert await world.reply("cat", "Approve", to=question) == ["Granted by Bob, Cat."]
    assert await world.dm("bob", "restart") == ["Restarted."]


async def test_whatever_needs_a_list_fails_with_the_reason(world):
    for texts in (
        await world.mention("ada", "standup"),
        await world.dm("ada", "deploy"),
        await world.dm("ada", "members"),
    ):
        assert len(texts) == 1
        assert "cannot list the members of the role oncall: the Server Members intent" in texts[0]


async def test_list_reads_every_page(world):
    world.platform.has_members_intent = True
    for index in range(1000):
        world.id(f"person{index}")
    world.platform.members.append("last")
    assert (await world.dm("ada", "members"))[0].endswith("Last.")
