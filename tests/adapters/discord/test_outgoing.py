import time

import pytest

from hellig.chat import Address, BadFormat, Button, File, Refused, RetryLater, Unreachable
from hellig.text import mention
from hellig_discord import outgoing
from tests.adapters.discord.conftest import create_post


@pytest.fixture
async def start(discord, bots, adapter):
    return await bots.wait_for_message(await discord.mention("ada", "ops", "deploy the shop"))


@pytest.fixture
async def dm(discord, adapter):
    return await adapter.locate(discord.person_id("ada"))


def get_channel_id(discord, sent):
    return discord.messages[sent.id]["channel_id"]


async def test_a_thread_is_opened_once_and_found_after_a_restart(discord, bots, adapter, start):
    for sender in adapter, adapter, await bots.open():
        sent = await sender.send(start.address, create_post("hi", anchor=start.anchor))
        assert (get_channel_id(discord, sent), sent.loose) == (start.id, False)
    assert discord.channels[start.id]["name"] == "deploy the shop"
    assert discord.requests["thread"] == 2


@pytest.mark.parametrize("denied", ["Create Public Threads", "Send Messages in Threads"])
async def test_without_threads_it_replies_in_the_channel(discord, adapter, start, denied):
    discord.denied.add(denied)
    sent = await adapter.send(start.address, create_post("Name?", anchor=start.anchor))
    assert (get_channel_id(discord, sent), sent.loose) == (start.address.chat, True)
    await adapter.edit(start.address, sent, create_post("Done"))
    (shown,) = discord.shown
    assert (shown.root.id, shown.text, shown.notified) == (start.id, "Done", set())


async def test_an_aside_opens_no_thread_and_needs_no_history(discord, adapter, start):
    discord.denied.add("Read Message History")
    sent = await adapter.send(start.address, create_post("No.", anchor=start.anchor, aside=True))
    assert get_channel_id(discord, sent) == start.address.chat
    assert start.id not in discord.channels


@pytest.mark.parametrize("asks", [True, False])
async def test_a_post_to_a_channel_begins_a_conversation(discord, adapter, asks):
    to = await adapter.locate(discord.channel_id("ops"))
    sent = await adapter.send(to, create_post("Stand-up", asks=asks))
    assert (sent.thread, sent.loose, sent.id in discord.channels) == (sent.id, True, asks)
    later = await adapter.send(Address(to.chat, sent.thread), create_post("Thanks"))
    assert get_channel_id(discord, later) == sent.id


async def test_a_deleted_thread_does_not_spill_into_its_channel(discord, bots, adapter, start):
    await adapter.send(start.address, create_post("Name?", anchor=start.anchor))
    answer = await bots.wait_for_message(await discord.reply("ada", discord.shown[0], "Ada"))
    del discord.channels[start.id]
    with pytest.raises(Unreachable):
        await adapter.send(answer.address, create_post("City?", anchor=answer.anchor))


@pytest.mark.parametrize(
    ("fault", "failure"),
    [(7, RetryLater), ("error", ConnectionError), ("drop", ConnectionError), ("format", BadFormat)],
)
async def test_a_failure_is_classified_after_one_attempt(discord, adapter, dm, fault, failure):
    discord.fail_sends(fault)
    with pytest.raises(failure) as raised:
        await adapter.send(dm, create_post("hi"))
    assert getattr(raised.value, "after", 7) == 7
    assert (discord.requests["send"], discord.shown) == (1, [])


async def test_a_spent_bucket_is_not_tried(discord, adapter, dm):
    discord.enforce_rates = True
    for _ in range(5):
        await adapter.send(dm, create_post("hi"))
    with pytest.raises(RetryLater):
        await adapter.send(dm, create_post("hi"))
    assert discord.requests["limited"] == 0


async def test_a_replica_that_lost_its_lease_does_not_revert_an_edit(discord, adapter, dm):
    sent = await adapter.send(dm, create_post("Approve?", key="k"))
    await adapter.edit(dm, sent, create_post("Approved.", key="edit"))
    with pytest.raises(RetryLater):
        await adapter.send(dm, create_post("Approve?", key="k", still_ours=lambda: False))
    assert [shown.text for shown in discord.shown] == ["Approved."]


@pytest.mark.parametrize("nonce_expired", [False, True])
@pytest.mark.parametrize("fault", ["lost", "drop"])
async def test_an_unknown_outcome_ends_as_one_post(
    discord, bots, adapter, dm, monkeypatch, fault, nonce_expired
):
    discord.fail_sends(fault)
    began = time.time()
    with pytest.raises(ConnectionError):
        await adapter.send(dm, create_post("Name?", key="k"))
    if nonce_expired:
        discord.api.nonces.clear()
        monkeypatch.setattr(outgoing, "NONCE_SECONDS", 0)
    sent = await (await bots.open()).send(dm, create_post("Name?", key="k", tried_at=began))
    assert [shown.id for shown in discord.shown] == [sent.id]
    assert discord.requests["history"] == nonce_expired


