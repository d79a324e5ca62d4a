import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from hellig.chat import Address, BadFormat, Button, File, Refused, RetryLater, Unreachable
from hellig.chat.markdown import unstyled
from hellig.text import mention
from hellig_slack import SlackAdapter, posting


@pytest.fixture(params=["dm", "threaded dm", "thread", "channel"])
async def destination(request, slack, wait_for_acks):
    """Where to post, and the anchor to post with."""
    if request.param == "channel":
        await slack.command("ada", "ops", "deploy")
    elif request.param == "thread":
        await slack.mention("ada", "ops", "hi")
    else:
        said = await slack.dm("ada", "hi")
        if request.param == "threaded dm":
            await slack.write("ada", said.chat, "more", thread=said.id)
    message = await wait_for_acks()
    return message.address, message.anchor


@pytest.fixture
def monotonic_clock(monkeypatch):
    """The clock of the edit budget. Each reading advances `now` by `step`."""
    clock = SimpleNamespace(now=0, step=10, time=time.time)

    def advance():
        clock.now += clock.step
        return clock.now

    clock.monotonic = advance
    monkeypatch.setattr(posting, "time", clock)
    return clock


@pytest.fixture
def dm(slack):
    return Address(slack.dm_id("ada")[6:], direct=True)


def mark_retried(post):
    return replace(post, tried_at=time.time())


async def test_a_threaded_dm_is_answered_in_its_thread(
    slack, adapter, wait_for_acks, create_post, dm
):
    root = await slack.dm("ada", "hi")
    await slack.write("ada", root.chat, "more", thread=root.id)
    message = await wait_for_acks()
    assert message.address == dm
    await adapter.send(dm, create_post("ok", anchor=message.anchor))
    assert slack.shown[0].root is root


async def test_a_post_to_a_bare_channel_begins_a_thread(slack, adapter, create_post):
    sent = await adapter.send(
        Address(slack.channel_id("ops")[6:]), create_post("see https://a.test")
    )
    [shown] = slack.shown
    assert sent.thread == sent.id == shown.id
    assert shown.raw["unfurl_links"] is shown.raw["unfurl_media"] is False


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        ("service_unavailable", RetryLater),
        ("format", BadFormat),
        ("is_archived", Unreachable),
        ("restricted_action_thread_locked", Unreachable),
        ("no_text", Refused),
        ("token_revoked", RetryLater),
        ("account_inactive", RetryLater),
        ("accesslimited", RetryLater),
        ("message_limit_exceeded", RetryLater),
        ("undocumented_code", RetryLater),
        ("fatal_error", ConnectionError),
        ("error", ConnectionError),
        ("drop", ConnectionError),
    ],
)
async def test_a_failure_is_classified_and_not_retried(
    slack, adapter, create_post, dm, fault, failure
):
    slack.fail_sends(fault)
    with pytest.raises(failure):
        await adapter.send(dm, create_post("hi"))
    assert slack.requests["send"] == 1


async def test_a_rate_limit_carries_its_wait(slack, adapter, create_post, dm):
    slack.fail_sends(7)
    with pytest.raises(RetryLater) as raised:
        await adapter.send(dm, create_post("hi"))
    assert raised.value.after == 7


@pytest.mark.parametrize("fault", ["lost", "drop"])
async def test_a_send_of_unknown_outcome_shows_once(
    slack, adapter, create_post, destination, fault
):
    to, anchor = destination
    await adapter.send(to, create_post("hi", anchor=anchor))
    slack.fail_sends(fault)
    twin = create_post("hi", anchor=anchor)
    with pytest.raises(ConnectionError):
        await adapter.send(to, twin)
    sent = await adapter.send(to, mark_retried(twin))
    assert [shown.text for shown in slack.shown] == ["hi", "hi"]
    assert sent.id == slack.shown[1].id


@pytest.mark.parametrize("offset", [-(10**8), 10**8])
async def test_the_look_up_pages_and_trusts_no_clock(slack, adapter, create_post, dm, offset):
    slack.clock_offset, slack.page_size = offset, 2
    for _ in range(20):
        await slack.dm("ada", "long ago")
    slack.clock_offset += 3600
    await adapter.send(dm, first := create_post("hi"))
    for _ in range(5):
        await slack.dm("ada", "since")
    await adapter.send(dm, mark_retried(first))
    assert len(slack.shown) == 1
    assert slack.requests["history"] == 4


@pytest.mark.parametrize(("fault", "failure"), [(5, RetryLater), ("error", ConnectionError)])
async def test_nothing_is_posted_blind(slack, adapter, create_post, dm, fault, failure):
    slack.fail("history", fault)
    with pytest.raises(failure):
        await adapter.send(dm, mark_retried(create_post("hi")))
    assert not slack.shown


async def test_a_look_up_that_can_never_work_loses_no_post(slack, adapter, create_post, dm, caplog):
    slack.scopes.remove("im:history")
    await adapter.send(dm, mark_retried(create_post("hi")))
    assert len(slack.shown) == 1
    assert "missing_scope" in caplog.text


