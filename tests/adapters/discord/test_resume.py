"""A session outlives its process, so that nothing sent during a restart is lost."""

import asyncio
import json

import pytest

from hellig.chat import Address, Button, Command
from hellig_discord import dispatcher, shard
from tests.adapters.discord.conftest import create_post, strip_prefix


def get_texts(bots):
    return [message.text for message in bots.inbox.messages]


def get_stored_sequence(bots):
    return json.loads(bots.inbox.state.get("session-0", "{}")).get("sequence")


def get_latest_sequence(discord):
    (session,) = discord.gateway.sessions.values()
    return session.sequence


async def restart(bots, state, **settings):
    bots.create_inbox(state)
    return await bots.listen(**settings)


async def test_a_stop_loses_no_mention_and_no_first_dm(discord, bots, adapter):
    await bots.wait_for_message(await discord.dm("ada", "before"))
    await bots.stop()
    await discord.mention("ada", "ops", "deploy")
    await discord.dm("ben", "first")
    await restart(bots, bots.inbox.state, DISCORD_GATEWAY_URL="")
    await discord.until(lambda: bots.inbox.caught_up_after)
    assert (get_texts(bots), bots.inbox.caught_up_after) == (["deploy", "first"], [2])
    assert discord.requests["identify"] == 1
    assert discord.token.encode() not in b"".join(bots.inbox.state.values())


@pytest.mark.parametrize("kind", ["message", "click"])
async def test_a_kill_replays_what_was_received_but_not_stored(discord, bots, monkeypatch, kind):
    monkeypatch.setattr(shard, "CHECKPOINT_INTERVAL", 0.01)
    adapter = await bots.listen()
    dm = await bots.wait_for_message(await discord.dm("ada", "stored"))
    await adapter.send(dm.address, create_post("Go?", buttons=(Button("Yes", "t1"),)))
    committed_sequence = get_latest_sequence(discord)
    await discord.until(lambda: get_stored_sequence(bots) == committed_sequence)

    bots.inbox.storing = asyncio.Event().wait
    if kind == "click":
        await discord.click("ada", discord.shown[0], "Yes")
    else:
        await discord.dm("ada", "unstored")
    await adapter.send(dm.address, create_post("A later event"))
    await asyncio.sleep(0.05)  # Several checkpoint intervals.
    state_at_kill = dict(bots.inbox.state)
    discord.gateway.disconnect(resumable=True)
    await bots.stop()

    await restart(bots, state_at_kill)
    await discord.until(lambda: bots.inbox.clicks or bots.inbox.messages)
    expected = ([], 1) if kind == "click" else (["unstored"], 0)
    assert (get_texts(bots), len(bots.inbox.clicks)) == expected


async def test_a_shard_passes_to_another_replica_and_back(discord, bots):
    first, second = await bots.open(), await bots.open()
    for index, replica in enumerate([first, second, first]):
        await bots.listen(replica)
        await bots.wait_for_message(await discord.dm("ada", f"live {index}"))
        bots.listen_tasks[-1].cancel()
        await asyncio.wait(bots.listen_tasks)
        await discord.dm("ada", f"gap {index}")
    assert get_texts(bots) == ["live 0", "gap 0", "live 1", "gap 1", "live 2"]
    assert discord.requests["identify"] == 1


async def test_checkpoints_are_coalesced(discord, bots, adapter):
    names, save_state = [], bots.inbox.save_state

    async def count_and_save(name, value):
        names.append(name)
        await save_state(name, value)

    bots.inbox.save_state = count_and_save
    for index in range(100):
        await bots.wait_for_message(await discord.dm("ada", str(index)))
    await discord.until(lambda: get_stored_sequence(bots) == get_latest_sequence(discord))
    assert len(names) < 10


async def test_a_resumed_process_fetches_channels_and_roles(discord, bots):
    ops, dev = (strip_prefix(discord.channel_id(name)) for name in ("ops", "dev"))
    thread = await discord.add_thread(ops, "Pump")
    await bots.listen()
    await bots.wait_for_message(await discord.dm("ada", "before"))
    await bots.stop()
    said = await discord.write("ada", thread, f"<@&{discord.bot_role}> tell <@&42> in <#{dev}>")
    await restart(bots, bots.inbox.state)
    message = await bots.wait_for_message(said)
    assert (message.text, message.addressed) == ("tell @oncall in #dev", True)
    assert (message.address, message.chat_name) == (Address(ops, thread["id"]), "ops")


async def test_an_expired_command_is_stored_without_a_response(discord, bots, monkeypatch):
    monkeypatch.setattr(dispatcher, "RESPONSE_TIMEOUT", 0)
    bots.inbox.commands = [Command("deploy", "Ship it")]
    await bots.listen()
    await bots.stop()
    await discord.command("ada", "ops", "deploy")
    await restart(bots, bots.inbox.state)
    await discord.until(lambda: bots.inbox.caught_up_after)
    assert (get_texts(bots), discord.requests["callback"]) == (["/deploy"], 0)


@pytest.mark.parametrize("change", ["expired", "corrupt", "shard count"])
async def test_an_unusable_session_is_replaced(discord, bots, adapter, change):
    await bots.stop()
    if change == "expired":
        await discord.drop_connections()
    if change == "corrupt":
        bots.inbox.state["session-0"] = b"{"
    await restart(bots, bots.inbox.state, DISCORD_SHARD_COUNT="2" * (change == "shard count"))
    await discord.until(lambda: discord.connections == (2 if change == "shard count" else 1))
    await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    assert discord.requests["resume"] == (change == "expired")
    assert all(bots.inbox.connections)
    assert bots.inbox.caught_up_after == []


@pytest.mark.parametrize("is_enabled", [False, True])
async def test_a_restart_applies_a_newly_enabled_intent(discord, bots, is_enabled):
    discord.content_intent = False
    await bots.listen()
    await bots.stop()
    discord.content_intent = is_enabled
    said = await discord.dm("ben", "first")
    adapter = await restart(bots, bots.inbox.state)
    await bots.wait_for_message(said)
    await discord.until(lambda: len(bots.inbox.connections) == 1 + is_enabled)
    message = await bots.wait_for_message(await discord.chatter("ada", "ops", "lunch?"))
    assert (message.text, message.notice) == ("lunch?" if is_enabled else "", "")
    await adapter.send(message.address, create_post("Name?", asks=True))
    assert ("mention me" in discord.shown[0].text) != is_enabled


async def test_mentions_are_read_from_a_channel_and_its_threads(discord, bots, adapter):
    first = await bots.wait_for_message(await discord.mention("ada", "ops", "seen"))
    ops = first.address.chat
    thread = await discord.add_thread(ops, "Pump")
    other_thread = await discord.add_thread(discord.channel_id("dev"), "Other")
    await discord.mention("ada", "ops", "one")
    await discord.write("ada", thread, "two", mention=True)
    await discord.write("ada", other_thread, "elsewhere", mention=True)
    await discord.mention("ada", "ops", "from a bot", bot=True)
    for _ in range(120):
        await discord.chatter("ben", "ops", "chatter")
    await bots.wait_for_message(
        await discord.chatter("ada", "ops", f"<@&{discord.bot_role}> three")
    )

    pages = (await bots.open()).read_mentions(ops, first.order)
    mentions = [message async for page in pages for message in page]
    assert [message.text for message in mentions] == ["one", "two", "three"]
    assert all(message in bots.inbox.messages for message in mentions)
