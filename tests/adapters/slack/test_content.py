import pytest

from hellig.chat import Address
from tests.fakes.slack_api import BOT


def create_text(text):
    return {"type": "text", "text": text}


def create_section(*elements):
    return {"type": "rich_text_section", "elements": list(elements)}


def create_rich_text(*elements):
    return {"type": "rich_text", "elements": list(elements)}


def create_mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


FORWARD = {"is_share": True, "is_msg_unfurl": True, "from_url": "https://a.test/p1"}
LEAK = create_rich_text(create_section(create_text("Pump <4> leaks")))
TABLE = {
    "type": "table",
    "rows": [
        [{"type": "raw_text", "text": "Part"}, create_rich_text(create_section(create_text("N")))],
        [{"type": "raw_text", "text": "A&B"}, {"type": "raw_number", "value": 0}],
    ],
}
MIXED = create_rich_text(
    create_section(
        {"type": "user", "user_id": BOT},
        create_text(" see "),
        {"type": "link", "url": "https://a.test/x", "text": "this"},
        {"type": "emoji", "name": "fox_face", "unicode": "1f98a"},
        create_text("\n"),
    ),
    {"type": "rich_text_list", "style": "ordered", "elements": [create_section(create_text("a"))]},
    {"type": "rich_text_quote", "elements": [create_text("b")]},
    {"type": "rich_text_preformatted", "elements": [create_text("c")]},
)
ALERT = {"title": "Disk", "text": "Full", "fields": [{"title": "Host", "value": "db1"}]}


@pytest.mark.parametrize(
    ("fields", "expected_text", "expected_quote"),
    [
        ({"text": "fix", "attachments": [FORWARD | {"text": "a &amp; b"}]}, "fix", "a & b"),
        ({"text": "", "attachments": [FORWARD | {"text": "leak"}]}, "leak", ""),
        (
            {"attachments": [FORWARD | {"message_blocks": [{"message": {"blocks": [LEAK]}}]}]},
            "look",
            "Pump <4> leaks",
        ),
        ({"attachments": [FORWARD | {"fallback": "[9:00] kim: hi"}]}, "look", "[9:00] kim: hi"),
        ({"attachments": [FORWARD]}, "look", "https://a.test/p1"),
        ({"attachments": [{"blocks": [TABLE]}]}, "look\n\nPart\tN\nA&B\t0", ""),
        ({"blocks": [LEAK, TABLE], "text": "Pump"}, "Pump\nPart\tN\nA&B\t0", ""),
        ({"attachments": [ALERT]}, "look\n\nDisk\nFull\nHost: db1", ""),
        ({"attachments": [{"original_url": "https://a.test", "title": "Preview"}]}, "look", ""),
        ({"text": "", "blocks": [MIXED]}, "see this (https://a.test/x)🦊\n1. a\n> b\n```c```", ""),
        ({"text": "This content can't be displayed.", "blocks": [LEAK]}, "Pump <4> leaks", ""),
        (
            {"blocks": [{"type": "section", "fields": [create_mrkdwn("look &amp; see")]}]},
            "look & see",
            "",
        ),
    ],
)
async def test_content_outside_text_is_kept(
    slack, wait_for_acks, caplog, fields, expected_text, expected_quote
):
    await slack.write("ada", slack.dm_id("ada"), "look", **fields)
    message = await wait_for_acks()
    assert (message.text, message.quote, message.notice) == (expected_text, expected_quote, "")
    assert "unknown shape" not in caplog.text


@pytest.mark.parametrize(
    ("fields", "unknown_shape"),
    [
        ({"subtype": "huddle_thread", "room": {"id": "R1"}}, None),
        ({"blocks": [{"type": "call", "call_id": "R1"}]}, None),
        ({"subtype": "hologram"}, "subtype hologram"),
        ({"blocks": [{"type": "poll", "poll_id": "P1"}]}, "block poll"),
        ({"attachments": [{"id": 1, "fallback": "[no preview available]"}]}, "attachment"),
    ],
)
async def test_unreadable_content_gets_a_notice(
    slack, inbox, wait_for_acks, caplog, fields, unknown_shape
):
    for _ in range(2):
        await slack.write("ada", slack.dm_id("ada"), "", **fields)
    await wait_for_acks()
    assert ["send it as text" in message.notice for message in inbox.messages] == [True, True]
    assert [unknown_shape in line for line in caplog.messages] == [True] * bool(unknown_shape)


async def test_an_unknown_block_with_text_binds_and_is_logged(slack, wait_for_acks, caplog):
    await slack.write("ada", slack.dm_id("ada"), "", blocks=[{"type": "memo", "text": "a<b>"}])
    message = await wait_for_acks()
    assert (message.text, message.notice) == ("a<b>", "")
    assert "block memo" in caplog.text


async def test_a_forwarded_file_is_an_attachment(slack, adapter, wait_for_acks):
    file = slack.host("a.txt", "text/plain", b"abc")
    await slack.write("ada", slack.dm_id("ada"), "", attachments=[FORWARD | {"files": [file]}])
    [attachment] = (await wait_for_acks()).attachments
    assert await adapter.download(attachment, 10) == b"abc"


async def test_a_slack_connect_file_stub_is_resolved(slack, inbox, wait_for_acks):
    slack.outsiders.add("eve")
    slack.fail("files.info", "error")
    await slack.mention("eve", "shared", "see", file=("a.png", "image/png", b"abc"))
    await wait_for_acks()
    files = [file for message in inbox.messages for file in message.attachments]
    assert [(file.name, file.type, file.size) for file in files] == [("a.png", "image/png", 3)] * 2


async def test_an_unresolvable_stub_does_not_block_its_text(slack, wait_for_acks):
    slack.outsiders.add("eve")
    slack.scopes.remove("files:read")
    await slack.dm("eve", "see", file=("a.png", "image/png", b"abc"))
    message = await wait_for_acks()
    assert (message.text, len(message.attachments)) == ("see", 1)


async def test_a_mention_in_a_thread_quotes_its_parent(slack, inbox, wait_for_acks):
    text = f"<@{slack.person_id('kim')[6:]}>: pump 4 &amp; 5"
    parent = await slack.write("ben", slack.channel_id("ops"), "", text=text, attachments=[ALERT])
    slack.fail("history", "error")
    await slack.reply("ann", parent, "translate this", mention=True)
    await wait_for_acks()
    assert [(message.text, message.quote) for message in inbox.messages] == [
        ("translate this", "@Kim: pump 4 & 5\n\nDisk\nFull\nHost: db1")
    ] * 2
    assert slack.requests["history"] == 2


async def test_no_other_message_fetches_a_parent(slack, adapter, inbox, wait_for_acks, create_post):
    await slack.reply("ann", await slack.chatter("ben", "ops", "lunch?"), "yes")
    await adapter.send(Address(slack.channel_id("ops")[6:]), create_post("Which?"))
    await slack.reply("ann", slack.shown[0], "red", mention=True)
    await slack.mention("ann", "ops", "hi")
    await wait_for_acks()
    assert {(m.text, m.quote) for m in inbox.messages} == {("yes", ""), ("red", ""), ("hi", "")}
    assert slack.requests["history"] == 0


async def test_a_deleted_parent_does_not_block_the_mention(slack, wait_for_acks):
    slack.fail("history", "thread_not_found", "thread_not_found")
    await slack.reply("ann", await slack.chatter("ben", "ops", "gone"), "hi", mention=True)
    message = await wait_for_acks()
    assert (message.text, message.quote) == ("hi", "")