async def test_an_edit_removes_buttons_and_long_labels_fit(slack, adapter, create_post, dm):
    sent = await adapter.send(
        dm, create_post("Go?", buttons=(Button("🦊" * 80, "a"), Button(" ", "b")))
    )
    assert slack.shown[0].buttons == ["🦊" * 37 + "…", "…"]
    await adapter.edit(dm, sent, create_post("Gone."))
    assert (slack.shown[0].text, slack.shown[0].buttons) == ("Gone.", [])


async def test_a_plain_question_keeps_its_buttons_and_has_no_markdown(
    slack, adapter, create_post, dm
):
    question = create_post("**Go** & " + "x" * 3500, buttons=(Button("Yes", "a"),))
    await adapter.send(dm, replace(question, body=unstyled(question.body)))
    [shown] = slack.shown
    assert [block["type"] for block in shown.raw["blocks"]][-2:] == ["section", "actions"]
    assert "".join(shown.text.split()) == "Go&" + "x" * 3500
    assert shown.buttons == ["Yes"]


async def test_a_preview_gives_way_to_a_post_that_notifies(slack, adapter, create_post, dm):
    final = await stream_texts(
        adapter, dm, create_post(mention(slack.person_id("ben"))), create_post, "Some"
    )
    await adapter.send(dm, final)
    assert [(s.text, s.notified) for s in slack.shown] == [("@ben", {"ben"})]


@pytest.mark.parametrize("text", ["", "Here"])
@pytest.mark.parametrize("fault", ["lost", "drop", 1])
async def test_a_file_is_uploaded_once(slack, adapter, create_post, destination, text, fault):
    to, anchor = destination
    report = create_post(text, anchor=anchor, file=File("r.csv", b"a,b"))
    slack.fail("files.completeUploadExternal", fault)
    with pytest.raises((ConnectionError, RetryLater)):
        await adapter.send(to, report)
    await adapter.send(to, report if fault == 1 else mark_retried(report))
    *texts, upload = slack.shown
    assert upload.files == {"r.csv": b"a,b"}
    begins_thread = not (to.direct or to.thread)
    assert [shown.text for shown in texts] == ([text or "r.csv"] if text or begins_thread else [])


@pytest.mark.parametrize("fault", ["lost", "drop"])
async def test_a_retried_upload_is_not_confused_with_an_equal_one(
    slack, adapter, create_post, destination, fault
):
    to, anchor = destination
    first, second = (create_post("", anchor=anchor, file=File("r.csv", b"a,b")) for _ in range(2))
    await adapter.send(to, first)
    slack.fail("files.completeUploadExternal", fault)
    with pytest.raises(ConnectionError):
        await adapter.send(to, second)
    await adapter.send(to, mark_retried(second))
    assert [shown.files for shown in slack.shown if shown.files] == [{"r.csv": b"a,b"}] * 2


async def test_an_upload_without_a_key_is_matched_by_name_and_size(slack, adapter, create_post, dm):
    report = create_post("", file=File("r.csv", b"a,b"))
    await adapter.send(dm, report)
    [(file, _)] = slack.files.values()
    file["title"] = "r.csv"
    await adapter.send(dm, mark_retried(report))
    assert len(slack.shown) == 1


async def test_a_command_from_a_chat_we_are_not_in_is_explained(
    slack, adapter, wait_for_acks, create_post
):
    await slack.command("ada", "ops", "deploy")
    slack.kick(slack.channel_id("ops"))
    with pytest.raises(Unreachable):
        await adapter.send((await wait_for_acks()).address, create_post("Which?"))
    assert "/invite @hellig" in slack.notices[0][1]


@pytest.mark.parametrize("sessions", [True, False])
@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_a_status_shows_until_the_next_post(
    slack, adapter, wait_for_acks, create_post, dm, sessions
):
    if not sessions:
        slack.fail("agents.sessions.setStatus", "feature_disabled")
    said = await slack.dm("ada", "hi")
    await wait_for_acks()
    await adapter.show_typing(dm)  # No thread, so no status.
    await adapter.person_name(slack.person_id("ben"))  # A round trip, for any such request.
    assert not slack.typing
    await slack.write("ada", said.chat, "more", thread=said.id)
    await wait_for_acks()
    await adapter.show_typing(dm)
    assert await slack.until(lambda: slack.busy) == {(dm.chat, said.id)}
    await adapter.send(dm, create_post("done"))
    await slack.until(lambda: not slack.busy)


async def test_people_and_chats_are_looked_up(slack, adapter, dm):
    ada, ops = slack.person_id("ada"), slack.channel_id("ops")[6:]
    assert await adapter.locate(ada[6:]) == await adapter.locate(dm.chat) == dm
    assert await adapter.locate(ops) == Address(ops)
    assert await adapter.person_name(ada) == await adapter.person_name(ada) == "Ada"
    assert await adapter.chat_name(ops) == "ops"
    assert slack.requests["users.info"] == 1


@pytest.mark.parametrize("name", ["#ops", "ops", "@ada"])
async def test_a_name_is_not_taken_for_a_chat_id(adapter, name):
    with pytest.raises(Unreachable, match="not a Slack id"):
        await adapter.locate(name)