async def test_only_meant_mentions_notify_and_edits_stay_quiet(discord, adapter, start):
    body = mention(discord.person_id("ben"), "Ben")
    sent = await adapter.send(start.address, create_post(body))
    assert discord.shown[0].raw["allowed_mentions"] == {
        "parse": [],
        "users": [discord.person_id("ben").removeprefix("discord:")],
    }
    discord.channels[start.id]["thread_metadata"]["archived"] = True
    await adapter.edit(start.address, sent, create_post(body))
    raw = discord.shown[0].raw
    assert (raw["allowed_mentions"], raw["flags"]) == ({"parse": []}, 4)


async def test_25_buttons_fit_whatever_their_labels(discord, adapter, dm):
    buttons = tuple(Button("🦊" * 100 if n else " ", str(n)) for n in range(25))
    sent = await adapter.send(dm, create_post("Which?", buttons=buttons))
    assert discord.shown[0].buttons == ["…"] + ["🦊" * 39 + "…"] * 24
    await adapter.edit(dm, sent, create_post("Chosen"))
    assert discord.shown[0].buttons == []


async def test_a_file_is_uploaded_or_refused_without_ending_the_chat(discord, adapter, dm):
    file = File('kvitto "å".csv', b"a,b")
    await adapter.send(dm, create_post("", file=file))
    assert discord.shown[0].files == {file.name: b"a,b"}
    discord.denied.add("Attach Files")
    with pytest.raises(Refused, match="Attach Files"):
        await adapter.send(dm, create_post("", file=file))


@pytest.mark.parametrize("fault", ["", "handle lost", "preview deleted", "mentions someone"])
async def test_a_preview_ends_as_the_one_final_post(discord, bots, adapter, start, fault):
    handle = await adapter.draft(start.address, create_post("On", key="k"))
    handle = await adapter.draft(start.address, create_post("Once " * 500, key="k", draft=handle))
    if fault == "preview deleted":
        discord.delete(discord.shown[0].id)
    pings = fault == "mentions someone"
    text = mention(discord.person_id("ben"), "Ben") if pings else "Once upon a time"
    final = create_post(text, key="k", draft="" if fault == "handle lost" else handle)
    sent = await (await bots.open()).send(start.address, final)
    (shown,) = discord.shown
    assert (shown.id, get_channel_id(discord, sent)) == (sent.id, start.id)
    assert (shown.text, shown.notified) == (("@ben", {"ben"}) if pings else (text, set()))


async def test_typing_shows_before_and_after_the_thread_opens(discord, adapter, start):
    await adapter.show_typing(start.address)
    await adapter.send(start.address, create_post("hi"))
    await adapter.show_typing(start.address)
    assert (len(discord.typing), discord.requests["typing"]) == (2, 2)


async def test_names_and_places_are_looked_up(discord, adapter, dm):
    assert dm == Address(discord.dm_id("ada").removeprefix("discord:"), direct=True)
    assert await adapter.person_name(discord.person_id("ada")) == "Ada"
    assert await adapter.chat_name(discord.channel_id("ops")) == "ops"
    for unknown in "123", "ops/../x":
        with pytest.raises(Unreachable):
            await adapter.locate(unknown)


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (403, None, RetryLater),  # Cloudflare's block page.
        (404, None, RetryLater),
        (403, 40333, RetryLater),
        (400, 40003, RetryLater),
        (400, 30046, RetryLater),
        (403, 99999, RetryLater),
        (403, 50007, Unreachable),
        (403, 50278, Unreachable),
        (404, 10003, Unreachable),
        (400, 200000, Refused),
        (413, None, Refused),
    ],
)
async def test_only_listed_errors_are_final(discord, adapter, dm, status, code, expected):
    discord.api.errors["send"].append((status, code))
    with pytest.raises(expected):
        await adapter.send(dm, create_post("hi"))


@pytest.mark.parametrize("route", ["thread", "send"])
async def test_a_cloudflare_block_does_not_move_a_post_to_the_channel(
    discord, adapter, start, route
):
    discord.api.errors[route].append((403, None))
    with pytest.raises(RetryLater):
        await adapter.send(start.address, create_post("hi", anchor=start.anchor))
    sent = await adapter.send(start.address, create_post("hi", anchor=start.anchor))
    assert get_channel_id(discord, sent) == start.id


async def test_opening_dms_too_fast_is_retried(discord, adapter):
    discord.api.errors["open_dm"].append((400, 40003))
    with pytest.raises(RetryLater, match="40003"):
        await adapter.locate(discord.person_id("ada"))
