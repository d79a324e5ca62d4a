import asyncio
import json

import nio
import pytest
from aiohttp import web

from hellig.chat import Address, Button, ConfigError, Post, markdown
from hellig_matrix import MatrixAdapter
from tests.adapters.inbox import RecordingInbox

pytestmark = pytest.mark.synapse


def build_text(text):
    return {"msgtype": "m.text", "body": text}


def fetch_event(room, event_id):
    return room.reader.request("GET", "rooms", room.id, "event", event_id)


def count_one_time_keys(matrix):
    return matrix.bot.request("POST", "keys", "upload")["one_time_key_counts"]["signed_curve25519"]


async def test_keys_outlive_the_process_and_are_stored_encrypted(matrix, bot):
    room = matrix.get_room(matrix.dm_id("ada"))
    for text in ("one", "two", "three"):
        await bot.send(room, text)
        await bot.stop()
        await matrix.dm("ada", f"{text}, old session")
        room.reader.discard_session(room.id)
        await matrix.dm("ada", f"{text}, new session")
        await bot.start()
    assert [post.text for post in matrix.shown] == ["one", "two", "three"]
    assert len(set(bot.texts)) == 6
    assert not any(message.notice for message in bot.inbox.messages)

    assert matrix.bot.token not in repr(bot.inbox.state)
    await bot.stop()
    matrix.bot = matrix.bot.log_in(device_id=matrix.bot.device_id)
    with pytest.raises(ConfigError, match="encrypted with another token"):
        await bot.start()


async def test_a_device_whose_keys_are_in_another_store_is_refused(bot):
    await bot.stop()
    bot.inbox.state.clear()
    with pytest.raises(ConfigError, match="keys that this store does not hold"):
        await bot.start()


@pytest.mark.parametrize("save_count", range(4))
async def test_a_crash_between_any_two_saves_loses_no_room_key(matrix, bot, save_count):
    save_state, saved_names = bot.inbox.save_state, []

    async def save_then_crash(name, value):
        if len(saved_names) == save_count:
            raise OSError("crashed")
        saved_names.append(name)
        await save_state(name, value)

    await bot.stop()
    said = await matrix.dm("ada", "first")
    bot.inbox.save_state = save_then_crash
    with pytest.raises(OSError, match="crashed"):
        await bot.start()
    bot.inbox.save_state = save_state
    await bot.restart()
    room = matrix.get_room(said.chat)
    room.reader.discard_session(room.id)
    await bot.receive(matrix.dm("ada", "second"))
    await bot.send(room, "reply")
    assert (set(bot.texts), matrix.shown[0].text) == ({"first", "second"}, "reply")


async def test_keys_whose_upload_failed_are_uploaded_at_the_next_start(matrix, stopped_bot):
    async def fail_upload(request):
        if b"one_time_keys" in await request.read():
            return web.Response(status=502)

    matrix.proxy.intercept = fail_upload
    with pytest.raises(Exception, match="HTTP 502"):
        await stopped_bot.start()
    matrix.proxy.intercept = None
    await stopped_bot.restart()
    assert count_one_time_keys(matrix) == 100
    assert (await stopped_bot.receive(matrix.dm("ada", "hello"))).text == "hello"


async def test_one_time_keys_are_replenished(matrix, bot):
    claim = {matrix.bot.id: {matrix.bot.device_id: "signed_curve25519"}}
    await bot.stop()
    while count_one_time_keys(matrix) > 70:
        matrix.get_user("ada").request("POST", "keys", "claim", one_time_keys=claim)
    await bot.start()
    assert count_one_time_keys(matrix) >= 100


async def test_a_room_key_is_awaited_behind_a_backlog_or_after_its_message(
    matrix, bot, monkeypatch
):
    monkeypatch.setattr("hellig_matrix.sync.KEY_WAIT_SECONDS", 0)
    await bot.stop()
    for number in range(110):  # A response holds 100.
        messages = {matrix.bot.id: {matrix.bot.device_id: {}}}
        matrix.get_user("ada").request(
            "PUT", "sendToDevice", "m.dummy", str(number), messages=messages
        )
    room = matrix.get_room((await matrix.dm("ada", "behind")).chat)
    await bot.start()

    monkeypatch.setattr("hellig_matrix.sync.KEY_WAIT_SECONDS", 20)
    content, share_key = await room.reader.encrypt_without_sharing(room.id, build_text("ahead"))
    await room.reader.send(room.id, content, event_type="m.room.encrypted")
    await asyncio.sleep(0.2)
    share_key()
    await bot.wait_until(lambda: len(bot.texts) == 2)
    assert bot.texts == ["behind", "ahead"]


