"""Long polling."""

import asyncio

import pytest

from hellig.chat import RetryLater
from hellig_telegram import TelegramAdapter, backlog, polling
from tests.adapters.inbox import RecordingInbox


async def raise_disk_full():
    raise OSError("disk full")


async def test_nothing_is_acknowledged_until_it_is_stored(telegram, inbox, listen, received):
    await telegram.dm("ada", "one")
    await telegram.dm("ada", "two")
    inbox.storing = raise_disk_full
    with pytest.raises(OSError, match="disk full"):
        await listen()
    inbox.storing = None
    assert [message.text for message in await received()] == ["one", "two"]


async def test_an_unanswered_poll_times_out(telegram, inbox, listen, monkeypatch):
    monkeypatch.setattr(polling, "REQUEST_TIMEOUT", 0.2)
    telegram.go_silent()
    with pytest.raises(Exception, match="did not respond"):
        await listen()
    assert inbox.disconnections == ["Telegram did not respond in 0.2 s"]


async def test_a_conflicting_poller_is_named(telegram, listen, caplog):
    first = listen()
    await telegram.until(lambda: telegram.connections)
    listen()
    with pytest.raises(RetryLater):
        await first
    assert "Another program is polling" in caplog.text


@pytest.mark.parametrize("missing", [set(), {"getWebhookInfo"}])
async def test_a_leftover_webhook_is_reported_and_left(telegram, listen, caplog, missing):
    telegram.webhook, telegram.missing_methods = {"url": "https://old.test/hook"}, missing
    with pytest.raises(RetryLater):
        await listen()
    assert "$TELEGRAM_BOT_TOKEN/deleteWebhook" in caplog.text
    assert telegram.webhook


async def test_commands_are_registered_under_names_that_telegram_allows(telegram, listen):
    listen()
    commands = await telegram.until(lambda: telegram.commands)
    assert commands == {"deploy_app": "Ship it", "help": "help"}


async def test_a_server_without_commands_still_delivers(telegram, received):
    telegram.missing_methods = {"setMyCommands"}
    await telegram.dm("ada", "hi")
    assert len(await received()) == 1


async def test_polling_opens_no_webhook(adapter, inbox):
    assert adapter.webhooks(inbox) == {}


@pytest.mark.parametrize("message_count", [0, 1, 100, 250])
async def test_caught_up_follows_the_backlog_without_a_long_poll(
    telegram, inbox, listen, message_count
):
    for index in range(message_count):
        await telegram.dm("ada", str(index))
    listen()
    await telegram.until(lambda: telegram.connections)
    assert inbox.caught_up_after == [message_count]
    timeouts = [params["timeout"] for method, params in telegram.calls if method == "getUpdates"]
    assert set(timeouts[:-1]) == {0}


async def test_caught_up_waits_for_a_buffered_album(telegram, inbox, listen):
    for name in "ab":
        telegram.write(
            "ada", telegram.dm_id("ada"), "", file=(name, "a/b", b"1"), media_group_id="9"
        )
    listen()
    assert await telegram.until(lambda: inbox.caught_up_after) == [1]


async def test_a_standby_replica_catches_up_with_the_leader_and_again_on_failover(
    telegram, settings, listen, monkeypatch
):
    monkeypatch.setattr(backlog, "CHECK_INTERVAL", 0.01)
    standby, inbox, promoted = TelegramAdapter(settings), RecordingInbox(telegram), asyncio.Event()

    async def wait_for_promotion(name, work):
        await promoted.wait()
        await work()

    inbox.exclusively = wait_for_promotion
    await telegram.dm("ada", "for the leader")
    await standby.open()
    standby_task = asyncio.create_task(standby.listen(inbox))
    await telegram.until(lambda: [call[0] for call in telegram.calls].count("getWebhookInfo") > 2)
    assert inbox.caught_up_after == []
    leader_task = listen()
    await telegram.until(lambda: inbox.caught_up_after and telegram.connections)
    leader_task.cancel()
    await telegram.until(lambda: not telegram.connections)
    await telegram.dm("ada", "for the standby")
    promoted.set()
    await telegram.until(lambda: len(inbox.caught_up_after) == 2)
    assert (inbox.connections, inbox.caught_up_after) == ([False, False], [0, 1])
    standby_task.cancel()
    await asyncio.wait([standby_task])
    await standby.close()
