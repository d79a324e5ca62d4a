import asyncio
import contextlib
import logging

import pytest

from hellig.chat import Command, ConfigError
from hellig_discord import identify
from tests.adapters.discord.conftest import create_post


async def test_a_resumed_connection_replays_the_gap(discord, bots, adapter):
    discord.gateway.disconnect(resumable=True)
    await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    assert (bots.inbox.connections, discord.requests["identify"]) == ([True, False], 1)


async def test_a_lost_session_starts_anew_at_the_address_that_the_api_gave(discord, bots):
    await bots.listen(DISCORD_GATEWAY_URL="")
    await discord.drop_connections()
    await discord.until(lambda: bots.inbox.connections == [True, True])
    assert (await bots.wait_for_message(await discord.dm("ada", "hi"))).text == "hi"


async def test_a_silent_connection_is_replaced(discord, bots):
    discord.gateway.heartbeat_ms = 50
    await bots.listen()
    discord.go_silent()
    await bots.wait_for_message(await discord.dm("ada", "hi"))
    assert "silent" in bots.inbox.disconnections[0]


async def test_messages_wait_until_the_engine_has_heard_of_the_connection(discord, bots):
    record, seen = bots.inbox.connected, []

    async def connected(identity, *, missed=True):
        seen.append(await discord.dm("ada", "early"))
        await adapter.person_name(discord.person_id("ada"))  # Time for the event to arrive.
        seen.append(list(bots.inbox.messages))
        await record(identity, missed=missed)

    bots.inbox.connected = connected
    adapter = await bots.open()
    await bots.listen(adapter)
    await bots.wait_for_message(seen[0])
    assert seen[1] == []


async def test_an_outage_of_the_store_loses_no_mention(discord, bots, adapter):
    async def down():
        raise OSError("disk full")

    bots.inbox.storing = down
    await discord.mention("ada", "ops", "one")
    with pytest.raises(OSError, match="disk full"):
        await bots.listen_tasks[0]
    last = await discord.mention("ada", "ops", "two")
    bots.inbox.storing = None
    await bots.listen(adapter)
    await bots.wait_for_message(last)
    assert [message.text for message in bots.inbox.messages] == ["one", "two"]
    assert bots.inbox.connections == [True, True]


async def test_a_message_that_cannot_be_stored_does_not_block_the_rest(discord, bots, adapter):
    record = bots.inbox.accept

    async def accept(*messages):
        if any(message.text == "poison" for message in messages):
            raise ValueError
        await record(*messages)

    async def keep_listening():
        while True:
            with contextlib.suppress(ValueError):
                await adapter.listen(bots.inbox)

    bots.inbox.accept = accept
    await discord.dm("ada", "poison")
    await asyncio.wait(bots.listen_tasks)
    bots.listen_tasks.append(asyncio.create_task(keep_listening()))
    await bots.wait_for_message(await discord.dm("ada", "fine"))
    assert [message.text for message in bots.inbox.messages] == ["fine"]


async def test_a_refused_intent_leaves_mentions_and_replies(discord, bots, caplog):
    discord.content_intent = False
    adapter = await bots.listen()
    assert (discord.requests["identify"], "Message Content" in caplog.text) == (2, True)
    start = await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    for text, asks in ("Name?", True), ("Thanks", False), ("x" * 2000, True):
        await adapter.send(start.address, create_post(text, asks=asks))
    assert ["mention me" in shown.text for shown in discord.shown] == [True, False, False]


@pytest.mark.parametrize(("recommended", "setting"), [(3, ""), (1, "3")])
async def test_each_shard_connects_under_its_own_lock(discord, bots, recommended, setting):
    discord.shards, locks = recommended, []

    async def exclusively(name, work):
        locks.append(name)
        await work()

    bots.inbox.exclusively = exclusively
    await bots.listen(DISCORD_SHARD_COUNT=setting)
    await discord.until(lambda: discord.connections == 3)
    await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    await bots.wait_for_message(await discord.dm("ada", "hi"))
    assert (locks, len(bots.inbox.messages)) == (["shard-0", "shard-1", "shard-2"], 2)


async def test_too_few_shards_is_a_configuration_error(discord, bots):
    discord.shards = 2
    with pytest.raises(ConfigError, match="DISCORD_SHARD_COUNT"):
        await (await bots.open(DISCORD_SHARD_COUNT="1")).listen(bots.inbox)


async def test_losing_the_turn_closes_the_connection(discord, bots, adapter):
    bots.listen_tasks[0].cancel()
    await discord.until(lambda: not discord.gateway.connections)
    await asyncio.wait(bots.listen_tasks)
    assert bots.listen_tasks[0].cancelled()


async def test_debug_logs_hold_no_token_and_no_text(discord, bots, caplog):
    caplog.set_level(logging.DEBUG)
    bots.inbox.commands = [Command("deploy", "Ship it", ("service",))]
    await bots.listen()
    await discord.command("ada", "ops", "deploy", service="hush")
    await discord.until(lambda: discord.receipts)
    for secret in discord.token, *discord.api.interactions, "hush":
        assert secret not in caplog.text


@pytest.mark.parametrize("code", [4012, 4013])
async def test_a_fatal_close_code_stops_the_bot(discord, bots, code):
    discord.gateway.identify_close_code = code
    with pytest.raises(ConfigError, match=f"code {code}"):
        await (await bots.open()).listen(bots.inbox)
    assert discord.requests["identify"] == 1


@pytest.mark.parametrize("cause", ["reconnect", "restart", "second shard"])
async def test_identifies_are_spaced_by_the_interval(discord, bots, monkeypatch, cause):
    monkeypatch.setattr(identify, "IDENTIFY_INTERVAL", 0.5)
    discord.gateway.max_concurrency = 1
    await bots.listen(DISCORD_SHARD_COUNT="2" if cause == "second shard" else "")
    if cause == "restart":
        await bots.stop()
    if cause != "second shard":
        await discord.drop_connections()
    if cause == "restart":
        await bots.listen()
    await discord.until(lambda: discord.requests["identify"] == 2)
    first, second = discord.gateway.identify_times
    assert second - first >= 0.4


async def test_the_default_interval_satisfies_discord(discord, bots, monkeypatch):
    monkeypatch.undo()
    discord.enforce_rates = True
    await bots.listen()
    await discord.drop_connections()
    await discord.until(lambda: len(bots.inbox.connections) == 2)
    assert (discord.requests["identify"], discord.requests["limited"]) == (2, 0)


async def test_a_blocked_lookup_delays_a_message_without_losing_it(discord, bots, adapter):
    thread = await discord.add_thread(discord.channel_id("ops"), "old", announce=False)
    discord.api.errors["channel"].extend([(403, None), (200, None)])
    message = await bots.wait_for_message(await discord.write("ada", thread, "Lund"))
    assert f"discord:{message.address.chat}" == discord.channel_id("ops")


async def test_a_store_that_cannot_save_state_costs_no_login(discord, bots):
    async def fail_to_save(name, value):
        raise OSError("disk full")

    bots.inbox.save_state = fail_to_save
    await bots.listen()
    await bots.wait_for_message(await discord.dm("ada", "hi"))
    assert (discord.requests["identify"], bots.inbox.disconnections) == (1, [])
