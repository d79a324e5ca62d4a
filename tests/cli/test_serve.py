import asyncio
import contextlib
import json
import signal
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import HELLIG, command, process, until, write
from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")


@contextlib.asynccontextmanager
async def serving(*platforms, **settings):
    """Serve the app as a real process, with its settings in .env and its log in a file."""
    for platform in platforms:
        await platform.start()
        settings |= platform.env
    settings |= {"HELLIG_ALLOW": "*", "HELLIG_PACING": "off"}
    write(".env", "".join(f"{name}={value}\n" for name, value in settings.items()))
    with open("log", "wb") as log:
        server = await asyncio.create_subprocess_exec(*HELLIG, "serve", stderr=log)
    try:
        for platform in platforms:
            await platform.until(lambda platform=platform: platform.connections)
        yield server
    finally:
        if server.returncode is None:
            server.kill()
            await server.wait()
        for platform in platforms:
            await platform.stop()


def read_log():
    return Path("log").read_text()


async def wait_for_post(platform, text):
    return await platform.until(lambda: next((p for p in platform.shown if text in p.text), None))


@posix
async def test_json_logs_name_the_run_and_hold_no_message_or_token_even_at_debug():
    platforms = FakeSlack(), FakeDiscord(), FakeTelegram()
    async with serving(*platforms, HELLIG_LOG_FORMAT="json", HELLIG_LOG_LEVEL="Debug") as server:
        for platform in platforms:
            await platform.dm("ada", "intro")
            await platform.reply("ada", await wait_for_post(platform, "Name?"), "Zanzibar")
            await platform.click("ada", await wait_for_post(platform, "City?"), "Oslo")
            await wait_for_post(platform, "Hello Zanzibar of Oslo")
        await platform.dm("ada", "boom")
        notice = await wait_for_post(platform, "Something went wrong")
        server.terminate()
        assert await server.wait() == 0
        tokens = [v for p in platforms for name, v in p.env.items() if name.endswith("TOKEN")]
    lines = [json.loads(line) for line in read_log().splitlines()]
    assert sum("connected as" in line["message"] for line in lines) == 3
    failure = next(line for line in lines if "it broke" in line.get("exception", ""))
    assert failure["run"] in notice.text
    assert not [text for text in ("Zanzibar", *tokens) if text in read_log()]


@posix
async def test_operators_work_beside_a_server_and_a_signal_lets_its_step_finish():
    async def operate(*arguments):
        return await asyncio.to_thread(command, *arguments)

    async with serving(platform := FakeTelegram()) as server:
        await platform.dm("bob", "intro")
        await wait_for_post(platform, "Name?")
        id = (await operate("runs")).output.splitlines()[1].split()[0]
        assert (await operate("runs", "cancel", id)).exit_code == 0
        await wait_for_post(platform, "Cancelled by an operator")
        assert "The bot can serve" in (await operate("doctor")).output
        second = await asyncio.to_thread(process, "serve")
        assert second.returncode == 1
        assert second.stderr.startswith("Error: Another Hellig is already serving")

        await platform.dm("ada", "slow")
        await until(Path("started").exists)
        server.send_signal(signal.SIGINT)
        await until(lambda: "Finishing the current steps" in read_log())
        Path("release").touch()
        assert await server.wait() == 0
        assert "tool finished" in (await operate("audit")).output


@posix
async def test_a_second_signal_exits_at_once():
    async with serving(platform := FakeTelegram()) as server:
        await platform.dm("ada", "slow")
        await until(Path("started").exists)
        server.terminate()
        await until(lambda: "Finishing the current steps" in read_log())
        server.terminate()
        assert await server.wait() == 128 + signal.SIGTERM


TELEGRAM = {"TELEGRAM_BOT_TOKEN": "1:abcdefgh", "TELEGRAM_API_URL": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "No platform has a token"),
        (TELEGRAM | {"TELEGRAM_BOT_TOKEN": "xoxb-12345"}, "holds a Slack token"),
        (TELEGRAM | {"HELLIG_STORE": "all.flow"}, "as the store: file is not a database"),
        (TELEGRAM | {"HELLIG_LOG_LEVEL": "loud"}, "HELLIG_LOG_LEVEL is 'loud'"),
    ],
)
def test_bad_settings_give_one_message(settings, cause):
    done = process("serve", **settings)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line


def test_help_imports_no_engine_and_no_library_but_click():
    done = process("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    heavy = {"hellig.engine", "aiohttp", "rich", "pydantic", "sqlite3", "markdown_it", "openai"}
    assert not imported & heavy
