import asyncio

import pytest
from aiohttp import web

from hellig.chat import Address, Button, Refused

pytestmark = pytest.mark.synapse

BUTTONS = (Button("Approve", "q:0"), Button("Deny", "q:1"))


def build_reply(event_id):
    return {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}


async def wait_for_membership(user, room, member_id, membership):
    async with asyncio.timeout(60):
        while True:
            content = user.request("GET", "rooms", room.id, "state", "m.room.member", member_id)
            if content["membership"] == membership:
                return content
            await asyncio.sleep(0.05)


async def test_mentions_threads_and_replies_get_their_addresses(matrix, bot):
    root = await matrix.chatter("ada", "ops", "the build is red")
    room = matrix.get_room(root.chat)
    opener = await bot.receive(matrix.mention("ada", "ops", "deploy"))
    assert (opener.text, opener.addressed, opener.address) == (
        "deploy",
        True,
        Address(room.id, opener.id),
    )
    assert (opener.sender, opener.sender_name) == (matrix.person_id("ada"), "Ada")
    assert (opener.chat_name, opener.server, opener.member) == ("ops", "matrix:hellig.test", False)
    assert opener.sent_at == opener.order / 1000 > 0
    assert not bot.inbox.messages[0].addressed

    in_thread = await bot.receive(matrix.reply("ben", root, "why?", mention=True))
    assert (in_thread.address.thread, in_thread.quote, in_thread.reply_to) == (
        root.id,
        root.text,
        "",
    )

    sent = await bot.send(in_thread.address, "Which build?", asks=True)
    answer = await bot.receive(
        matrix.write("ben", room, "> <@x:y> Which\n\n7", extra=build_reply(sent.id))
    )
    assert (answer.text, answer.addressed, answer.address.thread) == ("7", True, root.id)
    assert (answer.reply_to, answer.quote) == (sent.id, "Which build?")
    assert in_thread.order < sent.order < answer.order


async def test_a_dm_has_replies_and_becomes_a_group_with_a_third_member(matrix, bot):
    first = await bot.receive(matrix.dm("ada", "hello"))
    room = matrix.get_room(matrix.dm_id("ada"))
    assert first.address == Address(room.id, direct=True)
    sent = await bot.send(room, "Name?")
    reply = await bot.receive(matrix.dm("ada", "Ada", extra=build_reply(sent.id)))
    assert (reply.address, reply.reply_to, reply.quote) == (first.address, sent.id, "Name?")

    threaded = await bot.receive(matrix.dm("ada", "aside", root=matrix.shown[0]))
    await bot.send(threaded.address, "Noted.", anchor=threaded.anchor)
    assert matrix.shown[-1].root is matrix.shown[0]

    matrix.join_room("ben", room)
    matrix.get_user("ben").request("POST", "rooms", room.id, "leave")
    later = await bot.receive(matrix.dm("ada", "private?"))
    assert (later.address.direct, later.addressed) == (False, False)


async def test_edits_bots_and_malformed_events_are_dropped(matrix, bot, monkeypatch):
    monkeypatch.setattr("hellig_matrix.sync.KEY_WAIT_SECONDS", 0)
    said = await matrix.chatter("ada", "ops", "first")
    room, ada = matrix.get_room(said.chat), matrix.get_user("ada")
    await matrix.edit(said, "edited")
    await matrix.mention("ada", "ops", "notice", bot=True)
    await matrix.mention("ada", "ops", "another Hellig", extra={"hellig.key": "k"})
    await matrix.chatter("ada", "ops", "x", extra={"m.relates_to": {"m.in_reply_to": 7}})
    await matrix.chatter("ada", "ops", "x", extra={"msgtype": "m.file", "info": "big"})
    for content in ({}, {"m.relates_to": []}, {"session_id": {}}):
        for event_type in ("m.reaction", "m.room.encrypted"):
            await ada.send(room.id, content, event_type=event_type)
    for event_id in ("$missing", "../../x", "$a|b"):
        await bot.receive(matrix.chatter("ada", "ops", "reply", extra=build_reply(event_id)))
    assert bot.texts == ["first", "reply", "reply", "reply"]


async def test_a_first_start_skips_history_and_a_restart_reads_every_page(
    matrix, stopped_bot, monkeypatch
):
    monkeypatch.setattr("hellig_matrix.sync.PAGE_SIZE", 4)
    monkeypatch.setattr("hellig_matrix.client.PAGE_SIZE", 4)
    await matrix.mention("ada", "ops", "old")
    await stopped_bot.start()
    await stopped_bot.receive(matrix.mention("ada", "ops", "0"))
    await matrix.until(lambda: matrix.connections)
    await stopped_bot.stop()
    for number in range(1, 16):
        await matrix.mention("ada", "ops", str(number))
    await stopped_bot.start()
    assert stopped_bot.texts == [str(number) for number in range(16)]
    assert stopped_bot.inbox.caught_up_after == [0, 16]


async def test_a_message_that_could_not_be_stored_is_delivered_again(matrix, bot):
    async def fail():
        raise OSError("the disk is full")

    bot.inbox.storing = fail
    await matrix.dm("ada", "keep me")
    with pytest.raises(OSError, match="disk is full"):
        await bot.wait_until(lambda: False)
    bot.inbox.storing = None
    await bot.restart()
    assert bot.texts == ["keep me"]


