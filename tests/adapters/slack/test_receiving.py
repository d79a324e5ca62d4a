import asyncio
import logging
import time

import pytest

from hellig.chat import Address, Attachment, Button, Refused
from hellig_slack import socket_mode
from tests.fakes.slack import FakeSlack
from tests.fakes.slack_api import BOT

ME = f"<@{BOT}>"


@pytest.mark.parametrize(
    ("wire", "typed"),
    [
        ("<mailto:kim@shop.test|kim@shop.test> &amp; me", "kim@shop.test & me"),
        ("<https://a.test/?x=1&amp;y=2>", "https://a.test/?x=1&y=2"),
        ("<http://shop.test|shop.test> <http://xn--bcher-kva.de|bücher.de>", "shop.test bücher.de"),
        ("<https://a.test/very/long|a.test/ve…>", "https://a.test/very/long"),
        ("<https://a.test/docs|docs>", "docs (https://a.test/docs)"),
        ("<https://a.test/|https://A.test> <https://a.test/|a.test/>", "https://A.test a.test/"),
        ("<https://a.test/%C3%A5|https://a.test/å>", "https://a.test/å"),
        ("<tel:5550100|555-0100>", "555-0100"),
        ("&lt;b&gt; &amp;lt; &lt;@U1&gt; &copy;", "<b> &lt; <@U1> &copy;"),
        ("<#C9|ops> <@U9|kim> <!here> <!subteam^S1|@sre>", "#ops @kim @here @sre"),
        ("<!date^1^{date}|1 January>", "1 January"),
        ("<@UGONE>", "@UGONE"),
        (f"{ME} hi", "hi"),
        (f"{ME}: hi", "hi"),
        (f"{ME}\xa0:wave:", ":wave:"),
        (f"ship {ME} it  now", "ship it  now"),
        (f"thanks {ME}", "thanks"),
        (f"<@{BOT}|hellig>\none\n  two", "one\n  two"),
        ("don’t — *yet*", "don’t — *yet*"),
    ],
)
async def test_text_is_what_was_typed(slack, wait_for_acks, wire, typed):
    await slack.write("ada", slack.dm_id("ada"), "", text=wire)
    assert (await wait_for_acks()).text == typed


async def test_bare_ids_become_names_without_being_overtaken(slack, inbox, wait_for_acks):
    ben, ops = slack.person_id("ben")[6:], slack.channel_id("ops")[6:]
    await slack.write("ada", slack.dm_id("ada"), "", text=f"ask <@{ben}> in <#{ops}|>")
    await slack.dm("ada", "next")
    await wait_for_acks()
    assert [message.text for message in inbox.messages] == ["ask @Ben in #ops", "next"]


async def test_emoji_come_back_from_their_codes(slack, wait_for_acks):
    emoji = [
        {"type": "emoji", "name": "fox_face", "unicode": "1f98a"},
        {"type": "emoji", "name": "+1", "unicode": "1f44d-1f3fb", "skin_tone": 2},
        {"type": "emoji", "name": "ours"},
    ]
    blocks = [{"type": "rich_text", "elements": [{"elements": emoji}]}]
    text = "at 9:30:fox_face: :+1::skin-tone-2: :ours:"
    await slack.write("ada", slack.dm_id("ada"), text, blocks=blocks)
    assert (await wait_for_acks()).text == "at 9:30🦊 👍🏻 :ours:"


async def test_both_forms_of_a_mention_are_the_same_message(slack, inbox, wait_for_acks):
    said = await slack.mention("ada", "ops", "hi", file=("a.txt", "text/plain", b"a"))
    await wait_for_acks()
    first, second = inbox.messages
    assert first == second
    assert (first.id, first.order) == (said.id, int(said.id.replace(".", "")))
    assert first.address == Address(said.chat[6:], thread=said.id)
    assert first.addressed


async def test_only_what_may_concern_the_bot_is_passed_on(
    slack, adapter, inbox, wait_for_acks, create_post
):
    chatter = await slack.chatter("ada", "ops", "lunch?")
    await slack.mention("robot", "ops", "beep", bot=True)
    await slack.write("ada", chatter.chat, "joined", mention=False, subtype="channel_join")
    await adapter.send(Address(chatter.chat[6:], chatter.id), create_post("echo"))
    await slack.edit(chatter, "dinner?")
    await slack.write("ben", chatter.chat, "yes", thread=chatter.id, subtype="thread_broadcast")
    await wait_for_acks()
    assert [(m.text, m.addressed) for m in inbox.messages] == [("yes", False)]


