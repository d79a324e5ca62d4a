"""Albums and cut-up texts, which Telegram delivers as several updates."""

import pytest

from hellig_telegram import grouping
from hellig_telegram.batching import BATCH_SIZE, PollBuffer


def build_update(id, chat=1, **fields):
    message = {"message_id": id, "chat": {"id": chat}, "from": {"id": chat}, "date": 0}
    return {"update_id": id, "message": message | fields}


def get_ids(ready):
    return [[update["update_id"] for update in updates] for updates in ready]


async def test_an_album_is_joined_across_polls_while_others_pass(
    telegram, inbox, listen, monkeypatch
):
    monkeypatch.setattr(grouping, "DEBOUNCE_SECONDS", 600)
    ops = telegram.channel_id("ops")
    listen()
    telegram.write("ada", ops, "@hellig_bot both", file=("a", "a/b", b"1"), media_group_id="9")
    await telegram.dm("ben", "unrelated")
    await telegram.until(lambda: inbox.messages)
    assert len(telegram.updates) == 2  # Nothing is acknowledged past the part that is not stored.
    telegram.write("ada", ops, "", file=("b", "a/b", b"2"), media_group_id="9")
    await telegram.mention("ada", "ops", "next")
    await telegram.until(lambda: not telegram.updates)
    assert [message.text for message in inbox.messages] == ["unrelated", "both", "next"]
    assert [file.name for file in inbox.messages[1].attachments] == ["a", "b"]


@pytest.mark.parametrize("text", ["x" * 9000, "a" + "🦊" * 4500, "word " * 999 + "a", "x" * 4096])
async def test_a_text_that_the_client_cut_arrives_whole(telegram, received, monkeypatch, text):
    monkeypatch.setattr(grouping, "DEBOUNCE_SECONDS", 0.01)
    said = await telegram.dm("ada", text)
    assert [(message.id, message.text) for message in await received()] == [(said.id, text)]


@pytest.mark.parametrize(
    ("head", "gap"), [("word " * 800 + "a", " "), ("line\n" * 800 + "a", "\n")]
)
async def test_white_space_trimmed_at_a_cut_is_put_back(telegram, received, head, gap):
    await telegram.dm("ada", head)
    await telegram.dm("ada", "end")
    assert [message.text for message in await received()] == [f"{head}{gap}end"]


@pytest.mark.parametrize("later", [{"text": "hi", "date": 5}, {"text": "/cancel"}, {"photo": []}])
def test_a_long_text_does_not_swallow_the_next_message(later):
    assert get_ids(
        PollBuffer().add_batch([build_update(1, text="x" * 4096), build_update(2, **later)], 0)
    ) == [[1], [2]]


def test_the_offset_never_stops_inside_a_stored_album():
    buffer = PollBuffer()
    batch = [build_update(id, chat, media_group_id=chat) for id, chat in enumerate([1, 2, 1, 2], 1)]
    assert buffer.add_batch(batch[:3], 0) == []
    assert buffer.add_batch(batch, 0.5) == []
    assert (get_ids(buffer.add_batch(batch, 1.2)), buffer.offset) == ([[1, 3]], 1)
    assert (get_ids(buffer.add_batch(batch, 1.6)), buffer.offset) == ([[2, 4]], 5)


def test_an_album_at_the_end_of_a_full_batch_waits_for_its_rest():
    buffer = PollBuffer()
    album = [
        build_update(BATCH_SIZE, 2, media_group_id="a"),
        build_update(BATCH_SIZE + 1, 2, media_group_id="a"),
    ]
    assert (
        len(buffer.add_batch([*map(build_update, range(1, BATCH_SIZE)), album[0]], 0))
        == BATCH_SIZE - 1
    )
    assert buffer.offset == BATCH_SIZE
    assert buffer.add_batch(album, 5) == []
    assert get_ids(buffer.add_batch(album, 7)) == [[BATCH_SIZE, BATCH_SIZE + 1]]


def test_an_album_does_not_block_a_full_batch():
    buffer = PollBuffer()
    batch = [build_update(1, 2, media_group_id="a"), *map(build_update, range(2, BATCH_SIZE + 1))]
    assert (len(buffer.add_batch(batch, 0)), buffer.offset) == (BATCH_SIZE, BATCH_SIZE + 1)


def test_update_ids_may_restart_lower_after_an_idle_time():
    buffer = PollBuffer()
    buffer.add_batch([build_update(900)], 0)
    buffer.add_batch([], 10)
    assert buffer.offset is None
    assert get_ids(buffer.add_batch([build_update(7)], 20)) == [[7]]
