"""POST /signals/NAME"""

import asyncio
import json

import pytest

from hellig import Context
from hellig.engine import limits
from tests.http.test_flows import BEARER, read_texts


async def watch(ctx: Context) -> None:
    await ctx.say("Watching.")
    while True:
        await ctx.say(repr(await ctx.wait_for_signal("resolved", key="7")))


@pytest.fixture
async def bot(serve, telegram):
    async with serve(telegram.env, python_flow=watch) as bot:
        await telegram.dm("ada", "watch")
        await telegram.until(lambda: telegram.shown)
        yield bot


async def send_signal(bot, body, name="resolved", **headers):
    status, text = await bot.post(f"/signals/{name}", json=body, headers=BEARER | headers)
    return status, json.loads(text)


async def test_a_run_gets_the_signals_of_its_name_and_key_in_order(bot, telegram):
    for name, body in [
        ("resolved", {"key": "7", "value": {"by": ["ci"]}}),
        ("resolved", {"key": "8", "value": "another key"}),
        ("resolved", {"value": "no key"}),
        ("reopened", {"key": "7", "value": "another name"}),
        ("resolved", {"key": 7}),
    ]:
        assert await send_signal(bot, body, name) == (202, {"sent": True})
    assert await read_texts(bot, telegram) == ["Watching.", "{'by': ['ci']}", "None"]


async def test_an_idempotency_key_sends_once_even_across_a_restart(serve, telegram):
    body, header = {"key": "7", "value": 1}, {"Idempotency-Key": "delivery-1"}
    async with serve(telegram.env, python_flow=watch) as bot:
        await telegram.dm("ada", "watch")
        await telegram.until(lambda: telegram.shown)
        responses = await asyncio.gather(*(send_signal(bot, body, **header) for _ in range(5)))
        assert sorted(status for status, _ in responses) == [200] * 4 + [202]
    async with serve(telegram.env, python_flow=watch) as bot:
        assert await send_signal(bot, body, **header) == (200, {"sent": False})
        assert (await send_signal(bot, body | {"value": 2}))[0] == 202
        await telegram.until(lambda: telegram.shown[-1].text == "2")
        assert await read_texts(bot, telegram) == ["Watching.", "1", "2"]


async def test_a_signal_that_was_not_stored_can_be_sent_again(bot, telegram):
    request = {"json": {"key": "7", "value": 1}, "headers": BEARER | {"Idempotency-Key": "k"}}
    async with bot.unwritable_store():
        assert (await bot.post("/signals/resolved", **request))[0] == 503
    assert (await bot.post("/signals/resolved", **request))[0] == 202
    assert await read_texts(bot, telegram) == ["Watching.", "1"]


async def test_a_bad_request_names_the_cause_and_sends_nothing(bot, telegram):
    for authorization in ("", "Bearer wrong"):
        assert (await send_signal(bot, {"key": "7"}, Authorization=authorization))[0] == 401
    for name, body, hint in [
        ("resolved", {"key": ["7"]}, '"key"'),
        ("resolved", {"key": True}, '"key"'),
        ("resolved", {"key": "7", "values": 1}, '"value"'),
        ("resolved", {"key": "7" * 501}, "500 printable"),
        ("resolved", {"key": "7\0"}, "500 printable"),
        ("resolved", ["7"], "JSON object"),
        ("two words", {"key": "7"}, "no signal name"),
    ]:
        status, response = await send_signal(bot, body, name)
        assert (status, hint in response["error"]) == (400, True), (body, response)
    assert await read_texts(bot, telegram) == ["Watching."]


async def test_a_signal_past_the_stored_limit_gets_429(bot, monkeypatch):
    monkeypatch.setattr(limits, "STORED_SIGNALS", 2)
    assert [(await send_signal(bot, {}))[0] for _ in range(3)] == [202, 202, 429]


async def test_without_a_token_there_is_no_route(serve, telegram):
    async with serve(telegram.env | {"HELLIG_HTTP_TOKEN": ""}) as bot:
        assert (await bot.post("/signals/resolved", headers={"Authorization": "Bearer "}))[0] == 404
