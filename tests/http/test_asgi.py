"""`create_asgi_app` and `run_in_background`, under FastAPI and uvicorn."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import pytest
import uvicorn
from aiohttp import web
from fastapi import FastAPI

from hellig import Bot
from hellig.chat import Limits
from hellig.chat.markdown import Capacity
from hellig.errors import ConfigError
from hellig.http import server
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

TOKEN = "loopback-http-token-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ROOT = Path(__file__).parents[2]


def create_bot(greeting="Hello"):
    bot = Bot()

    @bot.flow
    async def greet(ctx):
        await ctx.say(f"{greeting}, {await ctx.wait_for_signal('name')}.")

    return bot


def create_settings(fake, store):
    common = {"HELLIG_ALLOW": "*", "HELLIG_PACING": "off", "HELLIG_HTTP_TOKEN": TOKEN}
    return fake.env | common | {"HELLIG_STORE": str(store)}


@contextlib.asynccontextmanager
async def serve_host(app, lifespan="off"):
    host = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan=lifespan, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(host.serve([listener]))
        try:
            jar = aiohttp.CookieJar(unsafe=True)
            async with aiohttp.ClientSession(url, cookie_jar=jar) as http:
                yield http
        finally:
            host.should_exit = True
            await task


def mount_bots(**bots):
    app = FastAPI()
    for name, bot in bots.items():
        app.mount(f"/{name}", bot.create_asgi_app())
    return app


async def get_status(request):
    async with request as response:
        return response.status


async def test_two_bots_share_a_process_and_nothing_else(tmp_path):
    bots = {"en": create_bot("Hello"), "de": create_bot("Hallo")}
    async with FakeTelegram() as en, FakeTelegram() as de, serve_host(mount_bots(**bots)) as http:
        assert await get_status(http.get("/en/healthz")) == 503
        handler = signal.getsignal(signal.SIGTERM)
        async with (
            bots["en"].run_in_background(create_settings(en, tmp_path / "en.db")),
            bots["de"].run_in_background(create_settings(de, tmp_path / "de.db")),
        ):
            assert signal.getsignal(signal.SIGTERM) == handler
            for prefix, fake in ("en", en), ("de", de):
                assert await get_status(http.get(f"/{prefix}/readyz?platforms=any")) == 200
                body = {"chat": fake.channel_id("ops")}
                assert await get_status(http.post(f"/{prefix}/flows/greet", json=body)) == 401
                start = http.post(f"/{prefix}/flows/greet", json=body, headers=BEARER)
                assert await get_status(start) == 202
            for prefix, name in ("en", "Ada"), ("de", "Jörg"):
                sending = http.post(f"/{prefix}/signals/name", json={"value": name}, headers=BEARER)
                assert await get_status(sending) == 202
            assert [post.text for post in await en.until(lambda: en.shown)] == ["Hello, Ada."]
            assert [post.text for post in await de.until(lambda: de.shown)] == ["Hallo, Jörg."]
            async with http.get("/de/metrics") as response:
                assert "hellig_suspended_runs 0.0" in await response.text()
        assert await get_status(http.get("/en/readyz")) == 503


class RoutesAdapter:
    name, limits = "routes", Limits(capacity=Capacity(1000))

    async def close(self):
        pass

    def webhooks(self, inbox):
        async def echo(request):
            sizes = {request.match_info["team"]: len(await request.read())}
            return web.json_response(sizes)

        return {"/hooks/{team}": echo}

    def get_http_routes(self, inbox):
        async def install(request):
            redirect = web.HTTPFound(request.headers.get("X-Forwarded-Prefix", "") + "/done?a=%26")
            redirect.set_cookie("state", "1")
            redirect.set_cookie("nonce", "2")
            raise redirect

        async def finish(request):
            return web.json_response({**request.cookies, **request.query})

        return [web.get("/install", install), web.get("/done", finish)]


async def test_adapter_routes_keep_their_aiohttp_interface_and_limits(tmp_path, monkeypatch):
    async def stream_body(size, stalls=False):
        yield b"x" * size
        if stalls:
            await asyncio.Event().wait()

    bot, settings = create_bot(), {"HELLIG_STORE": str(tmp_path / "bot.db")}
    async with (
        serve_host(mount_bots(bot=bot)) as http,
        bot.opened(settings=settings, adapters=[RoutesAdapter()], asgi_app=bot.create_asgi_app()),
    ):
        async with http.get("/bot/install") as response:
            assert await response.json() == {"state": "1", "nonce": "2", "a": "&"}
        async with http.post("/bot/hooks/ä b", data=stream_body(server.BODY_BYTES)) as response:
            assert await response.json() == {"ä b": server.BODY_BYTES}
        assert await get_status(http.head("/bot/healthz")) == 200
        assert await get_status(http.get("/bot/hooks/a")) == 405
        assert await get_status(http.get("/bot/missing")) == 404
        too_large = stream_body(server.BODY_BYTES + 1)
        assert await get_status(http.post("/bot/hooks/a", data=too_large)) == 413
        monkeypatch.setattr(server, "BODY_SECONDS", 0.01)
        assert await get_status(http.post("/bot/hooks/a", data=stream_body(1, True))) == 408


async def test_a_refused_token_fails_the_start_up(tmp_path):
    async with FakeTelegram() as fake:
        settings = create_settings(fake, tmp_path / "bot.db")
        bot = create_bot()
        with pytest.raises(ConfigError, match="TELEGRAM_BOT_TOKEN"):
            async with bot.run_in_background(settings | {"TELEGRAM_BOT_TOKEN": "1:revoked"}):
                pytest.fail("The block was entered.")
        async with bot.run_in_background(settings):
            assert await bot.start("greet", chat=fake.channel_id("ops"))


async def test_a_top_level_app_serves_its_bot(tmp_path, monkeypatch):
    async with FakeTelegram() as fake:
        monkeypatch.chdir(tmp_path)
        for name, value in create_settings(fake, "bot.db").items():
            monkeypatch.setenv(name, value)
        async with serve_host(create_bot().create_asgi_app(), lifespan="on") as http:
            assert await get_status(http.get("/readyz")) == 200


async def test_the_example_runs_in_two_workers_on_postgresql(postgres_url, port, tmp_path):
    url = f"http://127.0.0.1:{port}"
    async with FakeSlack(http=True) as slack:
        slack.request_url = f"{url}/bot/slack/events"
        command = "-m", "uvicorn", "examples.web_app:app", "--workers=2", f"--port={port}"
        options = f"--app-dir={ROOT}", "--no-access-log", "--timeout-worker-healthcheck=60"
        environment = os.environ | create_settings(slack, postgres_url)
        host = await asyncio.create_subprocess_exec(
            sys.executable, *command, *options, cwd=tmp_path, env=environment, stderr=-1
        )
        try:
            for _ in range(2):
                await host.stderr.readuntil(b"Application startup complete")
            chat, services = slack.channel_id("ops"), ["shop", "search", "mail", "billing"]
            connector = aiohttp.TCPConnector(force_close=True)
            async with aiohttp.ClientSession(url, connector=connector) as http:
                requests = (http.post(f"/releases/{s}", params={"chat": chat}) for s in services)
                assert await asyncio.gather(*map(get_status, requests)) == [202] * 4
            await slack.until(lambda: len(slack.shown) == 4)
            for question in list(slack.shown):
                await slack.click("ada", question, "prod")
            await slack.until(lambda: len(slack.shown) == 8)
        finally:
            host.terminate()
            log = (await host.communicate())[1].decode()
    assert {post.text for post in slack.shown[4:]} == {f"Releasing {s} to prod." for s in services}
    assert log.count("Application shutdown complete") == 2
