"""What every host must do, with its real SDK."""

import asyncio
import logging
import signal

import pytest

from hellig import Bot
from hellig.errors import ConfigError
from tests.hosts.apps import HOSTS

ONE_PER_PLATFORM = ["async-bolt-socket", "discord", "telegram-polling"]
per_platform = pytest.mark.parametrize("host_name", ONE_PER_PLATFORM)


def get_process_state():
    return signal.getsignal(signal.SIGTERM), logging.root.handlers[:], logging.getLogRecordFactory()


async def test_each_event_reaches_either_hellig_or_the_host(deployment):
    platform, state = deployment.platform, get_process_state()
    await deployment.start()
    await deployment.expect_host(platform.dm("ada", "hello"), "hello")
    await deployment.expect_host(platform.dm("ada", "!help"), "!help")
    menu = await deployment.expect_post(platform.dm("ada", "menu"), "Menu")
    await deployment.expect_post(platform.command("ada", None, "intro"), "Name?")

    await deployment.expect_host(platform.command("ada", None, "ping"), "/ping")
    await deployment.expect_host(platform.click("ada", menu, "Own"), "click")
    await deployment.expect_host(platform.dm("ben", "!status"), "!status")
    await deployment.expect_post(platform.dm("ada", "!status"), "waiting for an answer")
    question = await deployment.expect_post(platform.dm("ada", "Ada"), "City?")
    await deployment.expect_post(platform.click("ada", question, "Lund"), "Ada of Lund")

    await deployment.expect_host(platform.dm("ada", "thanks"), "thanks")
    await deployment.expect_post(platform.dm("cy", "launch"), "Name?")
    assert deployment.received == [
        *("hello", "!help", "menu", "/ping", "click", "!status", "thanks", "launch")
    ]
    assert len(deployment.texts) == 6
    assert get_process_state() == state


