"""Slack by HTTP and Telegram by webhook, through the real adapters and the real store."""

import asyncio
import gzip
import json
import time

import pytest

from hellig.http import server
from tests.fakes.slack import FakeSlack
from tests.fakes.slack_events import signed
from tests.fakes.telegram import FakeTelegram

JSON = {"Content-Type": "application/json"}


class SlackHook:
    path = "/slack/events"

    def __init__(self, url):
        self.fake, self.settings = FakeSlack(http=True), {}
        self.fake.request_url = url + self.path

    def message(self, text):
        chat, user = self.fake.dm_id("ada")[6:], self.fake.person_id("ada")[6:]
        event = {"type": "message", "channel_type": "im", "channel": chat, "user": user}
        event |= {"ts": "1.000001", "text": text}
        return json.dumps({"type": "event_callback", "event": event}).encode()

    def proof(self, body):
        return JSON | signed(body)

    def false_proofs(self, body):
        return [
            signed(body, secret="another"),
            signed(b"{}"),
            signed(body, at=time.time() - 400),
            signed(body) | {"X-Slack-Request-Timestamp": "soon"},
            signed(body) | {"X-Slack-Request-Timestamp": "9" * 400},
            signed(body) | {"X-Slack-Signature": "v0=é"},
        ]


class TelegramHook:
    path, header = "/telegram", "X-Telegram-Bot-Api-Secret-Token"

    def __init__(self, url):
        self.fake = FakeTelegram()
        self.settings = {"TELEGRAM_WEBHOOK_URL": url, "TELEGRAM_WEBHOOK_SECRET": "hook-secret"}

    def message(self, text):
        id = int(self.fake.dm_id("ada")[9:])
        message = {"message_id": 900, "date": 1, "chat": {"id": id, "type": "private"}}
        message |= {"from": {"id": id, "is_bot": False, "first_name": "Ada"}, "text": text}
        return json.dumps({"update_id": 1, "message": message}).encode()

    def proof(self, body):
        return JSON | {self.header: "hook-secret"}

    def false_proofs(self, body):
        return [{self.header: secret} for secret in ("", "hook", "hook-secret2", "é")]


@pytest.fixture(params=[SlackHook, TelegramHook], ids=["slack", "telegram"])
async def hook(request, port):
    hook = request.param(f"http://127.0.0.1:{port}")
    async with hook.fake:
        yield hook


@pytest.fixture
async def bot(hook, serve):
    async with serve(hook.fake.env | hook.settings) as bot:
        yield bot


def count_stored_messages(bot):
    """Count through a second connection, which sees only what is committed."""
    sql = "SELECT count(*) FROM threads"
    return bot.engine.store.run_blocking(lambda connection: connection.execute(sql))[0][0]


async def deliver(bot, hook, body, headers=None):
    headers = hook.proof(body) if headers is None else headers
    return (await bot.post(hook.path, data=body, headers=headers))[0]


async def test_a_conversation_with_a_click(hook, bot):
    fake = hook.fake
    await fake.dm("ada", "ship")
    await fake.until(lambda: fake.shown)
    await fake.click("ada", fake.shown[0], "prod")
    await fake.until(lambda: "Ship to prod?" in fake.shown[-1].text)


async def test_200_means_stored(hook, bot):
    body = hook.message("intro")
    async with bot.unwritable_store():
        assert await deliver(bot, hook, body) == 503
    assert count_stored_messages(bot) == 0
    assert await deliver(bot, hook, body) == 200
    assert count_stored_messages(bot) == 1


async def test_a_replay_starts_nothing(hook, bot):
    for _ in range(3):
        assert await deliver(bot, hook, hook.message("work")) == 200
        await bot.engine.idle()
    assert [post.text for post in hook.fake.shown] == ["Done."]


async def test_a_request_without_proof_is_refused(hook, bot):
    body = hook.message("intro")
    for headers in [{}, *hook.false_proofs(body)]:
        assert await deliver(bot, hook, body, JSON | headers) == 401, headers
    assert await deliver(bot, hook, b"\xff\xfe", JSON | signed(b"")) == 401
    assert count_stored_messages(bot) == 0


async def test_an_oversized_body_is_refused_however_it_is_sent(hook, bot):
    body = hook.message("intro") + b" " * server.BODY_BYTES

    async def without_a_length():
        yield body

    for data in (body, without_a_length()):
        assert await deliver(bot, hook, data, hook.proof(body)) == 413
    compressed = hook.proof(body) | {"Content-Encoding": "gzip"}
    assert await deliver(bot, hook, gzip.compress(body), compressed) in (400, 401)
    assert count_stored_messages(bot) == 0


async def test_a_body_that_never_ends_is_given_up(hook, bot, monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(server, "BODY_SECONDS", 0.01)
    assert await deliver(bot, hook, stalled(), JSON) == 408


async def test_webhooks_turn_the_server_on(hook, serve, port, monkeypatch):
    monkeypatch.setattr("hellig.http.DEFAULT_PORT", port)
    async with serve(hook.fake.env | hook.settings | {"HELLIG_HTTP": ""}) as bot:
        assert await deliver(bot, hook, hook.message("intro")) == 200
