"""Updates by webhook, on two replicas that share a store."""

import asyncio
import itertools

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from hellig.chat import ConfigError, RetryLater
from hellig.secrets import protect
from hellig_telegram import TelegramAdapter, backlog, grouping, webhook
from tests.adapters.telegram.test_polling import raise_disk_full
from tests.fakes.telegram_server import ApiError


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(backlog, "CHECK_INTERVAL", 0.01)
    monkeypatch.setattr(grouping, "DEBOUNCE_SECONDS", 0.4)


@pytest.fixture
def port():
    return unused_port()


@pytest.fixture
def settings(telegram, port):
    url = f"http://127.0.0.1:{port}"
    return telegram.env | {"TELEGRAM_WEBHOOK_URL": url, "TELEGRAM_WEBHOOK_SECRET": "s3cret"}


@pytest.fixture
def replicas(adapter):
    """The adapters that the load balancer routes to, in turn. With none, it answers 502."""
    return [adapter]


@pytest.fixture(autouse=True)
async def server(replicas, inbox, port):
    request_indexes, lock = itertools.count(), asyncio.Lock()

    async def run_exclusively(name, work):
        async with lock:
            await work()

    async def route_request(request):
        if not replicas:
            return web.Response(status=502)
        replica = replicas[next(request_indexes) % len(replicas)]
        return await replica.webhooks(inbox)[request.path](request)

    inbox.exclusively = run_exclusively
    app = web.Application()
    app.router.add_post("/telegram", route_request)
    async with TestServer(app, host="127.0.0.1", port=port) as server:
        yield server


@pytest.fixture
async def start_replica(settings, inbox, replicas):
    replica, tasks = TelegramAdapter(settings), []
    await replica.open()

    def start():
        tasks.append(asyncio.create_task(replica.listen(inbox)))
        replicas.append(replica)

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await replica.close()


def send_album(telegram, names, caption=""):
    for name in names:
        file = (name, "a/b", b"1")
        telegram.write("ada", telegram.dm_id("ada"), caption, file=file, media_group_id="9")
        caption = ""


def summarize_messages(inbox):
    return [(m.text, "".join(file.name for file in m.attachments)) for m in inbox.messages]


async def post_update(server, secret="s3cret", **content):
    headers = {"X-Telegram-Bot-Api-Secret-Token": secret}
    url = server.make_url("/telegram")
    async with aiohttp.request("POST", url, headers=headers, **content) as response:
        return response.status


async def test_an_update_is_acknowledged_only_once_stored(telegram, inbox, listen):
    inbox.storing = raise_disk_full
    listen()
    await telegram.dm("ada", "hi")
    await telegram.until(lambda: telegram.requests["webhook"] > 1)
    inbox.storing = None
    await telegram.until(lambda: not telegram.updates)
    assert summarize_messages(inbox) == [("hi", "")]
    assert (telegram.requests["poll"], inbox.state) == (0, {})


@pytest.mark.parametrize(
    ("secret", "body", "status"),
    [("", None, 401), ("s3creté", None, 401), ("s3cret", b"[]", 400), ("s3cret", b"\xff", 400)],
)
async def test_bad_requests_are_refused(telegram, inbox, server, secret, body, status):
    said = await telegram.dm("ada", "hi")
    content = {"data": body} if body else {"json": {"message": telegram.wire[said]}}
    assert await post_update(server, secret, **content) == status
    assert inbox.messages == []


async def test_a_refused_url_is_a_configuration_error(settings, inbox):
    adapter = TelegramAdapter(settings | {"TELEGRAM_WEBHOOK_URL": "https://nowhere.invalid"})
    await adapter.open()
    with pytest.raises(ConfigError, match="TELEGRAM_WEBHOOK_URL"):
        await adapter.listen(inbox)
    await adapter.close()


async def test_a_dns_outage_at_telegram_is_retried(telegram, listen):
    async def fail_lookup(params):
        reason = "Failed to resolve host: Temporary failure in name resolution"
        raise ApiError(400, f"Bad Request: bad webhook: {reason}")

    telegram.api_setwebhook = fail_lookup
    with pytest.raises(RetryLater):
        await listen()


async def test_caught_up_follows_the_backlog_and_its_last_album(telegram, inbox, listen):
    for index in range(20):
        await telegram.dm("ada", str(index))
    send_album(telegram, "abc", "receipts")
    listen()
    assert await telegram.until(lambda: inbox.caught_up_after) == [21]
    assert summarize_messages(inbox)[-1] == ("receipts", "abc")


async def test_parts_that_reach_different_replicas_are_joined_in_order(
    telegram, inbox, listen, start_replica
):
    listen()
    start_replica()
    await telegram.until(lambda: len(inbox.caught_up_after) == 2)
    send_album(telegram, "ab", "receipts")
    await telegram.dm("ben", "unrelated")
    send_album(telegram, "c")
    await telegram.dm("ada", "x" * 9000)
    await telegram.until(lambda: not telegram.updates)
    assert summarize_messages(inbox) == [("unrelated", ""), ("receipts", "abc"), ("x" * 9000, "")]


async def test_a_caption_with_a_credential_is_never_buffered(telegram, inbox, listen):
    protect(secret := "sk-in-the-caption-of-an-album")
    listen()
    await telegram.until(lambda: inbox.caught_up_after)
    send_album(telegram, "ab", secret)
    await telegram.until(lambda: not telegram.updates)
    assert inbox.state and secret not in str(inbox.state)
    assert summarize_messages(inbox)[0] == (secret, "a")


async def test_an_album_that_spans_a_crash_is_joined(
    telegram, inbox, listen, replicas, start_replica, monkeypatch
):
    monkeypatch.setattr(grouping, "DEBOUNCE_SECONDS", 0)  # Overdue by the time of the restart.
    task = listen()
    await telegram.until(lambda: inbox.caught_up_after)
    task.cancel()
    send_album(telegram, "ab", "receipts")
    await telegram.until(lambda: not telegram.updates)
    replicas.clear()
    send_album(telegram, "c")
    start_replica()
    await telegram.until(lambda: len(inbox.caught_up_after) == 2)
    assert summarize_messages(inbox) == [("receipts", "abc")]


async def test_a_crashed_replicas_album_is_flushed_by_another(
    telegram, inbox, listen, replicas, start_replica, monkeypatch
):
    monkeypatch.setattr(webhook, "SWEEP_INTERVAL", 0.05)
    task = listen()
    start_replica()
    await telegram.until(lambda: len(inbox.caught_up_after) == 2)
    task.cancel()
    del replicas[1]
    send_album(telegram, "ab")
    await telegram.until(lambda: inbox.messages)
    assert summarize_messages(inbox) == [("", "ab")]


async def test_a_last_part_is_stored_once_despite_a_store_error_and_a_redelivery(
    telegram, inbox, listen, server
):
    inbox.storing = raise_disk_full
    await telegram.dm("ada", "x" * 4096 + "tail end")
    last_part = telegram.updates[-1]
    listen()
    await telegram.until(lambda: telegram.requests["webhook"] > 2)
    inbox.storing = None
    await telegram.until(lambda: not telegram.updates)
    assert await post_update(server, json=last_part) == 200
    assert summarize_messages(inbox) == [("x" * 4096 + "tail end", "")]
