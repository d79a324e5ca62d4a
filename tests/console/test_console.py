"""The console over HTTP, beside a live bot."""

import asyncio
import contextlib
import html
import re
import time
from types import SimpleNamespace

import aiohttp
import pytest

from hellig import Bot
from hellig.console import app as console_app
from hellig.console import authentication, run_view
from tests.fakes.slack import FakeSlack
from tests.http.conftest import port  # noqa: F401
from tests.http.test_asgi import mount_bots, serve_host

TOKEN = "loopback-console-token-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<script>alert(1)</script>"
API_KEY = "sk-loopback-0123456789abcdef"


def create_bot(slack):
    bot, calls = Bot(roles={"release": [slack.person_id(name) for name in ("bob", "eve")]}), []

    @bot.tool
    def ship(service: str) -> str:
        calls.append(service)
        if len(calls) == 1:
            raise ConnectionError(f"{service} refused {API_KEY}")
        return "Shipped."

    @bot.flow
    async def deploy(ctx):
        service = await ctx.ask("Which service?")
        await ctx.request_approval(t"Deploy {service}?", by="release", quorum=2, timeout="24h")

    @bot.flow
    async def hotfix(ctx, service: str):
        await ctx.say(await ship(service))

    @bot.flow
    async def rotate(ctx, _password: str):
        await ship(_password)

    @bot.flow
    async def unlock(ctx):
        await ship(await ctx.ask("Password?", private=True))

    @bot.flow(cron="0 9 1 1 *", chat=slack.channel_id("ops"))
    async def count(ctx):
        for number in range(3):
            await ship(f"step-{number}")

    return bot


class Client:
    def __init__(self, http, prefix, slack, bot):
        self.http, self.prefix, self.slack, self.bot = http, prefix, slack, bot

    async def request(self, method, path, **options):
        async with self.http.request(
            method, f"{self.prefix}/console/{path}", **options
        ) as response:
            source = await response.text()
        text = " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())
        return SimpleNamespace(response=response, status=response.status, source=source, text=text)

    async def get(self, path=""):
        return await self.request("GET", path, headers=BEARER)

    async def wait_for_text(self, path, text):
        async with asyncio.timeout(20):
            while text not in (page := await self.get(path)).text:
                await asyncio.sleep(0.01)
        return page

    async def list_run_ids(self, query=""):
        return re.findall(r'href="runs/(\w+)"', (await self.get(f"?{query}")).source)

    async def wait_for_run(self, query):
        await self.wait_for_text(f"?{query}", "Duration")
        return (await self.list_run_ids(query))[0]

    async def log_in(self):
        page = await self.request("POST", "login", data={"token": TOKEN})
        return {"csrf": re.search(r'name="csrf" value="(\w+)"', page.source)[1]}


@pytest.fixture
def serve(port, tmp_path):  # noqa: F811
    @contextlib.asynccontextmanager
    async def serve(prefix="", **settings):
        async with FakeSlack() as slack, contextlib.AsyncExitStack() as stack:
            bot = create_bot(slack)
            if prefix:
                http = await stack.enter_async_context(serve_host(mount_bots(**{prefix[1:]: bot})))
            else:
                jar = aiohttp.CookieJar(unsafe=True)
                session = aiohttp.ClientSession(f"http://127.0.0.1:{port}", cookie_jar=jar)
                http = await stack.enter_async_context(session)
            defaults = {"HELLIG_STORE": str(tmp_path / "bot.db"), "HELLIG_HTTP": str(port)}
            defaults |= {"HELLIG_CONSOLE_TOKEN": TOKEN, "HELLIG_PACING": "off", "API_KEY": API_KEY}
            async with bot.run_in_background(slack.env | defaults | settings):
                yield Client(http, prefix, slack, bot)

    return serve


async def test_there_is_no_console_without_its_token(serve):
    async with serve(HELLIG_CONSOLE_TOKEN="") as client:
        assert (await client.get()).status == 404


@pytest.mark.parametrize("prefix", ["", "/bot"])
async def test_logging_in_and_out(serve, prefix):
    async with serve(prefix) as client:
        for path in ("", "runs/1", "flows", "audit", "health", "missing"):
            page = await client.request("GET", path, headers={"Authorization": "Bearer é"})
            assert (page.status, "HELLIG_CONSOLE_TOKEN" in page.text) == (401, True)
        refused = await client.request("POST", "login", data={"token": TOKEN[:-1]})
        assert (refused.status, len(client.http.cookie_jar)) == (401, 0)
        form = {"token": f" {TOKEN}\n", "next": "?status=failed"}
        page = await client.request("POST", "login", data=form)
        assert (page.status, page.response.url.path_qs) == (200, f"{prefix}/console/?status=failed")
        (cookie,) = client.http.cookie_jar
        assert (cookie["path"], cookie["httponly"]) == (f"{prefix}/console", True)
        assert "script-src 'self'" in page.response.headers["Content-Security-Policy"]
        async with client.http.get(f"{prefix}/console") as response:
            assert (response.status, response.url.path) == (200, f"{prefix}/console/")
        await client.request("POST", "logout", data=await client.log_in())
        assert (await client.request("GET", "")).status == 401


async def test_a_log_in_never_redirects_to_another_host(serve):
    async with serve() as client:
        for target in ("//a.invalid", "/\\a.invalid", "https://a.invalid", "\r\nLocation: a"):
            form = {"token": TOKEN, "next": target}
            page = await client.request("POST", "login", data=form, allow_redirects=False)
            assert page.response.headers["Location"].startswith("./")


