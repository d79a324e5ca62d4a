"""Hosts while the store fails, when they are misconfigured, and in combination."""

import asyncio
import threading
import time
from pathlib import Path

import pytest
from slack_bolt import App
from slack_bolt.async_app import AsyncApp
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from hellig import Bot
from hellig.engine import claim_index
from hellig.errors import ConfigError
from tests.fakes.telegram import FakeTelegram
from tests.hosts.apps import TelegramPolling


def get_store(deployment):
    return deployment.hosts[0].bot._engine.result().store


@pytest.mark.parametrize(
    "host_name", ["bolt-wsgi", "async-bolt-socket", "telegram-polling", "telegram-webhook"]
)
async def test_an_answer_is_stored_before_it_is_acknowledged(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")

    def count_unacknowledged():
        return len(platform.events.unacked if platform.name == "slack" else platform.updates)

    await deployment.wait_until(lambda: not count_unacknowledged())
    disk_ready = threading.Event()
    get_store(deployment).committer.submit(disk_ready.wait, 20)  # Commits queue behind it.
    await platform.dm("ada", "Ada")
    await asyncio.sleep(0.3)
    assert count_unacknowledged() == 1
    disk_ready.set()
    await deployment.wait_until(lambda: "City?" in deployment.texts and not count_unacknowledged())
    assert deployment.received == []


@pytest.mark.parametrize("host_name", ["async-bolt-socket", "discord", "telegram-polling"])
async def test_the_hosts_messages_need_no_transaction(deployment):
    platform = deployment.platform
    await deployment.start()
    question = await deployment.expect_post(platform.mention("ada", "ops", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ben", "intro"), "Name?")
    disk_ready = threading.Event()
    get_store(deployment).committer.submit(disk_ready.wait, 60)
    # Its commit holds up every later transaction.
    signal = asyncio.create_task(deployment.hosts[0].bot.send_signal("blocked"))
    try:
        await deployment.expect_host(platform.dm("cy", "hello"), "hello")
        await deployment.expect_host(platform.mention("ada", "random", "hello"), "hello")
    finally:
        disk_ready.set()
    await signal
    await deployment.expect_post(platform.reply("ada", question, "Ada"), "City?")


@pytest.mark.parametrize("host_name", ["async-bolt-socket", "discord", "telegram-polling"])
async def test_a_store_outage_loses_no_answer_and_spares_the_host(deployment, store_url, caplog):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.hosts[0].bot._engine.result().idle()
    moved = Path(store_url).rename("moved.db")
    try:
        await deployment.expect_host(platform.dm("ben", "hello"), "hello")
        await platform.dm("ada", "Ada")
        await deployment.wait_until(lambda: "not store" in caplog.text)
    finally:
        moved.rename(store_url)
    if platform.name == "slack":
        await platform.retry_now()
    await deployment.wait_until(lambda: "City?" in deployment.texts)
    assert deployment.received == ["hello"]


@pytest.mark.parametrize("host_name", ["async-bolt-socket"])
async def test_a_chat_leaves_the_index_only_once_it_is_idle(deployment, monkeypatch):
    monkeypatch.setattr(claim_index, "LEASE_SECONDS", 0)
    platform, chat = deployment.platform, deployment.platform.dm_id("ada").removeprefix("slack:")
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ada", "Ada"), "City?")
    await deployment.expect_post(platform.dm("ada", "Lund"), "Ada of Lund")
    inbox = deployment.hosts[0].bot.attachments.run.inboxes["slack"]
    assert inbox.may_claim(chat, "", "hello", time.time())
    await deployment.expect_host(platform.dm("ada", "hello"), "hello")
    assert not inbox.may_claim(chat, "", "hello", time.time())


@pytest.mark.parametrize("host_name", ["discord"])
async def test_one_bot_serves_two_hosts_until_the_last_stops(deployment):
    bot = deployment.create_bot()
    async with FakeTelegram() as telegram:
        first = deployment.host_class(deployment.platform, bot, deployment.received)
        second = TelegramPolling(telegram, bot, deployment.received)
        first.create_app()
        second.create_app()
        await first.connect()
        await second.connect()
        await deployment.expect_post(deployment.platform.dm("ada", "intro"), "Name?")
        await first.stop()
        await telegram.dm("ada", "intro")
        await telegram.until(lambda: [post.text for post in telegram.shown] == ["Name?"])
        await second.stop()
    assert bot.attachments.run is None


@pytest.mark.parametrize("host_name", ["bolt-socket", "discord", "telegram-polling"])
async def test_a_bad_setting_stops_the_hosts_start(deployment, monkeypatch):
    monkeypatch.setenv("HELLIG_PACING", "sometimes")
    with pytest.raises(ConfigError, match="HELLIG_PACING is 'sometimes'"):
        await deployment.start()


@pytest.mark.parametrize("host_name", ["async-bolt-http"])
async def test_run_in_background_serves_a_mounted_app(deployment):
    host = deployment.host_class(deployment.platform, deployment.create_bot(), [])
    host.create_app()
    async with host.bot.run_in_background():
        await host.bot.start("intro", chat=deployment.platform.person_id("ada"))
        await deployment.wait_until(lambda: deployment.texts == ["Name?"])
        assert host.bot.attachments.run.loop is asyncio.get_running_loop()
    assert host.bot.attachments.run is None


def test_a_bolt_app_for_many_workspaces_is_refused():
    app = App(
        client=WebClient(base_url="http://127.0.0.1:9/"), authorize=lambda: None, signing_secret="s"
    )
    with pytest.raises(ConfigError, match="needs a Bolt app with one bot token"):
        Bot().attach_app(app)


def test_a_second_host_on_one_platform_is_refused():
    def create_app():
        client = AsyncWebClient("xoxb-loopback", base_url="http://127.0.0.1:9/")
        return AsyncApp(client=client, signing_secret="s")

    attachment = (bot := Bot()).attach_app(create_app())
    attachment.stop()
    with pytest.raises(ConfigError, match="already attached to a slack host"):
        bot.attach_app(create_app())