async def test_a_message_without_its_key_is_passed_on_as_a_notice(matrix, bot, monkeypatch):
    monkeypatch.setattr("hellig_matrix.sync.KEY_WAIT_SECONDS", 0.05)
    room = matrix.create_room("ada", is_encrypted=True, name="ops")
    content, _ = await room.reader.encrypt_without_sharing(room.id, build_text("unshared"))
    for _ in range(2):
        await room.reader.send(room.id, content, event_type="m.room.encrypted")
    room.reader.discard_session(room.id)
    readable = await bot.receive(matrix.write("ada", room, "readable"))
    first, second, _ = bot.inbox.messages
    assert "could not decrypt" in first.notice == second.notice
    assert (first.text, first.addressed, second.addressed, readable.notice) == ("", True, False, "")

    matrix.join_room("ben", room)  # Ada's ciphertext is not readable under another sender.
    copy = fetch_event(room, readable.id)["content"]
    await matrix.get_user("ben").send(room.id, copy, event_type="m.room.encrypted")
    await bot.wait_until(lambda: len(bot.texts) == 4)
    assert (bot.texts[-1], bot.inbox.messages[-1].notice) == ("", first.notice)


async def test_a_new_device_can_read_later_posts_and_a_removed_member_cannot(matrix, bot):
    room = matrix.create_room("ada", is_encrypted=True, name="ops")
    matrix.join_room("ben", room)
    ben = matrix.get_user("ben")
    before = fetch_event(room, (await bot.send(room, "a secret plan")).id)
    assert "secret" not in json.dumps(before)
    assert (await ben.decrypt(room.id, before))["body"] == "a secret plan"

    room.reader.request("POST", "rooms", room.id, "kick", user_id=ben.id)
    after = fetch_event(room, (await bot.send(room, "without Ben")).id)
    with pytest.raises(nio.EncryptionError):
        await ben.decrypt(room.id, after)

    phone = room.reader.log_in()
    phone.publish_keys()
    latest = fetch_event(room, (await bot.send(room, "on the phone")).id)
    assert (await phone.decrypt(room.id, latest))["body"] == "on the phone"
    await phone.close()


async def test_a_room_that_turns_on_encryption_gets_no_more_cleartext(matrix, bot):
    room = matrix.create_room("ada", name="ops")
    await bot.send(room, "clear")
    room.reader.publish_keys()
    path = "rooms", room.id, "state", "m.room.encryption", ""
    room.reader.request("PUT", *path, algorithm="m.megolm.v1.aes-sha2")
    room.is_encrypted = True
    sent = await bot.send(room, "secret")
    assert (fetch_event(room, sent.id)["type"], matrix.shown[-1].text) == (
        "m.room.encrypted",
        "secret",
    )


async def test_malformed_room_keys_do_not_block_the_sync(matrix, bot):
    query = matrix.bot.request("POST", "keys", "query", device_keys={matrix.bot.id: []})
    keys = query["device_keys"][matrix.bot.id][matrix.bot.device_id]["keys"]
    curve_key = keys[f"curve25519:{matrix.bot.device_id}"]
    olm = {"algorithm": "m.olm.v1.curve25519-aes-sha2", "sender_key": "\0"}
    contents = [
        {},
        {"algorithm": []},
        olm,
        *(olm | {"ciphertext": {curve_key: {"type": n, "body": "!"}}} for n in range(3)),
    ]
    for index, content in enumerate(contents):
        messages = {matrix.bot.id: {"*": content}}
        matrix.get_user("eve").request(
            "PUT", "sendToDevice", "m.room.encrypted", str(index), messages=messages
        )
    assert (await bot.receive(matrix.dm("ada", "hello"))).text == "hello"


async def test_a_standby_replica_posts_with_the_same_keys_that_the_leader_decrypts_with(
    matrix, bot
):
    class StandbyInbox(RecordingInbox):
        async def exclusively(self, name, work):
            await (asyncio.Future() if name == "sync" else work())

    inbox, standby = StandbyInbox(matrix), MatrixAdapter(matrix.env)
    inbox.state = bot.inbox.state
    await standby.open()
    listening = asyncio.create_task(standby.listen(inbox))
    try:
        await matrix.until(lambda: inbox.connections)
        room = matrix.get_room(matrix.dm_id("ada"))
        for number in range(3):  # Ada answers on the Olm session that the standby created.
            question = Post(
                key=f"s{number}", body=markdown.parse("Ship?"), buttons=(Button("Yes", "q:0"),)
            )
            await standby.send(Address(room.id, direct=True), question)
            await matrix.click("ada", matrix.shown[-1], "Yes")
            room.reader.discard_session(room.id)
            assert (await bot.receive(matrix.dm("ada", "and you?"))).text == "and you?"
            await bot.send(room, "Me too.")
            room.reader.log_in().publish_keys()  # Both replicas must share a new room key.
    finally:
        listening.cancel()
        await standby.close()
    assert [post.text for post in matrix.shown] == ["Ship?", "Me too."] * 3
    assert len(bot.inbox.clicks) == 3


async def test_a_members_malformed_device_keys_do_not_block_posts_to_the_others(matrix, bot):
    room, eve = matrix.create_room("ada", is_encrypted=True, name="ops"), matrix.get_user("eve")
    key_ids = [f"{algorithm}:{eve.device_id}" for algorithm in ("ed25519", "curve25519")]
    keys = dict.fromkeys(key_ids, "!")
    device = {"user_id": eve.id, "device_id": eve.device_id, "algorithms": [], "keys": keys}
    eve.request("POST", "keys", "upload", device_keys=device | {"signatures": {eve.id: keys}})
    eve.request("POST", "rooms", room.id, "join")
    await bot.send(room, "hello")
    assert matrix.shown[0].text == "hello"