async def test_a_restart_fires_timers_and_catches_up_without_an_event(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ben", "nap"), "Sleeping")
    await deployment.stop()
    await platform.dm("ada", "Ada")
    await deployment.start()
    await deployment.wait_until(lambda: {"Awake", "City?"} <= set(deployment.texts))
    await deployment.expect_post(platform.dm("ada", "Oslo"), "Ada of Oslo")
    assert deployment.received == []
    assert len(deployment.texts) == 5


async def test_stopping_the_host_finishes_a_running_tool(deployment):
    await deployment.start()
    await deployment.platform.dm("ada", "report")
    await deployment.wait_until(lambda: deployment.tool_calls)
    await deployment.stop()
    assert deployment.tool_calls == ["started", "finished"]
    assert deployment.hosts == []
    await deployment.start()  # It would fail if the store were still locked.
    await deployment.wait_until(lambda: deployment.texts == ["Exported"])
    assert deployment.tool_calls == ["started", "finished"]


@per_platform
async def test_in_a_channel_only_the_asked_person_answers(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_host(platform.mention("ada", "ops", "what is up"), "what is up")
    await deployment.expect_host(platform.mention("ada", "ops", "intro to Go"), "intro to Go")
    await deployment.expect_host(platform.mention("ada", "ops", "!internal"), "!internal")
    question = await deployment.expect_post(platform.mention("ada", "ops", "intro"), "Name?")
    await deployment.expect_host(platform.reply("ben", question, "Ben", mention=True), "Ben")
    await deployment.expect_host(platform.reply("ben", question, "!cancel"), "!cancel")
    question = await deployment.expect_post(platform.reply("ada", question, "Ada"), "City?")
    await deployment.expect_post(platform.reply("ada", question, "!cancel"), "Cancelled")
    assert len(deployment.received) == 5
    assert len(deployment.texts) == 3


@per_platform
async def test_an_open_approval_takes_only_a_vote_from_its_approver(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_host(platform.dm("lee", "hello"), "hello")
    await platform.dm("ada", "expense")
    await deployment.wait_until(lambda: any(post.buttons for post in platform.shown))
    await deployment.expect_host(platform.dm("lee", "weather?"), "weather?")
    await deployment.expect_host(platform.dm("ada", "Approve"), "Approve")
    await deployment.expect_post(platform.dm("lee", "Approve"), "Paid")
    assert len(deployment.received) == 3


@per_platform
async def test_a_redelivered_answer_does_not_reach_the_host(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ada", "Ada"), "City?")
    answer = await platform.dm("ada", "Lund")
    await deployment.wait_until(lambda: "Ada of Lund" in deployment.texts)
    await deployment.stop()
    await deployment.start()
    await platform.redeliver(answer)
    await deployment.expect_host(platform.dm("ada", "bye"), "bye")
    assert deployment.received == ["bye"]


@pytest.mark.parametrize("host_name", ["async-bolt-socket", "discord"])
async def test_backfill_leaves_the_hosts_messages_alone(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.mention("ada", "ops", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.expect_post(platform.dm("ada", "!cancel"), "Cancelled")
    await deployment.expect_host(platform.dm("ada", "!cancel"), "!cancel")
    await deployment.expect_host(platform.dm("ada", "hello"), "hello")
    await deployment.expect_host(platform.mention("ben", "ops", "hi there"), "hi there")
    await deployment.expect_post(platform.dm("ada", "launch"), "Name?")
    await deployment.stop()
    await platform.mention("cy", "ops", "tell me a joke")
    await platform.mention("cy", "ops", "intro")
    await platform.dm("ada", "Ada")
    await deployment.start()
    await deployment.wait_until(lambda: len(deployment.texts) >= 6)
    await deployment.expect_post(platform.dm("ada", "Lund"), "Ada of Lund")
    assert sorted(text[:5] for text in deployment.texts[4:]) == ["Ada o", "City?", "Name?"]


@per_platform
async def test_receive_message_holds_the_thread_but_not_the_hosts_commands(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.expect_post(platform.dm("ada", "echo"), "Listening")
    await deployment.expect_post(platform.dm("ada", "one"), "heard one")
    await deployment.expect_host(platform.dm("ada", "!weather Lund"), "!weather Lund")
    await deployment.expect_post(platform.dm("ada", "/tmp/two"), "heard /tmp/two")


@pytest.mark.parametrize("host_name", [name for name in HOSTS if "telegram" not in name])
async def test_a_modal_opens_reports_errors_and_submits(deployment):
    platform = deployment.platform
    await deployment.start()
    question = await deployment.expect_post(platform.dm("ada", "leave"), "When?")
    await deployment.expect_host(platform.dm("ada", "hello"), "hello")
    await platform.click("ada", question, "Open form")
    await deployment.wait_until(lambda: platform.modals)
    modal = platform.modals[-1]
    await platform.submit(modal, {"First day": "2027-03-02", "Last day": "2027-03-01"})
    await deployment.wait_until(lambda: "ends before" in f"{modal.errors} {platform.notices}")
    if platform.name == "discord":  # It closes a modal at each submission.
        await platform.click("ada", question, "Open form")
        await deployment.wait_until(lambda: len(platform.modals) == 2)
    values = {"First day": "2027-03-02", "Last day": "2027-03-05"}
    await deployment.expect_post(platform.submit(platform.modals[-1], values), "until 2027-03-05")
    assert deployment.received == ["hello"]


@pytest.mark.parametrize("host_name", ["discord"])
async def test_discord_keeps_both_sets_of_commands(deployment):
    platform = deployment.platform
    await deployment.start()
    expected = {"ping", "intro", "nap", "expense", "echo", "leave", "report"}
    await deployment.wait_until(lambda: platform.commands.keys() == expected)
    await deployment.hosts[0].client.tree.sync()
    await deployment.wait_until(lambda: platform.commands.keys() == expected)
    await deployment.expect_post(platform.dm("ada", "intro"), "Name?")
    await deployment.expect_host(platform.dm("ada", "$balance"), "$balance")
    await deployment.expect_post(platform.dm("ada", "$5"), "City?")


@pytest.mark.parametrize("host_name", ["async-bolt-socket"])
@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
async def test_replicas_never_give_an_answer_to_the_host(deployment):
    platform = deployment.platform
    await deployment.start()
    await deployment.start()
    await deployment.wait_until(lambda: platform.connections == 2)

    async def send_chatter():
        while True:  # It keeps each replica's index fresh, so that they answer from memory.
            await platform.dm("zed", "chatter")
            await asyncio.sleep(0.02)

    chatter = asyncio.create_task(send_chatter())
    try:
        for person in ("ada", "ben", "cy", "di"):
            await deployment.expect_post(platform.dm(person, "intro"), "Name?")
            await deployment.expect_post(platform.dm(person, person), "City?")
            await deployment.expect_post(platform.dm(person, "Lund"), f"{person} of Lund")
    finally:
        chatter.cancel()
    assert set(deployment.received) == {"chatter"}


def test_an_unknown_app_is_refused():
    with pytest.raises(ConfigError, match=r"got a builtins\.dict\. Pass a Bolt App"):
        Bot().attach_app({})
