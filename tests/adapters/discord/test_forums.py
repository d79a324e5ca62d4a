import time

import pytest

from hellig.chat import Address, Button, File, Unreachable
from tests.adapters.discord.conftest import create_post
from tests.adapters.discord.test_incoming import read_history


@pytest.fixture(params=["cached", "uncached"])
async def forum(request, discord, bots):
    """The adapter, and the address of a forum that another replica may have located."""
    adapter = await bots.open()
    locator = adapter if request.param == "cached" else await bots.open()
    return adapter, await locator.locate(discord.add_forum("help")["id"])


async def test_a_start_in_a_forum_creates_one_forum_post(discord, bots, forum):
    adapter, to = forum
    sent = await adapter.send(to, create_post("Status?", asks=True, buttons=(Button("OK", "t"),)))
    thread = discord.channels[sent.thread]
    assert (thread["name"], thread["parent_id"], sent.loose) == ("Status?", to.chat, False)
    await adapter.edit(to, sent, create_post("Status: OK"))

    conversation, restarted = Address(to.chat, sent.thread), await bots.open()
    await discord.reply("ada", discord.shown[0], "Fine")
    (answer,) = await read_history(restarted, conversation, sent.order)
    assert (answer.text, answer.address) == ("Fine", conversation)
    await restarted.send(conversation, create_post("Thanks"))
    assert [(shown.text, shown.root.id) for shown in discord.shown] == [
        ("Status: OK", sent.id),
        ("Thanks", sent.id),
    ]


@pytest.mark.parametrize("fault", ["lost", "drop"])
async def test_an_unknown_outcome_ends_as_one_forum_post(discord, forum, fault):
    adapter, to = forum
    discord.fail_sends(fault)
    tried_at = time.time()
    with pytest.raises(ConnectionError):
        await adapter.send(to, create_post("Report"))
    sent = await adapter.send(to, create_post("Report", tried_at=tried_at))
    assert [shown.id for shown in discord.shown] == [sent.id]


async def test_a_streamed_reply_is_one_forum_post(discord, forum):
    adapter, to = forum
    handle = await adapter.draft(to, create_post("Once"))
    sent = await adapter.send(to, create_post("Once more", draft=handle))
    assert [(shown.id, shown.text) for shown in discord.shown] == [(sent.thread, "Once more")]


async def test_a_deleted_forum_post_is_not_created_again(discord, forum):
    adapter, to = forum
    with pytest.raises(Unreachable):
        await adapter.send(Address(to.chat, "123"), create_post("Thanks"))
    assert discord.shown == []


async def test_a_forum_that_requires_a_tag_gets_an_unmoderated_one(discord, bots):
    forum, adapter = discord.add_forum("help", requires_tag=True), await bots.open()
    sent = await adapter.send(Address(forum["id"]), create_post("", file=File("a.csv", b"a")))
    assert discord.channels[sent.thread]["applied_tags"] == [forum["available_tags"][1]["id"]]
    assert discord.shown[0].files == {"a.csv": b"a"}