async def test_only_an_admitted_persons_invitation_is_accepted(matrix, bot, caplog):
    bot.inbox.allowed = {matrix.person_id("ada")}
    invitation = {"invite": [matrix.bot.id], "preset": "private_chat"}
    eves_room = matrix.create_room("eve", **invitation)
    declined = await wait_for_membership(eves_room.reader, eves_room, matrix.bot.id, "leave")
    assert declined["reason"].endswith(matrix.person_id("eve"))
    assert matrix.person_id("eve") in caplog.text

    room = matrix.create_room("ada", name="ops")
    matrix.bot.request("POST", "rooms", room.id, "leave")
    await matrix.write("ada", room, "before the invitation", mention=True)
    await bot.stop()
    room.reader.request("POST", "rooms", room.id, "invite", user_id=matrix.bot.id)
    await matrix.write("ada", room, "before the join", mention=True)
    await bot.start()
    await wait_for_membership(room.reader, room, matrix.bot.id, "join")
    await bot.receive(matrix.write("ada", room, "after the join", mention=True))
    assert bot.texts == ["before the join", "after the join"]


async def test_a_join_that_is_rate_limited_survives_a_restart_and_blocks_nothing(matrix, bot):
    attempts = []

    async def limit_joins(request):
        if request.path.endswith("/join"):
            attempts.append(request.path)
            matrix.changed()
            return web.json_response({"retry_after_ms": 600_000}, status=429)

    bot.inbox.allowed, matrix.proxy.intercept = {"matrix:hellig.test"}, limit_joins
    room = matrix.create_room("ben", is_encrypted=True, invite=[matrix.bot.id], is_direct=True)
    await matrix.write("ben", room, "hello")
    await bot.wait_until(lambda: attempts)
    await bot.receive(matrix.mention("ada", "ops", "meanwhile"))
    await matrix.until(lambda: matrix.connections)
    matrix.proxy.intercept = None
    await bot.restart()
    await bot.wait_until(lambda: "hello" in bot.texts)
    assert bot.inbox.messages[-1].address == await bot.adapter.locate(room.reader.id)


async def test_an_invitation_from_before_the_first_start_brings_no_history(matrix, stopped_bot):
    room = matrix.create_room("ada", invite=[matrix.bot.id], is_direct=True)
    await matrix.write("ada", room, "old")
    stopped_bot.inbox.allowed = {matrix.person_id("ada")}
    await stopped_bot.start()
    await stopped_bot.receive(matrix.write("ada", room, "new"))
    assert stopped_bot.texts == ["new"]


@pytest.mark.parametrize("is_encrypted", [False, True])
async def test_a_reaction_to_a_question_is_a_click(matrix, bot, is_encrypted):
    room = matrix.create_room("ada", is_encrypted=is_encrypted, name="ops")
    await bot.send(room, "Ship?", buttons=BUTTONS)
    (question,) = matrix.shown
    forged = await matrix.write("ada", room, "Ship?", extra={"hellig.tokens": ["q:0"]})
    await bot.stop()
    for target, key in ((forged, "1️⃣"), (question, "👍"), (question, "3️⃣"), (question, "2\u20e3")):
        await matrix.react("ada", target, key)
    bot.inbox.notice = "Not *you*."
    await bot.start()
    (click,) = bot.inbox.clicks
    assert (click.chat, click.sender, click.token) == (room.id, matrix.person_id("ada"), "q:1")
    await matrix.react("ada", question, "1️⃣")
    await bot.receive(matrix.write("ada", room, "done"))
    assert [(p.text, p.root) for p in matrix.shown[1:]] == [("@Ada: Not *you*.", question)]


async def test_a_click_that_is_replayed_after_a_crash_gets_no_notice(matrix, bot):
    async def crash_after_the_click():
        if bot.inbox.clicks:
            raise OSError("crashed")

    room = matrix.create_room("ada", name="ops")
    await bot.send(room, "Ship?", buttons=BUTTONS)
    await bot.stop()
    await matrix.click("ada", matrix.shown[0], "Approve")
    await matrix.write("ada", room, "later")
    bot.inbox.storing = crash_after_the_click
    with pytest.raises(OSError, match="crashed"):
        await bot.start()
    bot.inbox.storing, bot.inbox.notice = None, "That question is no longer open."
    await bot.restart()
    assert (len(bot.inbox.clicks), len(matrix.shown)) == (2, 1)


@pytest.mark.parametrize("is_encrypted", [False, True])
async def test_a_file_is_downloaded_within_its_limit_until_it_is_deleted(matrix, bot, is_encrypted):
    room = matrix.create_room("ada", is_encrypted=is_encrypted)
    file = "r.pdf", "application/pdf", b"%PDF-1.7"
    message = await bot.receive(matrix.write("ada", room, "the receipt", file=file))
    (attachment,) = message.attachments
    assert (message.text, attachment.name, attachment.type, attachment.size) == (
        "the receipt",
        *file[:2],
        8,
    )
    assert attachment.ref == f"{room.id} {message.id}"  # It holds no key.
    assert await bot.adapter.download(attachment, 8) == file[2]
    with pytest.raises(Refused, match="exceeds 7 bytes"):
        await bot.adapter.download(attachment, 7)
    room.reader.request("PUT", "rooms", room.id, "redact", message.id, "1")
    with pytest.raises(Refused, match="deleted"):
        await bot.adapter.download(attachment, 8)
