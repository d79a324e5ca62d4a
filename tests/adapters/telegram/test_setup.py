import logging
import traceback

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hellig.chat import Address, ConfigError, Needs
from hellig_telegram import TelegramAdapter
from tests.adapters.telegram.conftest import COMMANDS, post

NEEDS = Needs(name="Shipper", commands=COMMANDS, files=False)


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("TELEGRAM_BOT_TOKEN", "xoxb-1-secret", "Slack"),
        ("TELEGRAM_BOT_TOKEN", "MTA.secret.abc", "BotFather"),
        ("TELEGRAM_BOT_TOKEN", "77:secret", "rejected"),
        ("TELEGRAM_API_URL", "127.0.0.1:1", "http"),
        ("TELEGRAM_WEBHOOK_URL", "https://bot.test", "TELEGRAM_WEBHOOK_SECRET"),
    ],
)
async def test_a_bad_setting_is_named_with_its_fix(settings, name, value, hint):
    with pytest.raises(ConfigError, match=f"{name}.*{hint}|{hint}.*{name}") as raised:
        adapter = TelegramAdapter(settings | {name: value})
        try:
            await adapter.open()
        finally:
            await adapter.close()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("status", [200, 302, 400, 502, "garbage"])
async def test_the_token_reaches_no_log_or_traceback(settings, caplog, status):
    async def echo(request):
        if status == "garbage":
            request.transport.write(f"not HTTP {request.path}\r\n\r\n".encode())
            return web.Response()
        if status == 400:
            return web.json_response({"description": request.path}, status=400)
        return web.Response(status=status, text=request.path)

    app = web.Application()
    app.router.add_post("/{path:.*}", echo)
    caplog.set_level(logging.CRITICAL, "aiohttp.access")  # The server's own log.
    caplog.set_level(logging.DEBUG)
    async with TestServer(app, host="127.0.0.1") as server:
        adapter = TelegramAdapter(settings | {"TELEGRAM_API_URL": str(server.make_url("/"))})
        with pytest.raises(Exception) as raised:
            await adapter.send(Address("1", direct=True), post("hi"))
        with pytest.raises(Exception) as raised_by_sdk:
            await adapter.show_typing(Address("1", direct=True))
        await adapter.close()
    errors = ExceptionGroup("", [raised.value, raised_by_sdk.value])
    written = caplog.text + "".join(traceback.format_exception(errors))
    assert "sendChatAction" in caplog.text
    assert settings["TELEGRAM_BOT_TOKEN"].partition(":")[2] not in written


def test_the_guide_needs_no_token():
    guide = TelegramAdapter.guide(NEEDS, {})
    assert all(word in guide for word in ("/newbot", "Shipper", "/deploy_app@", "/setprivacy"))


async def problems(settings):
    findings = await TelegramAdapter(settings).diagnose(NEEDS)
    assert settings["TELEGRAM_BOT_TOKEN"] not in repr(findings)
    return [finding for finding in findings if finding.level != "ok"]


async def test_doctor_only_reads(telegram, settings):
    assert await problems(settings) == []
    assert [method for method, _ in telegram.calls] == ["getMe", "getWebhookInfo"]


async def test_doctor_finds_privacy_mode_and_a_leftover_webhook(telegram, settings):
    telegram.privacy, telegram.webhook = True, {"url": f"https://old.test/{telegram.token}"}
    privacy, webhook = await problems(settings)
    assert (privacy.level, webhook.level) == ("warning", "failure")
    assert "/setprivacy" in privacy.fix
    assert "deleteWebhook" in webhook.fix


async def test_doctor_fails_on_a_rejected_token_or_a_stopped_server(telegram, settings):
    [rejected] = await problems(settings | {"TELEGRAM_BOT_TOKEN": "77:other"})
    assert (rejected.level, rejected.text) == ("failure", "Telegram rejected TELEGRAM_BOT_TOKEN.")
    await telegram.stop()
    [unreachable] = await problems(settings)
    assert (unreachable.level, "TELEGRAM_API_URL" in unreachable.fix) == ("failure", True)
