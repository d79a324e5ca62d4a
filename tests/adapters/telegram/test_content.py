"""Whatever a person sends becomes text and attachments, or gets a notice."""

import pytest

from tests.adapters.telegram.conftest import post
from tests.fakes.telegram_methods import BOT

LOCATION = {"latitude": 55.70466, "longitude": -0.00001}
PHOTO = [{"file_id": "p", "width": 90}]
STICKER = {"file_id": "s", "emoji": "👍"}


def build_node(node_type, text=None, **fields):
    return {"type": node_type, **fields} | ({} if text is None else {"text": text})


def build_paragraph(*text):
    return build_node("paragraph", list(text))


def build_rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def build_item(label, *blocks, **fields):
    return {"label": label, "blocks": list(blocks), **fields}


@pytest.fixture
def parse(telegram, received):
    """Send a DM with `fields`, and return the one message that it becomes."""

    async def send_fields(fields):
        telegram.write("ada", telegram.dm_id("ada"), "", **fields)
        [message] = await received()
        return message

    return send_fields


POLL = {
    "question": "Lunch?",
    "description": "On Friday",
    "options": [
        {"text": "Here", "voter_count": 2, "media": {"location": LOCATION}},
        {"text": "Out", "voter_count": 0},
    ],
    "correct_option_ids": [1],
    "explanation": "It is sunny",
}
CHECKLIST = {"title": "Ship", "tasks": [{"text": "Tag", "completion_date": 5}, {"text": "Push"}]}
NESTED_LIST = build_node("list", items=[build_item("•", build_paragraph("brown"))])
LIST_ITEMS = [
    build_item("1.", build_paragraph("eggs"), NESTED_LIST),
    build_item("2.", build_paragraph("milk"), has_checkbox=True, is_checked=True),
]
CELLS = [[{"text": "Pump"}, {"text": "Bar"}], [{}, {"text": build_node("bold", "4")}]]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"location": LOCATION}, "55.70466, -0.00001"),
        ({"location": {"latitude": 50, "longitude": 0}}, "50, 0"),
        (
            {"venue": {"title": "Café", "address": "Main St 1", "location": LOCATION}}
            | {"location": LOCATION},
            "Café, Main St 1 (55.70466, -0.00001)",
        ),
        (
            {"contact": {"first_name": "Bo", "last_name": "Ek", "phone_number": "+4670"}},
            "Bo Ek, +4670",
        ),
        (
            {"contact": {"first_name": "Bo", "phone_number": "1", "vcard": "EMAIL:bo@a.test"}},
            "Bo, 1\nEMAIL:bo@a.test",
        ),
        ({"dice": {"emoji": "🎲", "value": 4}}, "🎲 4"),
        (
            {"poll": POLL},
            "Poll: Lunch?\nOn Friday\n- Here 55.70466, -0.00001 (votes: 2)\n- Out (correct)"
            "\nIt is sunny",
        ),
        ({"checklist": CHECKLIST}, "Checklist: Ship\n- [x] Tag\n- [ ] Push"),
        (
            {
                "text": "🦊 the log @hellig_bot now",
                "entities": [build_node("text_link", offset=3, length=7, url="https://a.test/1")],
            },
            "🦊 the log (https://a.test/1) now",
        ),
        (
            {
                "text": "a.test",
                "entities": [build_node("text_link", offset=0, length=6, url="http://a.test/")],
            },
            "a.test",
        ),
        (
            {
                "text": "then",
                "entities": [build_node("date_time", offset=0, length=4, unix_time=60)],
            },
            "then (1970-01-01T00:01:00Z)",
        ),
        ({"text": "see", "link_preview_options": {"url": "https://a.test"}}, "see\nhttps://a.test"),
        (build_rich(build_node("list", items=LIST_ITEMS)), "1. eggs\n  • brown\n2. [x] milk"),
        (build_rich(build_node("table", cells=CELLS, caption="May")), "Pump | Bar\n | 4\nMay"),
        (
            build_rich(
                build_node("heading", "Log", size=1),
                build_node("anchor", name="top"),
                build_node("pre", "  ping @hellig_bot\nend", language="sh"),
                build_node("divider"),
                build_node("mathematical_expression", expression="e=mc^2"),
                build_node("blockquote", blocks=[build_paragraph("a\nb")], credit="Bo"),
                build_node("pullquote", "c"),
                build_node("details", summary="More", blocks=[build_node("footer", "d")]),
                build_node("map", location=LOCATION, caption={"text": "Gate", "credit": "Al"}),
            ),
            "Log\n  ping @hellig_bot\nend\n---\ne=mc^2\n> a\n> b\n— Bo\n> c\nMore\nd"
            "\n55.70466, -0.00001\nGate\n— Al",
        ),
        (
            build_rich(
                build_paragraph(
                    build_node("url", build_node("italic", "docs"), url="https://a.test"),
                    [" 10", build_node("superscript", "2"), " "],
                    build_node("custom_emoji", alternative_text="🦊", custom_emoji_id="1"),
                    build_node("email_address", " Bo", email_address="bo@a.test"),
                )
            ),
            "docs (https://a.test) 10^2 🦊 Bo (bo@a.test)",
        ),
    ],
)
async def test_content_becomes_text(parse, fields, expected):
    message = await parse(fields)
    assert (message.text, message.notice, message.attachments) == (expected, "", ())


