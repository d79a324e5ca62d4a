import asyncio
import time

import pytest

from hellig.chat import Address, Button, Command
from hellig_discord import interactions
from tests.adapters.discord.conftest import create_post


@pytest.fixture(autouse=True)
def help_command(bots):
    bots.inbox.commands = [Command("help", "List commands")]


@pytest.fixture
async def question(discord, bots, adapter):
    start = await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    await adapter.send(start.address, create_post("Go?", buttons=(Button("Yes", "t1"),)))
    return discord.shown[0]


def are_all_answered(discord):
    return all(interaction.answered for interaction in discord.api.interactions.values())


@pytest.mark.parametrize("notice", [None, "Not yours."])
async def test_a_click_in_a_thread_belongs_to_its_channel(discord, bots, question, notice):
    bots.inbox.notice = notice
    await discord.click("ben", question, "Yes")
    await discord.until(lambda: are_all_answered(discord))
    (click,) = bots.inbox.clicks
    assert (f"discord:{click.chat}", click.token) == (discord.channel_id("ops"), "t1")
    assert click.sender == discord.person_id("ben")
    assert discord.notices == ([("ben", notice)] if notice else [])


async def test_a_slow_store_does_not_miss_the_deadline(discord, bots, question, monkeypatch):
    monkeypatch.setattr(interactions, "STORE_TIMEOUT", 0.01)
    stored = asyncio.Event()
    bots.inbox.storing, bots.inbox.notice = stored.wait, "Too late."
    await discord.click("ben", question, "Yes")
    await discord.command("ben", "ops", "help")
    await discord.until(lambda: are_all_answered(discord))
    stored.set()
    assert await discord.until(lambda: discord.notices) == [("ben", "Too late.")]


async def test_a_click_that_cannot_be_stored_asks_for_another(discord, bots, question):
    async def down():
        raise OSError

    bots.inbox.storing = down
    await discord.click("ben", question, "Yes")
    assert "again" in (await discord.until(lambda: discord.notices))[0][1]


async def test_a_slash_command_arrives_in_the_apps_own_spelling(discord, bots):
    bots.inbox.commands = [Command("Deploy", "Ship it", ("Service",))]
    await bots.listen()
    await discord.command("ada", "ops", "deploy", service='the "å" shop')
    (message,) = await discord.until(lambda: bots.inbox.messages)
    assert (message.text, message.addressed) == (r'/Deploy Service="the \"å\" shop"', True)
    assert message.address == Address(discord.channel_id("ops").removeprefix("discord:"))


@pytest.mark.parametrize(
    ("denied", "in_thread", "expected_missing"),
    [
        ({"Send Messages"}, False, "Send Messages"),
        ({"View Channels", "Send Messages"}, False, "View Channels, Send Messages"),
        ({"Send Messages in Threads"}, True, "Send Messages in Threads"),
        ({"Send Messages"}, True, None),
        ({"Send Messages in Threads", "Create Public Threads"}, False, None),
    ],
)
async def test_a_command_runs_only_where_the_bot_may_post(
    discord, bots, adapter, denied, in_thread, expected_missing
):
    discord.denied |= denied
    thread = await discord.add_thread(discord.channel_id("ops"), "Pump")
    await discord.command("ada", thread["id"] if in_thread else "ops", "help")
    ((_, receipt),) = await discord.until(lambda: discord.receipts)
    await bots.wait_for_message(await discord.dm("ada", "last"))
    texts = [message.text for message in bots.inbox.messages]
    if expected_missing:
        assert (texts, receipt.endswith(f": {expected_missing}.")) == (["last"], True)
    else:
        assert (texts, receipt) == (["/help", "last"], "Got /help.")


async def test_a_command_in_a_dm_needs_no_permission(discord, bots, adapter):
    await discord.command("ada", None, "help")
    (message,) = await discord.until(lambda: bots.inbox.messages)
    assert message.sent_at == pytest.approx(time.time(), abs=5)


async def test_a_command_of_another_program_is_left_to_it(discord, bots, adapter):
    await discord.command("ada", "ops", "weather")
    await discord.command("ada", "ops", "help")
    await discord.until(lambda: discord.receipts and bots.inbox.messages)
    assert [message.text for message in bots.inbox.messages] == ["/help"]
    assert discord.receipts == [("ada", "Got /help.")]
