"""Where conversations go on in each platform's less usual places."""

import pytest

from hellig import Instruction
from tests.fakes.telegram import HANDLE
from tests.world import Scripted

FLOWS = """
    flow order "Order"
      ask "Size?" -> size
      ask "Colour?" -> colour
      say "{size} {colour}"
    flow ship "Ship"
      ask "Ship it?" choices=Approve,Deny by=release -> verdict
      ask "Why?" -> why
      say "{verdict} {why}"
"""
ROLES = {"release": ["rita"]}


def on(*names):
    return pytest.mark.parametrize("platform_name", names)


async def test_what_was_ignored_does_not_count_once_its_author_has_the_role(world):
    await world.serve(FLOWS, roles=ROLES)
    await world.mention("ada", "ship")
    question = world.last
    await world.reply("ben", "Approve", question)
    world.bot.roles["release"].append(world.id("ben"))
    await world.restart()
    assert "Why?" not in world.texts
    assert await world.reply("ben", "Approve", question) == ["Why?"]


async def test_what_a_stranger_wrote_does_not_run_once_they_are_admitted(world):
    await world.serve(FLOWS, roles=ROLES)
    await world.dm("eve", "!help")
    world.settings["HELLIG_ALLOW"] = world.id("ada")
    await world.restart()
    await world.dm("eve", "hello")
    await world.dm("eve", "order")
    world.settings["HELLIG_ALLOW"] = "*"
    await world.restart()
    assert "Size?" not in world.texts


async def test_a_stranger_is_told_once_however_many_chats_they_try(world):
    await world.serve(FLOWS, roles=ROLES, env={"HELLIG_ALLOW": world.id("ada")})
    assert len(await world.dm("eve", "order")) == 1
    assert await world.mention("eve", "order") == []


@on("slack")
async def test_a_dm_follows_its_thread_and_a_start_from_code_leaves_it(world):
    await world.serve(FLOWS, roles=ROLES)
    slack, chat = world.platform, world.platform.dm_id("ada")
    await world.dm("ada", "order")
    root = world.last.id
    assert await world.do(slack.write("ada", chat, "M", thread=root)) == ["Colour?"]
    assert world.last.raw["thread_ts"] == root
    await world.stop()
    await slack.write("ada", chat, "red", thread=root)
    await world.restart()
    assert world.last.text == "M red"
    assert await world.do(world.bot.start("order", chat=chat)) == ["Size?"]
    assert "thread_ts" not in world.last.raw


@on("discord")
async def test_without_threads_two_people_talk_by_replies(world):
    world.platform.denied.add("Create Public Threads")
    await world.serve(FLOWS, roles=ROLES)
    await world.mention("ada", "order")
    await world.mention("ben", "order")
    assert await world.reply("ben", "L") == ["Colour?"]
    await world.restart()
    assert await world.do(world.platform.chatter("cy", "ops", "lunch?")) == []
    assert await world.do(world.platform.chatter("ada", "ops", "M")) == ["Colour?"]
    await world.stop()
    await world.platform.reply("ada", world.last, "red")
    await world.restart()
    assert world.last.text == "M red"
    assert await world.do(world.platform.chatter("ben", "ops", "blue")) == ["L blue"]


@on("discord")
@pytest.mark.parametrize("first", ["order", "hello"])
async def test_a_mention_that_quotes_a_threads_first_message_gets_its_own_thread(world, first):
    await world.serve(FLOWS, roles=ROLES, compiler=Scripted())
    discord = world.platform
    await world.mention("ada", first)
    root, adas = world.said, world.last
    channel = discord.channels[root.chat.removeprefix("discord:")]
    quoting = discord.write("ben", channel, "order", mention=True, quoting=root)
    assert await world.do(quoting) == ["Size?"]
    bens = discord.channels[world.said.id]
    expected = "Colour?" if first == "order" else "echo M"
    assert await world.reply("ada", "M", adas, mention=True) == [expected]
    assert await world.do(discord.write("ben", bens, "L")) == ["Colour?"]


@on("discord")
async def test_a_private_thread_has_its_own_session(world):
    await world.serve(FLOWS, roles=ROLES, compiler=Scripted(show=[Instruction.say("{size}")]))
    discord = world.platform
    thread = await discord.add_thread(discord.channel_id("ops"), "hush", private=True)
    await world.do(discord.write("ada", thread, "order", mention=True))
    await world.do(discord.write("ada", thread, "M"))
    await world.restart()
    assert await world.do(discord.write("ada", thread, "red")) == ["M red"]
    assert await world.scope(f"discord:{thread['id']}") == {"size": "M", "colour": "red"}
    assert await world.mention("ada", "show") == ["{size}"]


@on("discord")
async def test_without_the_content_intent_only_a_readable_answer_binds(world):
    world.platform.content_intent = False
    await world.serve(FLOWS, roles=ROLES)
    (question,) = await world.mention("ada", "order")
    assert "mention" in question
    (hint,) = await world.reply("ada", "S")
    assert "mention me" in hint
    await world.restart()
    await world.reply("ada", "M", mention=True)
    assert await world.reply("ada", "red", mention=True) == ["M red"]