async def test_nothing_is_posted_if_the_turn_was_lost_during_the_look_up(
    slack, adapter, dm, create_post
):
    retry = create_post("Name?", tried_at=time.time(), still_ours=lambda: False)
    with pytest.raises(RetryLater, match="no longer own"):
        await adapter.send(dm, retry)
    assert (slack.requests["history"], slack.shown) == (1, [])


async def stream_texts(adapter, to, draft, create_post, *texts):
    for text in texts:
        body = create_post(text).body
        draft = replace(draft, draft=await adapter.draft(to, replace(draft, body=body)))
    return draft


@pytest.mark.parametrize("fault", [None, "expired", "unavailable", "deleted", "restart"])
@pytest.mark.usefixtures("monotonic_clock")
async def test_a_stream_ends_as_a_plain_send_would(slack, adapter, create_post, destination, fault):
    to, anchor = destination
    final = create_post("One two **three** & four", anchor=anchor)
    if fault == "unavailable":
        slack.fail("chat.startStream", "unknown_method")
    final = await stream_texts(adapter, to, final, create_post, "One", "One two")
    assert slack.shown[0].versions == ["One", "One two"]
    has_thread = slack.shown[0].root is not slack.shown[0]
    assert slack.shown[0].streaming == (fault != "unavailable" and has_thread)
    if fault == "expired":
        slack.expire_streams()
    final = await stream_texts(
        adapter, to, final, create_post, "One two **thr", "One two **three**"
    )
    assert slack.shown[0].text == "One two three"
    if fault == "deleted":
        slack.delete(slack.messages[to.chat, slack.shown[0].id])
    sender = SlackAdapter(slack.env) if fault == "restart" else adapter
    await sender.open()
    sent = await sender.send(to, final)
    assert await sender.send(to, mark_retried(final)) == sent
    await sender.send(to, replace(final, key="plain", draft=""))
    if sender is not adapter:
        await sender.close()
    streamed, plain = slack.shown
    assert (streamed.id, streamed.text, streamed.streaming) == (sent.id, plain.text, False)


async def test_a_growing_code_block_stays_a_stream(slack, adapter, create_post, wait_for_acks):
    await slack.mention("ada", "ops", "hi")
    message = await wait_for_acks()
    texts = "```sql\nSELECT", "```sql\nSELECT 1;\nSELECT 2;"
    draft = create_post("", anchor=message.anchor)
    await stream_texts(adapter, message.address, draft, create_post, *texts)
    assert slack.shown[0].streaming
    assert slack.shown[0].raw["markdown_text"] == texts[1]


async def test_previews_share_one_edit_budget(slack, adapter, create_post, monotonic_clock):
    monotonic_clock.step = 0
    chats = [Address(slack.dm_id(person)[6:], direct=True) for person in ("ada", "ben")]
    drafts = {to: create_post("Done") for to in chats}
    edit_counts = []
    for second in range(8):
        monotonic_clock.now = second
        for to in chats:
            drafts[to] = await stream_texts(adapter, to, drafts[to], create_post, f"at {second}")
        edit_counts.append(slack.requests["edit"])
    assert edit_counts == [0, 1, 1, 1, 2, 2, 2, 3]
    assert slack.requests["chat.startStream"] == 0
    for to in chats:
        await adapter.send(to, drafts[to])
    assert [shown.text for shown in slack.shown] == ["Done", "Done"]


@pytest.mark.parametrize("streams_again", [True, False])
async def test_a_preview_whose_handle_was_lost_is_reused(
    slack, adapter, create_post, destination, streams_again
):
    to, anchor = destination
    await adapter.send(to, create_post("Thinking", anchor=anchor))
    final = create_post("Second try", anchor=anchor)
    await stream_texts(adapter, to, final, create_post, "First")
    final = await stream_texts(
        adapter, to, mark_retried(final), create_post, *["Second"] * streams_again
    )
    await adapter.send(to, final)
    assert [(s.text, s.streaming) for s in slack.shown] == [
        ("Thinking", False),
        ("Second try", False),
    ]


async def test_a_preview_gives_way_to_a_file(slack, adapter, create_post, dm):
    final = await stream_texts(
        adapter, dm, create_post("All", file=File("a.md", b"a")), create_post, "Some"
    )
    await adapter.send(dm, final)
    assert [(s.text, s.files) for s in slack.shown] == [("All", {}), ("", {"a.md": b"a"})]


async def test_a_bare_ok_to_a_stream_leads_to_edits(
    slack, adapter, create_post, wait_for_acks, monkeypatch
):
    async def return_bare_ok(self, args):
        return {}

    monkeypatch.setattr("tests.fakes.slack_api.WebApi.chat_startStream", return_bare_ok)
    await slack.mention("ada", "ops", "hi")
    message = await wait_for_acks()
    to, final = message.address, create_post("One two", anchor=message.anchor)
    await adapter.send(to, await stream_texts(adapter, to, final, create_post, "One"))
    assert slack.requests["chat.startStream"] == 1
    assert [shown.text for shown in slack.shown] == ["One two"]
