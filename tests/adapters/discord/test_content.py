"""Every message shape becomes text or gets a notice, and a reply carries what it quotes."""

import time

import pytest

from tests.adapters.discord.conftest import strip_prefix

pytestmark = pytest.mark.usefixtures("adapter")

STICKERS = [{"id": "1", "name": "Wave", "format_type": 1}]
POLL = {
    "question": {"text": "Lunch?"},
    "answers": [
        {"answer_id": 1, "poll_media": {"text": "Soup", "emoji": {"id": None, "name": "🍜"}}},
        {"answer_id": 2, "poll_media": {"text": "Salad"}},
    ],
}
EMBED = {
    "type": "rich",
    "author": {"name": "Monitor"},
    "title": "Pump 4",
    "description": "Pressure is low",
    "fields": [{"name": "Bar", "value": "0.4"}],
    "footer": {"text": "Plant B"},
}
EMBED_TEXT = "Monitor\nPump 4\nPressure is low\nBar: 0.4\nPlant B"
COMPONENTS = [
    {"type": 17, "components": [{"type": 9, "components": [{"type": 10, "content": "Build 7"}]}]},
    {"type": 10, "content": "failed"},
]
URL = "https://example.com/a"


def create_forward(*messages):
    return {
        "message_reference": {"type": 1, "message_id": "5", "channel_id": "6"},
        "message_snapshots": [{"message": message} for message in messages],
    }


@pytest.mark.parametrize(
    ("content", "fields", "expected"),
    [
        ("", create_forward({"content": "Pump 4"}), "Pump 4"),
        ("See", create_forward({"content": "one"}, {"content": "two"}), "See\none\ntwo"),
        ("", create_forward({"content": "Alert", "embeds": [EMBED]}), f"Alert\n{EMBED_TEXT}"),
        ("", create_forward({"content": URL, "embeds": [EMBED]}), f"{URL}\n{EMBED_TEXT}"),
        ("", create_forward({"content": "", "components": COMPONENTS}), "Build 7\nfailed"),
        ("", {"poll": POLL}, "Lunch?\n- 🍜 Soup\n- Salad"),
        ("Hello", {"sticker_items": STICKERS}, "Hello\n[sticker: Wave]"),
        (URL, {"embeds": [{"type": "article", "url": f"{URL}/", "title": "A"}]}, URL),
        (URL, {"embeds": [{"type": "rich", "url": URL, "description": "A"}]}, URL),
    ],
)
async def test_a_message_shape_becomes_text(discord, bots, content, fields, expected):
    said = await discord.write("ada", discord.dm_channel("ada"), content, **fields)
    message = await bots.wait_for_message(said)
    assert (message.text, message.notice, message.quote) == (expected, "", "")
    assert message.sent_at == pytest.approx(time.time(), abs=5)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"sticker_items": STICKERS}, "stickers"),
        (create_forward({"content": "", "sticker_items": STICKERS}), "stickers"),
        ({"hologram": {"id": "1"}}, "that kind of message"),
    ],
)
async def test_a_shape_without_text_gets_a_notice(discord, bots, caplog, fields, expected):
    for _ in range(2):
        said = await discord.write("ada", discord.dm_channel("ada"), "", **fields)
    message = await bots.wait_for_message(said)
    assert (message.text, expected in message.notice) == ("", True)
    assert caplog.text.count("hologram") == ("hologram" in fields)


async def test_a_voice_message_is_an_attachment(discord, bots):
    file = "voice-message.ogg", "audio/ogg", b"OggS"
    said = await discord.write("ada", discord.dm_channel("ada"), "", file=file, flags=1 << 13)
    message = await bots.wait_for_message(said)
    assert (message.text, [file.type for file in message.attachments]) == ("", ["audio/ogg"])