@on("telegram")
async def test_each_topic_keeps_its_own_conversation(world):
    await world.serve(FLOWS, roles=ROLES)
    telegram = world.platform
    chat = telegram.migrate("ops")
    one, two = telegram.topic(chat), telegram.topic(chat)

    async def write(text, topic):
        return telegram.write("ada", chat, f"{HANDLE} {text}", topic=topic)

    await world.do(write("order", one))
    assert await world.do(write("order", two)) == ["Size?"]
    assert await world.do(write("M", one)) == ["Colour?"]
    assert await world.reply("ada", "red") == ["M red"]
    assert int(world.last.raw["message_thread_id"]) == one


@on("telegram")
async def test_a_command_for_another_bot_is_not_an_answer(world):
    await world.serve(FLOWS, roles=ROLES)
    await world.mention("ada", "order")
    question = world.last
    assert "Colour?" not in await world.do(world.platform.chatter("ada", "ops", "/weather Lund"))
    assert await world.reply("ada", "/tmp", question) == ["Colour?"]


@on("telegram")
async def test_after_a_roles_answer_the_reply_box_opens_for_the_starter_alone(world):
    world.platform.privacy = True
    await world.serve(FLOWS, roles=ROLES)
    await world.do(world.platform.command("ada", "ops", "ship"))
    assert await world.reply("rita", "approve") == ["Why?"]
    assert world.last.raw["reply_markup"] == {"force_reply": True, "selective": True}
    assert await world.reply("ada", "Friday") == ["Approve Friday"]


@on("telegram")
async def test_a_server_that_cannot_edit_holds_nothing_up(world):
    world.platform.unrouted_methods = {"editMessageText"}
    await world.serve(FLOWS, roles=ROLES)
    await world.mention("ada", "ship")
    assert await world.click("rita", world.last, "Approve") == ["Why?"]


@on("telegram")
async def test_a_server_that_says_true_to_what_it_does_not_know_is_polled(world):
    async def true(params):
        return True

    world.platform.api_getwebhookinfo = true
    await world.serve(FLOWS, roles=ROLES)
    assert await world.dm("ada", "order") == ["Size?"]


@pytest.mark.parametrize(("before", "during"), [("hello", "order"), ("order", "M")])
async def test_a_cancel_from_the_downtime_takes_back_what_came_before_it(world, before, during):
    await world.serve(FLOWS, roles=ROLES, compiler=Scripted())
    await world.dm("ada", before)
    await world.stop()
    for text in (during, "!cancel", "after"):
        await world.platform.dm("ada", text)
    await world.restart()
    assert world.texts[-2:] == ["Cancelled.", "echo after"]


async def test_an_answer_counts_however_late_the_response_to_a_first_post_is(world, monkeypatch):
    monkeypatch.setattr("hellig.engine.service.intake.RECHECK_COUNT", 0)
    await world.serve(FLOWS, roles=ROLES)

    async def answer_long_before(post):
        world.platform.on_post = None
        await world.platform.reply("ada", post, "M")
        await world.heard()
        world.clock.advance(3)

    world.platform.on_post = answer_long_before
    await world.platform.command("ada", "ops", "order")
    await world.platform.until(lambda: "Colour?" in world.texts, timeout=5)
    assert world.texts == ["Size?", "Colour?"]


async def test_a_cancel_from_the_downtime_takes_back_a_request_with_its_answers(world):
    flows = 'flow two "T"\n  ask A? -> a\n  ask B? -> b\n  say done'
    await world.serve(flows, compiler=Scripted())
    await world.dm("ada", "hello")
    await world.stop()
    for text in ("two", "one", "!cancel", "after"):
        await world.platform.dm("ada", text)
    await world.restart()
    assert world.texts[-2:] == ["Cancelled.", "echo after"]


async def back_with_history_unread(world, missed):
    await world.serve(compiler=Scripted())
    await world.platform.dm("ada", "hello")  # With no probe yet, hers is the one history to read.
    await world.until(lambda: world.texts)
    await world.stop()
    await world.platform.dm("ada", missed)
    world.platform.fail("conversations.history", 30)
    await world.restart()
    assert world.texts == ["echo hello"]


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_a_reset_from_the_downtime_spares_what_was_written_after_it(world):
    await back_with_history_unread(world, "!reset")
    await world.dm("ada", "after")
    await world.wait(30)
    assert "is reset" in world.texts[1]
    assert world.texts[2:] == ["echo after"]


@pytest.mark.parametrize("platform_name", ["slack"])
@pytest.mark.parametrize("command", ["!cancel", "!reset"])
async def test_a_command_takes_back_a_request_that_history_has_yet_to_bring(world, command):
    await back_with_history_unread(world, "deploy")
    await world.dm("ada", command)
    await world.dm("ada", "after")
    await world.wait(30)
    assert world.texts[2:] == ["echo after"]


@pytest.mark.parametrize("platform_name", ["discord"])
async def test_a_start_in_a_thread_that_the_bot_began_hears_its_answer(world):
    await world.serve('flow one "O"\n  ask "Ack?" -> ack\n  say "ok {ack}"')
    await world.bot.start("one", chat=world.platform.channel_id("ops"))
    await world.settle()
    root = world.last
    await world.reply("ada", "first")
    await world.bot.start("one", chat=f"discord:{root.id}")
    await world.settle()
    assert await world.reply("ada", "second") == ["ok second"]