async def test_a_session_expires_and_cannot_be_extended(serve, monkeypatch):
    async with serve() as client:
        await client.log_in()
        (cookie,) = client.http.cookie_jar
        later = time.time() + authentication.SESSION_SECONDS + 1
        monkeypatch.setattr(authentication, "time", SimpleNamespace(time=lambda: later))
        assert (await client.request("GET", "")).status == 401
        client.http.cookie_jar.update_cookies({cookie.key: f"9{cookie.value}"})
        assert (await client.request("GET", "")).status == 401


async def test_a_waiting_run_shows_who_is_awaited_and_can_be_cancelled(serve, store_url):
    async with serve("/bot", HELLIG_STORE=store_url) as client:
        slack = client.slack
        await slack.mention("ada", "ops", "deploy")
        await slack.reply("ada", (await slack.until(lambda: slack.shown))[0], MARKUP)
        await slack.until(lambda: "Deploy" in slack.shown[-1].text)
        await slack.click("bob", slack.shown[-1], "Approve")
        path = f"runs/{await client.wait_for_run('status=open')}"
        page = await client.wait_for_text(path, f"so far by {slack.person_id('bob')}")
        assert f"Waiting for {slack.person_id('eve')} Deadline" in page.text
        assert (f"Deploy {MARKUP}?" in page.text, MARKUP in page.source) == (True, False)
        assert (await client.request("POST", f"{path}/cancel", headers=BEARER)).status == 403
        stale_form, form = await client.log_in(), await client.log_in()
        for data in ({}, stale_form):
            assert (await client.request("POST", f"{path}/cancel", data=data)).status == 403
        assert await client.list_run_ids("status=waiting")
        page = await client.request("POST", f"{path}/cancel", data=form)
        assert page.response.url.path == f"/bot/console/{path}"
        await slack.until(lambda: "Cancelled by an operator" in slack.shown[-1].text)
        await client.wait_for_text(f"audit?run={path[5:]}", "cancelled deploy console")
        assert (await client.request("POST", f"{path}/cancel", data=form)).status == 409


async def test_a_failed_run_shows_its_traceback_and_can_be_retried(serve):
    async with serve() as client:
        await client.slack.dm("ada", "/hotfix service=api")
        path = f"runs/{await client.wait_for_run('status=failed')}"
        text = (await client.get(path)).text
        assert ("in ship raise ConnectionError" in text, "api refused [secret]" in text) == (
            True,
            True,
        )
        assert API_KEY not in text + (await client.get()).text + (await client.get("audit")).text
        form = await client.log_in()
        await client.request("POST", f"{path}/retry", data=form)
        await client.slack.until(lambda: client.slack.shown[-1].text == "Shipped.")
        assert "retried hotfix console" in (await client.get("audit")).text
        refused = await client.request("POST", f"{path}/retry", data=form)
        assert (refused.status, "only a failed run" in refused.text) == (409, True)
        health = await client.get("health")
        assert "Slack online" in health.text and "done 1 failed 0" in health.text


@pytest.mark.parametrize("command", ["/rotate _password=tr0ub4dor", "/unlock"])
async def test_a_private_value_shows_on_no_page(serve, command):
    async with serve() as client:
        slack = client.slack
        await slack.dm("ada", command)
        if command == "/unlock":
            await slack.click("ada", (await slack.until(lambda: slack.shown))[0], "Open form")
            (modal,) = await slack.until(lambda: slack.modals)
            await slack.submit(modal, {"Password?": "tr0ub4dor"})
        run_id = await client.wait_for_run("status=failed")
        for path in ("", f"runs/{run_id}", "audit"):
            source = (await client.get(path)).source
            assert (run_id in source, "tr0ub4dor" in source) == (True, False)


async def test_filters_and_pages(serve, monkeypatch):
    async with serve() as client:
        slack = client.slack
        assert "No runs yet" in (await client.get()).text
        await slack.dm("ada", "/hotfix service=api")
        hotfix = await client.wait_for_run("status=failed")
        await slack.mention("bob", "ops", "deploy")
        deploy = await client.wait_for_run("status=waiting")
        for query, expected in [
            ("", [deploy, hotfix]),
            ("flow=/HOTFIX", [hotfix]),
            (f"chat=+{slack.channel_id('ops')}&status=Open", [deploy]),
            (f"person={slack.person_id('ada')}&since=2001-01-01", [hotfix]),
            ("until=2001-01-01T09:30", []),
        ]:
            assert await client.list_run_ids(query) == expected, query
        for name in ("status=stuck", "chat=ops", "since=soon", "before=nan_", "flow=%00"):
            page = await client.get(f"?{name}")
            assert (page.status, f'alert">{name.partition("=")[0]}' in page.source) == (400, True)
        for path, status in ("runs/%00", 404), ("audit?before=x", 400), ("health?period=x", 400):
            assert (await client.get(path)).status == status
        monkeypatch.setattr(console_app, "PAGE_SIZE", 1)
        link = re.search(r'rel="next" href="\?([^"]+)"', (await client.get()).source)[1]
        assert await client.list_run_ids(html.unescape(link)) == [hotfix]
        assert re.search(
            r"0 9 1 1 \* UTC, in \S+ \d+-01-01 09:00", (await client.get("flows")).text
        )


async def test_a_long_timeline_is_paged(serve, monkeypatch):
    monkeypatch.setattr(run_view, "TIMELINE_PAGE_SIZE", 2)
    async with serve() as client:
        await client.slack.dm("ada", "/hotfix service=api")
        await client.wait_for_run("status=failed")
        await client.slack.dm("ada", "/count")
        path = f"runs/{await client.wait_for_run('status=done')}"
        latest = await client.get(path)
        earlier = await client.get(path + re.search(r'href="(\?end=\d+)"', latest.source)[1])
        assert re.findall(r"step-(\d)", earlier.text + latest.text) == ["0", "1", "2"]