async def test_a_forwarded_file_is_downloaded_after_its_link_expires(discord, bots, adapter):
    original = await discord.dm("ben", "", file=("r.png", "image/png", b"123"))
    (file,) = (snapshot := discord.messages[original.id])["attachments"]
    said = await discord.write("ada", discord.dm_channel("ada"), "", **create_forward(snapshot))
    (attachment,) = (await bots.wait_for_message(said)).attachments
    discord.files[file["id"]] = "new", b"123"
    file["url"] = file["url"].partition("?")[0] + "?hm=new"
    assert await adapter.download(attachment, 3) == b"123"


async def test_a_forwarded_mention_does_not_address_the_bot(discord, bots):
    ops = discord.channels[strip_prefix(discord.channel_id("ops"))]
    snapshot = {"content": f"<@{discord.bot['id']}> deploy", "mentions": [discord.bot]}
    said = await discord.write("ada", ops, "", **create_forward(snapshot))
    message = await bots.wait_for_message(said)
    assert (message.text, message.addressed, message.reply_to) == ("@Hellig deploy", False, "")


async def test_only_an_unknown_message_type_is_logged(discord, bots, caplog):
    for message_type in 6, 99, 99:
        await discord.write("ada", discord.dm_channel("ada"), "", type=message_type)
    await bots.wait_for_message(await discord.dm("ada", "last"))
    assert caplog.messages == ["Discord messages of the unknown type 99 are ignored."]


async def test_a_mention_by_a_bot_or_webhook_is_logged_once(discord, bots, caplog):
    ops = discord.channels[strip_prefix(discord.channel_id("ops"))]
    await discord.write("quiet", ops, "no mention", bot=True)
    for _ in range(2):
        await discord.mention("ci", "ops", "deploy", bot=True)
        await discord.write("hook", ops, f"<@&{discord.bot_role}> go", bot=True, webhook_id="77")
    await bots.wait_for_message(await discord.dm("ada", "last"))
    await discord.until(lambda: len(caplog.messages) >= 2)
    bot_warning, webhook_warning = caplog.messages
    assert f"bot {strip_prefix(discord.person_id('ci-bot'))}" in bot_warning
    assert "webhook 77" in webhook_warning
    assert len(bots.inbox.messages) == 1


@pytest.mark.parametrize("route", ["reply", "reply without its message", "thread"])
async def test_a_mention_quotes_the_message_that_it_refers_to(discord, bots, route):
    ops = discord.channels[strip_prefix(discord.channel_id("ops"))]
    file = "p.png", "image/png", b"1"
    original = await discord.write("ben", ops, "Leak!", file=file, embeds=[EMBED])
    channel, arguments = ops, {"quoting": original}
    if route == "thread":
        channel, arguments = await discord.add_thread(ops["id"], "Leak", id=original.id), {}
    elif route != "reply":  # Discord omits `referenced_message` if it did not try to fetch it.
        arguments = {"type": 19, "message_reference": {"message_id": original.id}}
    for _ in range(2):
        said = await discord.write("ann", channel, "translate this", mention=True, **arguments)
    message = await bots.wait_for_message(said)
    assert message.text == "translate this"
    assert message.quote == f"Leak!\n{EMBED_TEXT}\n[file: p.png]"
    assert discord.requests["message"] == {"reply": 0, "thread": 1}.get(route, 2)


async def test_a_mention_in_a_forum_post_quotes_its_title_and_text(discord, bots):
    thread = await discord.add_thread(discord.add_forum("help")["id"], "Pump 4")
    starter = await bots.wait_for_message(await discord.write("ben", thread, "It leaks"))
    said = await discord.write("ann", thread, "translate", mention=True)
    assert ((await bots.wait_for_message(said)).quote, starter.quote) == ("Pump 4\nIt leaks", "")


async def test_a_thread_without_a_starter_gives_no_quote(discord, bots):
    thread = await discord.add_thread(discord.channel_id("ops"), "Pump")
    message = await bots.wait_for_message(await discord.write("ann", thread, "hi", mention=True))
    assert (message.text, message.quote) == ("hi", "")
