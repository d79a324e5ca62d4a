import asyncio
import contextlib
import itertools
import tomllib

import aiohttp
import pytest

from hellig import ConfigError
from tests.examples.conftest import EXAMPLES

PACKAGE = EXAMPLES / "websocket_adapter"
TOKEN = "a-token-for-the-test"


@pytest.fixture
def settings(tmp_path, monkeypatch, unused_tcp_port):
    """Install the package as an editable install does: its folder, and its declared metadata."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    info = tmp_path / f"hellig_websocket-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(PACKAGE)
    return {"WEBSOCKET_BOT_TOKEN": TOKEN, "WEBSOCKET_PORT": str(unused_tcp_port)}


@contextlib.asynccontextmanager
async def served(bot, settings):
    stop = asyncio.Event()
    async with bot.opened(settings=settings) as engine:
        serving = asyncio.create_task(engine.serve(stop))
        while not (engine.platforms["websocket"].online or serving.done()):
            await asyncio.sleep(0)
        try:
            yield engine
        finally:
            stop.set()
            await serving


class Client:
    ids = itertools.count()

    def __init__(self, socket):
        self.socket, self.posts = socket, []

    async def send(self, sender, **event):
        """Return the acknowledgement's notice."""
        event = {"id": str(next(self.ids)), "sender": sender, **event}
        await self.socket.send_json(event)
        while (frame := await self.socket.receive_json(timeout=10)).get("ack") != event["id"]:
            self.posts.append(frame)
        return frame["notice"]

    async def post(self):
        return self.posts.pop(0) if self.posts else await self.socket.receive_json(timeout=10)


@contextlib.asynccontextmanager
async def connected(settings, token=TOKEN):
    url = f"ws://127.0.0.1:{settings['WEBSOCKET_PORT']}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession() as http, http.ws_connect(url, headers=headers) as socket:
        yield Client(socket)


async def test_an_approval_survives_a_restart(load_app, settings):
    bot = load_app(ROLE_RELEASE="websocket:bob")
    async with served(bot, settings), connected(settings) as client:
        await client.send("ada", chat="ops", text="/deploy env=prod")
        thread = (await client.post())["thread"]
        await client.send("ada", chat="ops", thread=thread, text="api")
        question = await client.post()
        assert question["text"].startswith("Deploy api to prod?")
    async with served(bot, settings), connected(settings) as client:
        approve = question["buttons"][0]["click"]
        assert "role release" in await client.send("eve", chat="ops", click=approve)
        assert await client.send("bob", chat="ops", click=approve) is None
        result = await client.post()
        assert (result["thread"], result["text"]) == (thread, "Good news: api is live on prod!")


async def test_a_message_sent_twice_is_taken_once(bot, settings):
    async with served(bot, settings), connected(settings) as client:
        for id, text in (("a", "intro"), ("b", "Ada"), ("c", "Lund")):
            await client.send("ada", id=id, text=text)
            post = await client.post()
            await client.send("ada", id=id, text=text)
        assert (post["chat"], post["text"]) == ("@ada", "Hello, Ada from Lund!")


async def test_a_post_waits_for_a_client_and_begins_its_thread(bot, settings):
    async with served(bot, settings) as engine:
        await bot.start("intro", chat="websocket:ops")
        await engine.idle()
        async with connected(settings) as client:
            question = await client.post()
            await client.send("ada", chat="ops", thread=question["thread"], text="Ada")
            assert (await client.post())["text"] == "Which city are you in?"


@pytest.mark.parametrize("token", ["", "wrong", "fël", TOKEN[:-1]])
async def test_only_the_token_gets_in(bot, settings, token):
    async with served(bot, settings):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            async with connected(settings, token):
                pass


async def test_a_bad_frame_is_explained_and_the_connection_goes_on(bot, settings):
    async with served(bot, settings), connected(settings) as client:
        for frame, cause in (
            ("hello", "malformed"),
            ('{"id": "1"}', "sender"),
            ('{"id": "1", "sender": "a|b"}', "sender"),
            ('{"id": "1", "sender": "ada", "txet": "hi"}', "txet"),
        ):
            await client.socket.send_str(frame)
            assert cause in (await client.post())["error"]
        await client.send("ada", text="intro")
        assert (await client.post())["text"] == "What is your name?"


async def test_it_listens_on_loopback_by_default(bot, settings, caplog):
    caplog.set_level("INFO", "hellig")
    async with served(bot, settings):
        assert f"connected as ws://127.0.0.1:{settings['WEBSOCKET_PORT']}" in caplog.text


async def test_a_bad_port_names_its_setting(bot, settings):
    with pytest.raises(ConfigError, match="WEBSOCKET_PORT"):
        async with served(bot, settings | {"WEBSOCKET_PORT": "eighty"}):
            pass


def test_it_fits_in_a_hundred_lines():
    assert len((PACKAGE / "hellig_websocket.py").read_text().splitlines()) <= 100