async def test_an_edited_mention_is_not_a_new_one(slack, inbox, wait_for_acks):
    await slack.edit(await slack.mention("ada", "ops", "red"), "blue")
    await wait_for_acks()
    assert {message.text for message in inbox.messages} == {"red"}


async def test_a_changed_channel_id_is_followed(slack, inbox, wait_for_acks):
    old_id, new_id = await slack.change_channel_id("ops")
    await wait_for_acks()
    assert inbox.moves == [(old_id, new_id)]


async def test_messages_and_commands_carry_their_time(slack, wait_for_acks):
    slack.clock_offset = -500
    said = await slack.dm("ada", "hi")
    assert (await wait_for_acks()).sent_at == float(said.id)
    await slack.command("ada", "ops", "deploy")
    assert (await wait_for_acks()).sent_at == pytest.approx(time.time(), abs=30)


async def test_each_app_that_addresses_the_bot_is_logged_once(slack, inbox, wait_for_acks, caplog):
    ops = slack.channel_id("ops")
    for _ in range(2):
        await slack.mention("ada", "ops", "through an app", bot=True)
        await slack.write("ada", ops, "go", mention=True, subtype="bot_message", bot_id="BFLOW")
        await slack.write("ada", ops, "not for us", bot_id="BQUIET")
    await wait_for_acks()
    assert not inbox.messages
    assert [caplog.text.count(id) for id in ("BOTHER", "BFLOW", "BQUIET")] == [1, 1, 0]


async def test_slash_commands_arrive_as_text(slack, inbox, wait_for_acks):
    await slack.command("ada", "ops", "deploy", env="a&b")
    await slack.command("ada", None, "status")
    await slack.command("ada", None, "hellig")
    await wait_for_acks()
    assert [m.text for m in inbox.messages] == ['/deploy env="a&b"', "/status", "/help"]
    assert [m.address.direct for m in inbox.messages] == [False, True, True]
    assert {(m.order, m.address.thread, m.addressed) for m in inbox.messages} == {(0, "", True)}
    assert len({message.id for message in inbox.messages}) == 3


@pytest.mark.parametrize("count", [25, 100])
async def test_a_click_is_passed_on_and_its_notice_shown(slack, adapter, inbox, create_post, count):
    buttons = tuple(Button(f"Size {n}", f"t{n}") for n in range(count))
    await adapter.send(Address(slack.channel_id("ops")[6:]), create_post("Which?", buttons=buttons))
    slack.outsiders.add("eve")
    inbox.notice = "Not yours."
    await slack.click("eve", slack.shown[0], "Size 7")
    await slack.until(lambda: slack.notices)
    assert [(c.token, c.sender, c.member) for c in inbox.clicks] == [
        ("t7", slack.person_id("eve"), False)
    ]
    assert slack.notices == [("eve", "Not yours.")]
    await slack.until(lambda: not slack.events.unacked)


async def test_a_message_is_acknowledged_only_once_stored(slack, inbox, wait_for_acks):
    failed = asyncio.Event()

    async def raise_disk_full():
        inbox.storing = None
        failed.set()
        raise OSError("disk full")

    inbox.storing = raise_disk_full
    await slack.dm("ada", "one")
    await failed.wait()
    await slack.dm("ben", "two")
    await slack.until(lambda: inbox.messages and len(slack.events.unacked) == 1)
    await slack.retry_now()
    assert (await wait_for_acks()).text == "one"


async def test_a_planned_refresh_overlaps_and_misses_nothing(slack, inbox):
    await slack.refresh_connections()
    await slack.until(lambda: slack.connections == 2)
    for text in "abcd":
        await slack.dm("ada", text)
    await slack.until(lambda: slack.connections == 1 and not slack.events.unacked)
    assert sorted(message.text for message in inbox.messages) == list("abcd")
    assert (inbox.connections, inbox.disconnections) == ([True, False], [])


@pytest.fixture
def short_ping_interval(monkeypatch):
    monkeypatch.setattr(socket_mode, "PING_INTERVAL_SECONDS", 0.4)


