"""POST /flows/NAME"""

import asyncio
import json

import pytest

from hellig.engine import limits
from tests.http.conftest import TOKEN

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
async def bot(serve, telegram):
    async with serve(telegram.env) as bot:
        yield bot


@pytest.fixture
def chat(telegram):
    return telegram.channel_id("ops")


async def start(bot, flow, body, **headers):
    status, text = await bot.post(f"/flows/{flow}", json=body, headers=BEARER | headers)
    return status, json.loads(text)


async def read_texts(bot, platform):
    await bot.engine.idle()
    return [post.text for post in platform.shown]


async def test_a_value_is_shown_as_it_was_sent(serve, platform):
    summary = "*disk* <!channel> @everyone {user}"
    async with serve(platform.env) as bot:
        body = {"chat": platform.channel_id("ops"), "values": {"summary": summary}}
        assert await start(bot, "alert", body) == (202, {"started": True})
        (post,) = await platform.until(lambda: platform.shown)
    assert (post.chat, post.text, post.notified) == (body["chat"], f"Alert: {summary}", set())


async def test_values_may_be_at_the_top_and_the_chat_in_the_url(bot, telegram, chat):
    body = b"\xef\xbb\xbf" + json.dumps({"summary": "full", "chat": "telegram:1"}).encode()
    status, _ = await bot.post("/flows/ALERT", params={"chat": chat}, data=body, headers=BEARER)
    assert (status, await read_texts(bot, telegram)) == (202, ["Alert: full"])


async def test_a_key_starts_a_flow_once_even_across_a_restart(serve, telegram, chat):
    body = {"chat": chat, "summary": "once"}
    async with serve(telegram.env) as bot:
        racing = [start(bot, "alert", body, **{"Idempotency-Key": "7"}) for _ in range(5)]
        assert sorted(status for status, _ in await asyncio.gather(*racing)) == [200] * 4 + [202]
    async with serve(telegram.env) as bot:
        assert await start(bot, "alert", body | {"key": 7}) == (200, {"started": False})
        assert await read_texts(bot, telegram) == ["Alert: once"]


async def test_an_empty_key_is_no_key(bot, chat):
    for _ in range(2):
        body = {"chat": chat, "summary": "again", "key": ""}
        assert (await start(bot, "alert", body, **{"Idempotency-Key": ""}))[0] == 202


async def test_a_start_that_was_not_stored_can_be_sent_again(bot, chat):
    request = {"json": {"chat": chat, "summary": "late", "key": "k"}, "headers": BEARER}
    async with bot.unwritable_store():
        assert (await bot.post("/flows/alert", **request))[0] == 503
    assert (await bot.post("/flows/alert", **request))[0] == 202


async def test_only_the_token_starts_a_flow_or_learns_their_names(bot, telegram, chat):
    for given in ("", "Bearer", "Bearer é", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN):
        for flow in ("work", "missing"):
            assert (await start(bot, flow, {"chat": chat}, Authorization=given))[0] == 401
    assert await read_texts(bot, telegram) == []
    status, answer = await start(bot, "missing", {"chat": chat})
    assert (status, "intro, alert" in answer["error"]) == (404, True)


async def test_without_a_token_there_is_no_route(serve, telegram, chat):
    async with serve(telegram.env | {"HELLIG_HTTP_TOKEN": ""}) as bot:
        request = {"json": {"chat": chat}, "headers": {"Authorization": "Bearer "}}
        assert (await bot.post("/flows/work", **request))[0] == 404


async def test_a_bad_request_is_told_what_is_wrong(bot, telegram, chat):
    for body, hint in [
        ({}, "chat"),
        ({"chat": 5}, "chat"),
        ({"chat": "telegram:1\0"}, "chat"),
        ({"chat": "irc:ops"}, "not a chat id"),
        ({"chat": "telegram:ops"}, "Cannot start"),
        ({"chat": chat, "key": []}, "key"),
        ({"chat": chat, "values": [1]}, "values"),
        ({"chat": chat, "env": "moon"}, "env cannot be"),
        ({"chat": chat, "decision": "Approve"}, "the people asked"),
        ({"chat": chat, "values": dict.fromkeys(range(1001), 1)}, "at most"),
    ]:
        status, answer = await start(bot, "ship", body)
        assert (status, hint in answer["error"]) == (400, True), (body, answer)
    for raw in (b"{", b"[]", b'{"a": "\xff"}', b'{"a": "\\ud800"}', b'{"a":' + b"[" * 100_000):
        status, text = await bot.post("/flows/ship", data=raw, headers=BEARER)
        assert (status, "JSON object" in text) == (400, True), raw[:20]
    assert await read_texts(bot, telegram) == []


async def test_a_full_queue_returns_429(bot, telegram, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_MESSAGES", 1)
    body = {"chat": telegram.dm_id("ada")}
    assert (await start(bot, "intro", body))[0] == 202
    await telegram.until(lambda: telegram.shown)
    assert [(await start(bot, "intro", body))[0] for _ in range(2)] == [202, 429]
