import pytest

from hellig.chat import BadFormat, Button, File, Moved, Refused, RetryLater, Unreachable
from hellig.text import mention
from hellig_telegram.errors import UnknownOutcomeError
from tests.adapters.telegram.conftest import post


@pytest.fixture
async def dm(telegram, adapter):
    return await adapter.locate(telegram.person_id("ada"))


@pytest.fixture
async def request_(telegram, received):
    """Ada's command in a group with privacy mode on."""
    telegram.privacy = True
    await telegram.command("ada", "ops", "help")
    return (await received())[0]


@pytest.mark.parametrize(("asked", "selective"), [("ada", True), ("ben", False), (None, False)])
async def test_the_reply_box_is_selective_only_if_it_would_reach_the_one_asked(
    telegram, adapter, request_, received, asked, selective
):
    person = telegram.person_id(asked) if asked else ""
    question = post("Name?", anchor=request_.anchor, asks=True, asked=person)
    sent = await adapter.send(request_.address, question)
    [shown] = telegram.shown
    assert shown.raw["reply_markup"] == {"force_reply": True, "selective": selective}
    assert (shown.root.id, sent.loose, sent.thread) == (request_.id, True, "")
    await telegram.reply("ada", shown, "Ada")
    assert (await received())[-1].reply_to == sent.id


async def test_a_post_without_a_thread_begins_one(telegram, adapter):
    to = await adapter.locate(telegram.channel_id("ops"))
    sent = await adapter.send(to, post("Stand-up"))
    assert (to.direct, sent.thread, await adapter.chat_name(to.chat)) == (False, sent.id, "ops")
    assert await adapter.person_name(telegram.person_id("ada")) == "Ada"


async def test_buttons_fit_and_an_edit_removes_them_however_often(telegram, adapter, dm):
    buttons = tuple(Button(label, f"t{n}") for n, label in enumerate(["a", " ", "🦊" * 99]))
    sent = await adapter.send(dm, post("Pick", buttons=buttons, asks=True))
    [shown] = telegram.shown
    assert shown.buttons == ["a", "…", "🦊" * 31 + "…"]
    for _ in range(2):
        await adapter.edit(dm, sent, post("Picked"))
    assert (shown.text, shown.buttons) == ("Picked", [])
    assert shown.raw["link_preview_options"] == {"is_disabled": True}


@pytest.mark.parametrize("text", ["", "Here", "x" * 2000])
async def test_a_file_keeps_its_name_and_text(telegram, adapter, dm, text):
    await adapter.send(dm, post(text, file=File("kvitto å\n7.txt", b"12")))
    assert telegram.shown[-1].files == {"kvitto å 7.txt": b"12"}
    assert telegram.shown[0].text == text


@pytest.mark.parametrize(
    ("fault", "failure", "posts"),
    [
        (7, RetryLater, 0),
        ("format", BadFormat, 0),
        ("error", UnknownOutcomeError, 0),
        ("drop", UnknownOutcomeError, 0),
        ("lost", UnknownOutcomeError, 1),
    ],
)
async def test_a_failed_send_is_classified_and_not_repeated(
    telegram, adapter, dm, fault, failure, posts
):
    telegram.fail_sends(fault)
    with pytest.raises(failure) as raised:
        await adapter.send(dm, post("hi"))
    assert (len(telegram.shown), telegram.requests["send"]) == (posts, 1)
    assert getattr(raised.value, "after", 7) == 7


async def test_a_blocked_or_unknown_chat_is_unreachable(telegram, adapter, dm):
    telegram.kick(telegram.dm_id("ada"))
    for to in (dm, await adapter.locate("404")):
        with pytest.raises(Unreachable):
            await adapter.send(to, post("hi"))


async def test_a_token_revoked_while_running_loses_no_post(telegram, adapter, dm):
    telegram.token = "1:new"
    with pytest.raises(RetryLater, match="TELEGRAM_BOT_TOKEN"):
        await adapter.send(dm, post("hi"))


async def test_ids_from_before_a_migration_touch_nothing_after_it(telegram, adapter, request_):
    old = await adapter.send(request_.address, post("Old"))
    new = telegram.migrate("ops")
    with pytest.raises(Moved) as moved:
        await adapter.send(request_.address, post("hi"))
    assert f"telegram:{moved.value.chat}" == new
    to = await adapter.locate(moved.value.chat)
    sent = await adapter.send(to, post("New", anchor=request_.anchor))
    assert sent.id == old.id
    assert "reply_parameters" not in telegram.shown[-1].raw
    with pytest.raises(Refused):
        await adapter.edit(to, old, post("Changed"))


async def stream(adapter, to, final, **fields):
    handle = ""
    for text in (" ", "One", "One", "One **two"):
        handle = await adapter.draft(to, post(text, draft=handle, anchor=fields.get("anchor", "")))
    return await adapter.send(to, post(final, draft=handle, **fields))


@pytest.mark.parametrize(("missing", "edits"), [(set(), 0), ({"sendMessageDraft"}, 3)])
async def test_a_dm_streams_by_drafts_or_else_by_edits(telegram, adapter, dm, missing, edits):
    telegram.missing_methods = missing
    sent = await stream(adapter, dm, "One **two**")
    [shown] = telegram.shown
    assert (shown.id, shown.text, shown.streaming) == (sent.id, "One two", False)
    assert (shown.versions[0], telegram.requests["edit"]) == ("One", edits)


@pytest.mark.parametrize("ending", ["text", "question", "buttons", "file", "mention"])
async def test_a_group_stream_ends_as_a_plain_send_would(telegram, adapter, request_, ending):
    text = mention(telegram.person_id("ben"), "Ben") if ending == "mention" else "One **two**"
    fields = {
        "question": {"asks": True},
        "buttons": {"buttons": (Button("Yes", "t"),)},
        "file": {"file": File("a.txt", b"1")},
    }.get(ending, {}) | {"anchor": request_.anchor}
    await stream(adapter, request_.address, text, **fields)
    await adapter.send(request_.address, post(text, **fields))
    streamed, plain = (
        (s.text, s.root, s.notified, s.files, s.raw.get("reply_markup"), s.raw.get("entities"))
        for s in telegram.shown
    )
    assert streamed == plain


async def test_a_deleted_preview_is_replaced(telegram, adapter, request_):
    handle = await adapter.draft(request_.address, post("One"))
    telegram.chat(request_.address.chat).messages.clear()
    sent = await adapter.send(request_.address, post("One two", draft=handle))
    assert (telegram.shown[-1].id, telegram.shown[-1].text) == (sent.id, "One two")
