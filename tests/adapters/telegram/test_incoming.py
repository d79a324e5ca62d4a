import pytest

from hellig.chat import Address, Button, Refused
from tests.adapters.telegram.conftest import post
from tests.fakes.telegram_methods import BOT


def bare(id):
    return id.removeprefix("telegram:")


async def test_a_dm_and_its_topics_are_direct(telegram, received, inbox):
    chat = telegram.dm_id("ada")
    topic = telegram.topic(chat)
    await telegram.dm("ada", "hi")
    telegram.write("ada", chat, "there", topic=topic)
    plain, in_topic = await received()
    assert plain.address == Address(bare(chat), direct=True)
    assert (plain.sender, plain.sender_name, plain.addressed) == (chat, "Ada", True)
    assert in_topic.address == Address(bare(chat), str(topic), str(topic), direct=True)
    assert inbox.connections == [False]


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("@hellig_bot  ship it", "ship it"),
        ("@Hellig_Bot, ship it", "ship it"),
        ("🦊🦊 ship @hellig_bot it", "🦊🦊 ship it"),
        ("thanks @hellig_bot!", "thanks!"),
        ("one\n@hellig_bot two\n  three @hellig_bot", "one\ntwo\n  three"),
        (
            "@hellig_bot ask @hellig_bot2 or a@hellig_bot.test",
            "ask @hellig_bot2 or a@hellig_bot.test",
        ),
        ("@hellig_bot", ""),
        ("/help", "/help"),
        ("/deploy_app@HELLIG_bot env=prod", "/Deploy-app env=prod"),
        ("@hellig_bot /usr/bin", "/usr/bin"),
    ],
)
async def test_addressed_text_arrives_as_typed(telegram, received, typed, text):
    await telegram.chatter("ada", "ops", typed)
    [message] = await received()
    assert (message.text, message.addressed, message.loose) == (text, True, True)


async def test_entity_offsets_count_utf16_units(telegram, received):
    ops = telegram.channel_id("ops")
    by_name = {"type": "text_mention", "offset": 3, "length": 6, "user": BOT}
    telegram.write("ada", ops, "🦊 Hellig go", entities=[by_name])
    in_code = {"type": "code", "offset": 5, "length": 11}
    telegram.write("ada", ops, "🦊🦊 @hellig_bot", entities=[in_code])
    assert [message.text for message in await received()] == ["🦊 go"]


async def test_what_is_not_for_us_is_dropped(telegram, received):
    for text in ("lunch?", "/help@other_bot", "/usr/bin is full", "@hellig_bot2 hi"):
        await telegram.chatter("ada", "ops", text)
    await telegram.mention("robot", "ops", "hi", bot=True)
    telegram.write("ada", telegram.dm_id("ada"), "", message_auto_delete_timer_changed={})
    await telegram.edit(await telegram.dm("ada", "red"), "blue")
    assert [message.text for message in await received()] == ["red"]


async def test_replies_name_their_parent_but_not_a_topics_root(telegram, adapter, received):
    ops = telegram.migrate("ops")
    topic = telegram.topic(ops)
    start = telegram.write("ada", ops, "@hellig_bot hi", topic=topic)
    [first] = await received()
    sent = await adapter.send(first.address, post("Name?", anchor=first.anchor))
    await telegram.reply("ada", telegram.shown[0], "Ada")
    await telegram.reply("ben", start, "lunch?")
    await telegram.reply("ben", await telegram.chatter("ada", "ops", "outside"), "of topics")
    _, answer, aside, general = await received()
    assert (first.reply_to, first.address.topic) == ("", str(topic))
    assert (answer.reply_to, answer.addressed, answer.address.topic) == (sent.id, True, str(topic))
    assert (aside.reply_to, aside.addressed) == (start.id, False)
    assert general.address.topic == ""
    assert first.order < sent.order < answer.order


async def test_order_rises_across_a_migration(telegram, received, inbox):
    for _ in range(5):
        old = (await telegram.mention("ada", "ops", "before")).chat
    new = telegram.migrate("ops")
    await telegram.mention("ada", "ops", "after")
    *_, before, after = await received()
    assert set(inbox.moves) == {(bare(old), bare(new))}
    assert int(after.id) < int(before.id)
    assert after.order > before.order


async def test_an_unreadable_update_does_not_stall_polling(telegram, received):
    said = await telegram.dm("ada", "first")
    for broken in (None, [], {}, {"chat": 3}, telegram.wire[said] | {"text": 5}):
        telegram.push(message=broken)
        telegram.push(callback_query=broken)
    telegram.push(message=telegram.wire[said] | {"text": "half \ud83e"})
    await telegram.dm("ada", "last")
    assert [message.text for message in await received()] == ["first", "", "half ?", "last"]


async def test_typing_shows_in_the_topic(telegram, adapter):
    chat = telegram.migrate("ops")
    topic = telegram.topic(chat)
    await adapter.show_typing(Address(bare(chat), "9", str(topic)))
    assert (telegram.typing, telegram.calls[-1][1]["message_thread_id"]) == ([chat], topic)


async def test_clicks_keep_their_place_and_are_always_answered(telegram, adapter, inbox, received):
    to = await adapter.locate(telegram.person_id("ada"))
    await adapter.send(to, post("Go?", buttons=(Button("Yes", "t1"),)))
    inbox.clicks, inbox.notice = inbox.messages, "🦊" * 300
    await telegram.dm("ada", "before")
    await telegram.click("ada", telegram.shown[0], "Yes")
    await telegram.dm("ada", "after")
    await telegram.click("ben", telegram.shown[0], "Yes", token="")
    before, click, after = await received()
    await telegram.until(lambda: not telegram.unanswered)
    assert (before.text, click.token, click.chat, after.text) == ("before", "t1", to.chat, "after")
    assert telegram.notices == [("ada", "🦊" * 99 + "…")]


async def test_a_file_comes_with_its_caption_and_downloads_under_a_cap(telegram, adapter, received):
    await telegram.mention("ada", "ops", "receipt 7", file=("r.pdf", "application/pdf", b"%PDF"))
    [message] = await received()
    [file] = message.attachments
    assert (message.text, file.name, file.type) == ("receipt 7", "r.pdf", "application/pdf")
    assert telegram.token not in file.ref
    assert await adapter.download(file, 4) == b"%PDF"
    telegram.files[file.ref] = b"more than it said"
    with pytest.raises(Refused, match="over 4 bytes"):
        await adapter.download(file, 4)


async def test_a_photo_is_taken_at_its_largest(telegram, received):
    sizes = [{"file_id": "large", "width": 1280}, {"file_id": "small", "width": 90}]
    chat = telegram.chat(telegram.dm_id("ada")).wire
    telegram.push(message={"message_id": 1, "chat": chat, "from": chat, "photo": sizes})
    [message] = await received()
    assert [(file.name, file.ref) for file in message.attachments] == [("photo.jpg", "large")]
