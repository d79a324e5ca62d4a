import time

import pytest

from hellig.chat import Address, Button, File, Post, Refused, RetryLater, Unreachable, markdown
from hellig_matrix import MatrixAdapter
from tests.matrix.platform import KEYCAPS, Room

pytestmark = pytest.mark.synapse


@pytest.mark.parametrize("is_encrypted", [False, True])
async def test_a_post_is_made_once_per_key(matrix, bot, is_encrypted):
    room = matrix.create_room("ada", is_encrypted=is_encrypted, name="ops")
    first = await bot.send(room, "once", key="k")
    await bot.restart()
    assert await bot.send(room, "once", key="k") == first
    assert first.thread == first.id

    await bot.stop()
    matrix.bot = matrix.bot.log_in()  # Transaction ids are per device, as if they had expired.
    await bot.start()
    assert await bot.send(room, "once", key="k", tried_at=time.time()) == first
    await bot.send(room, "twice", key="other", tried_at=time.time())
    assert [post.text for post in matrix.shown] == ["once", "twice"]


async def test_choices_are_offered_as_reactions_and_an_edit_removes_them_from_the_text(matrix, bot):
    room = matrix.create_room("ada", name="ops")
    sent = await bot.send(room, "Ship?", buttons=(Button("Yes", "q:0"), Button("No", "q:1")))
    path = f"/client/v1/rooms/{room.id}/relations/{sent.id}?dir=f"
    reactions = matrix.synapse.request(room.reader.token, "GET", path)["chunk"]
    assert [event["content"]["m.relates_to"]["key"] for event in reactions] == KEYCAPS[:2]
    (question,) = matrix.shown
    assert (question.text, question.buttons) == ("Ship?", ["Yes", "No"])
    await bot.adapter.edit(
        Address(room.id), sent, Post(key="e", body=markdown.parse("**Shipped**"))
    )
    assert (question.text, question.buttons, len(matrix.shown)) == ("Shipped", [], 1)


@pytest.mark.parametrize("unit", ["🦊", "<", "**é**_x_ "])
async def test_the_largest_post_fits_as_an_encrypted_edit(matrix, bot, unit):
    room = matrix.get_room(matrix.dm_id("ada"))
    body = markdown.split(
        markdown.parse("**a** " + unit * (16_000 // len(unit))), MatrixAdapter.limits.capacity, 2
    )[1]
    post = Post(
        key="k", body=body, buttons=tuple(Button("🦊" * 500, str(n) * 32) for n in range(10))
    )
    to = Address(room.id, direct=True)
    await bot.adapter.edit(to, await bot.adapter.send(to, post), post)
    assert matrix.shown[0].versions == [markdown.plain(body)] * 2


@pytest.mark.parametrize("is_encrypted", [False, True])
async def test_a_file_is_uploaded(matrix, bot, is_encrypted):
    room = matrix.create_room("ada", is_encrypted=is_encrypted)
    await bot.send(room, "The chart", file=File("chart.png", b"not really", "image/png"))
    (post,) = matrix.shown
    assert (post.text, post.files) == ("The chart", {"chart.png": b"not really"})
    assert (post.raw["msgtype"], "url" in post.raw) == ("m.image", not is_encrypted)


async def test_failures_are_classified(matrix, bot):
    room = matrix.create_room("ada", name="ops")
    matrix.fail_sends(2.5)
    with pytest.raises(RetryLater) as limited:
        await bot.send(room, "x")
    assert (limited.value.after, limited.value.everywhere) == (2.5, True)
    with pytest.raises(Refused, match="M_TOO_LARGE"):
        await bot.send(room, "x" * 70_000)
    room.reader.request("POST", "rooms", room.id, "kick", user_id=matrix.bot.id)
    with pytest.raises(Unreachable):
        await bot.send(room, "x")
    matrix.bot.request("POST", "logout")
    with pytest.raises(RetryLater, match="new MATRIX_BOT_TOKEN") as rejected:
        await bot.send(room, "x")
    assert matrix.bot.token not in str(rejected.value)


async def test_typing_shows_until_the_next_post(matrix, bot):
    def get_typing_user_ids():
        joined = room.reader.log_in().request("GET", "sync")["rooms"]["join"][room.id]
        return [
            id for e in joined["ephemeral"]["events"] for id in e["content"].get("user_ids", ())
        ]

    room = matrix.create_room("ada", name="ops")
    await bot.adapter.show_typing(Address(room.id))
    assert get_typing_user_ids() == [matrix.bot.id]
    await bot.send(room, "Done.")
    assert get_typing_user_ids() == []


async def test_a_person_is_located_in_one_encrypted_dm_until_they_leave_it(matrix, bot):
    ada = matrix.get_user("ada")
    ada.publish_keys()
    to = await bot.adapter.locate(ada.id)
    await bot.send(to, "Before you join")
    ada.request("POST", "rooms", to.chat, "join")
    matrix.rooms[to.chat] = Room(to.chat, ada, is_encrypted=True, is_direct=True)
    await matrix.read_posts(to.chat)
    assert [post.text for post in matrix.shown] == ["Before you join"]
    await bot.restart()
    assert await bot.adapter.locate(ada.id) == await bot.adapter.locate(to.chat) == to
    assert to.direct
    ada.request("POST", "rooms", to.chat, "leave")
    assert await bot.adapter.locate(ada.id) != to


async def test_rooms_aliases_and_names_are_looked_up(matrix, bot):
    room = matrix.create_room("ada", name="Ops", room_alias_name=matrix.bot.device_id)
    assert await bot.adapter.locate(f"#{matrix.bot.device_id}:hellig.test") == Address(room.id)
    assert await bot.adapter.chat_name(room.id) == "Ops"
    assert await bot.adapter.person_name(matrix.person_id("ada")) == "Ada"
    nameless = matrix.get_user("ben")
    nameless.request("PUT", "profile", nameless.id, "displayname", displayname="")
    assert await bot.adapter.person_name(f"matrix:{nameless.id}") == nameless.id
    assert (await bot.adapter.locate(nameless.id)).direct
    for chat in ("@nobody:hellig.test", "#nowhere:hellig.test", "!nowhere:hellig.test"):
        with pytest.raises(Unreachable):
            await bot.adapter.locate(chat)