@pytest.mark.parametrize(
    ("fields", "text", "file_ids"),
    [
        ({"photo": PHOTO, "live_photo": {"file_id": "v"}, "caption": "Wave"}, "Wave", ["p", "v"]),
        ({"animation": {"file_id": "a"}, "document": {"file_id": "a"}}, "", ["a"]),
        ({"video_note": {"file_id": "v"}}, "", ["v"]),
        (
            build_rich(
                build_node(
                    "collage",
                    blocks=[
                        build_node("photo", photo=PHOTO, caption={"text": "Front"}),
                        build_node("voice_note", voice_note={"file_id": "v"}),
                    ],
                    caption={"text": "Damage"},
                )
            ),
            "Front\nDamage",
            ["p", "v"],
        ),
    ],
)
async def test_every_file_is_attached_once(parse, fields, text, file_ids):
    message = await parse(fields)
    assert (message.text, [file.ref for file in message.attachments]) == (text, file_ids)


@pytest.mark.parametrize(
    ("fields", "description", "logged"),
    [
        ({"sticker": STICKER}, "a sticker", ""),
        ({"story": {"id": 1}}, "a story", ""),
        ({"game": {"title": "Go"}}, "a game", ""),
        ({"paid_media": {"star_count": 1}, "caption": "Yes"}, "paid media", ""),
        ({"hologram": {}, "caption": "Yes"}, "that kind", "hologram"),
        ({}, "that kind", "message_id"),
        (build_rich(build_paragraph("Yes"), build_node("hologram")), "that kind", "hologram"),
    ],
)
async def test_unreadable_content_gets_a_notice(parse, caplog, fields, description, logged):
    message = await parse(fields)
    assert (message.text, description in message.notice) == ("", True)
    assert logged in caplog.text if logged else not caplog.records


@pytest.mark.parametrize(
    "mention",
    [
        build_node("mention", "@hellig_bot", username="hellig_bot"),
        build_node("text_mention", "Hellig", user=BOT),
    ],
)
async def test_a_mention_in_a_rich_message_addresses_the_bot(telegram, received, mention):
    for first_node in (mention, build_node("code", "@hellig_bot")):
        fields = build_rich(build_paragraph(first_node, " order"), NESTED_LIST)
        telegram.write("ada", telegram.channel_id("ops"), "", **fields)
    assert [(m.text, m.addressed) for m in await received()] == [("order\n• brown", True)]


async def test_a_message_has_the_platforms_time(parse):
    assert (await parse({"text": "No", "date": 1_700_000_000})).sent_at == 1_700_000_000


async def test_a_reply_quotes_its_parent(telegram, adapter, received):
    ops = telegram.migrate("ops")
    report = await telegram.chatter("ben", "ops", "Pump 4 is leaking")
    photo = telegram.write("ben", ops, "Pump 5", file=("p.jpg", "image/jpeg", b"1"))
    sticker = telegram.write("ben", ops, "", sticker=STICKER)
    for parent in (report, photo, sticker):
        await telegram.reply("ann", parent, "translate this", mention=True)
    telegram.write("ann", ops, "/help", replied=report, quote={"text": "leaking", "position": 10})
    telegram.write("ann", ops, "/help", external_reply={"origin": {}, "location": LOCATION})
    telegram.write("ann", ops, "/help", topic=telegram.topic(ops))
    await adapter.send(await adapter.locate(telegram.person_id("ann")), post("Done"))
    telegram.write("ann", telegram.dm_id("ann"), "what is?", replied=telegram.shown[0])
    assert [message.quote for message in await received()] == [
        *("Pump 4 is leaking", "Pump 5\n[file: p.jpg]", ""),
        *("leaking", "55.70466, -0.00001", "", "Done"),
    ]


async def test_an_anonymous_admin_is_told_why_nothing_happens(telegram, received, caplog):
    ops = telegram.channel_id("ops")
    telegram.write_anonymously(ops, "lunch?")
    telegram.write_anonymously(ops, "@hellig_bot news", is_automatic_forward=True)
    telegram.write_anonymously(ops, "@hellig_bot approve", file=("a", "a/b", b"1"))
    [message] = await received()
    assert (message.text, message.attachments, message.addressed) == ("", (), True)
    assert "your own account" in message.notice
    assert caplog.text.count("anonymous.") == 1


async def test_another_bot_starts_nothing_and_is_logged_once(telegram, received, caplog):
    for _ in range(3):
        await telegram.mention("robot", "ops", "deploy", bot=True)
    assert await received() == []
    assert caplog.text.count(telegram.person_id("robot").removeprefix("telegram:")) == 1