@pytest.mark.parametrize("fault", ["cut", "silent"])
async def test_a_dead_socket_is_replaced(short_ping_interval, slack, inbox, wait_for_acks, fault):
    await slack.drop_connections() if fault == "cut" else slack.go_silent()
    await slack.until(lambda: len(inbox.connections) == 2)
    await slack.dm("ada", "back")
    assert (await wait_for_acks()).text == "back"
    assert inbox.connections == [True, True]
    assert len(inbox.disconnections) == 1


async def test_debug_logs_hold_no_secret(slack, adapter, wait_for_acks, caplog):
    caplog.set_level(logging.DEBUG)
    await slack.command("ada", "ops", "deploy")
    assert await wait_for_acks()
    assert "/respond/" not in caplog.text
    assert "xoxb-" not in caplog.text


async def read_history(adapter, to, after):
    return [message async for page in adapter.history(to, after) for message in page]


async def test_history_repeats_live_messages_exactly(
    slack, adapter, inbox, wait_for_acks, create_post
):
    slack.page_size = 2
    root = await slack.mention("ada", "ops", "start")
    first = await wait_for_acks()
    await adapter.send(first.address, create_post("Which?"))
    for text in "abcde":
        await slack.reply("ada", root, f"{text} <{text}>")
    await wait_for_acks()
    slack.fail("history", None, 0)
    assert await read_history(adapter, first.address, first.order) == inbox.messages[2:]


async def test_a_dms_history_includes_its_threads(slack, adapter, inbox, wait_for_acks):
    slack.page_size = 2
    old = await slack.dm("ada", "old")
    first = await wait_for_acks()
    new = await slack.dm("ada", "one")
    await slack.write("ada", old.chat, "two", thread=old.id)
    await slack.dm("ada", "three")
    await slack.write("ada", old.chat, "four", thread=new.id, subtype="thread_broadcast")
    await wait_for_acks()
    assert await read_history(adapter, first.address, first.order) == inbox.messages[1:]


async def test_missed_mentions_equal_the_live_ones(slack, adapter, inbox, wait_for_acks):
    slack.page_size = 2
    old_root = await slack.chatter("ben", "ops", "Pump 4 is leaking")
    await slack.mention("ada", "ops", "already seen")
    last_seen = await wait_for_acks()
    slack.outsiders.add("eve")
    new_root = await slack.mention("eve", "ops", "one")
    await slack.reply("ada", old_root, "two", mention=True)
    await slack.reply("ada", new_root, "no mention")
    await slack.chatter("ben", "ops", "lunch?")
    await slack.mention("robot", "ops", "beep", bot=True)
    await slack.mention("ada", "ops", "three")
    await wait_for_acks()
    slack.fail("conversations.replies", 0, "error")
    pages = adapter.read_mentions(old_root.chat[6:], last_seen.order)
    mentions = [message async for page in pages for message in page]
    assert [(m.text, m.quote, m.member) for m in mentions] == [
        ("one", "", False),
        ("two", "Pump 4 is leaking", True),
        ("three", "", True),
    ]
    assert set(mentions) <= set(inbox.messages)


async def test_reading_mentions_stops_one_page_past_the_cursor(slack, adapter):
    slack.page_size = 2
    for _ in range(20):
        said = await slack.mention("ada", "ops", "old")
    await slack.mention("ada", "ops", "new")
    pages = adapter.read_mentions(said.chat[6:], int(said.id.replace(".", "")))
    assert [message.text async for page in pages for message in page] == ["new"]
    assert slack.requests["history"] == 2


@pytest.mark.parametrize("type", ["image/png", "text/html"])
async def test_an_attachment_is_downloaded_within_its_cap(slack, adapter, wait_for_acks, type):
    await slack.dm("ada", "receipt 7", file=("r", type, b"12345"))
    [file] = (await wait_for_acks()).attachments
    assert await adapter.download(file, 5) == b"12345"
    assert await adapter.download(Attachment("r", type, 5, next(iter(slack.files))), 5) == b"12345"
    with pytest.raises(Refused, match="larger"):
        await adapter.download(Attachment("r", type, 1, file.ref), 4)
    slack.scopes.remove("files:read")
    with pytest.raises(Refused, match="files:read"):
        await adapter.download(file, 1000)


async def test_the_token_goes_to_no_other_server(adapter):
    other = FakeSlack()
    await other.start()
    url = other.host("a", "text/plain", b"a")["url_private"]
    with pytest.raises(Refused, match="not hosted by Slack"):
        await adapter.download(Attachment("a", "text/plain", 1, url), 10)
    await other.stop()
