"""`setup` and `doctor`."""

import asyncio
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hellig.store import sqlite_file
from tests.cli.conftest import command, write
from tests.conftest import PLATFORMS
from tests.fakes.openai import FakeOpenAI


def test_the_slack_manifest_asks_for_what_the_app_uses():
    guide = command("setup", "Slack").output
    assert '"/deploy"' in guide
    assert "files:read" in guide
    write("all.flow", 'flow hello\n  say "Hi"')
    assert "files:read" not in command("setup", "slack", "app.py").output


@pytest.mark.parametrize(("name", "step"), [("discord", "permissions="), ("telegram", "BotFather")])
def test_setup_needs_no_app(name, step):
    os.remove("app.py")
    assert step in command("setup", name).output


def test_setup_suggests_the_nearest_platform():
    done = command("setup", "slak")
    assert done.exit_code == 1
    assert "slack" in done.output


async def test_a_sound_bot_passes_and_nothing_is_changed(platform_name):
    platform = PLATFORMS[platform_name]()
    await platform.start()
    try:
        env = platform.env
        done = await asyncio.to_thread(command, "doctor", **env)
    finally:
        await platform.stop()
    assert done.exit_code == 0, done.output
    assert ("admits nobody" in done.output) == (platform_name != "slack")
    assert not [name for name in env if name.endswith("TOKEN") and env[name] in done.output]
    assert sorted(os.listdir()) == ["all.flow", "app.py"]
    assert (platform.shown, platform.commands, platform.violations) == ([], {}, [])


def test_one_failure_hides_no_other():
    write("all.flow", "flow a\n  tool nope")
    with closing(sqlite3.connect("hellig.db")) as other:
        other.execute("CREATE TABLE theirs (a)")
    done = command("doctor", HELLIG_ALLOW="U123", HELLIG_HTTP="web")
    assert done.exit_code == 1
    for cause in "HELLIG_HTTP", "another program's", "all.flow:2", "'U123'", "No platform has":
        assert cause in done.output
    assert "5 failures" in done.output


def test_a_broken_app_and_a_swapped_token_are_both_reported():
    write("app.py", "1 / 0")
    swapped = {"SLACK_BOT_TOKEN": "xapp-1-abcdef", "SLACK_API_URL": "http://127.0.0.1:1/api/"}
    report = command("doctor", HELLIG_STORE="nowhere/a.db", **swapped).output
    for cause in "app.py:1: ZeroDivisionError", "holds an app-level token", "folder does not exist":
        assert cause in report
    assert "abcdef" not in report


def test_an_existing_store_is_only_read():
    sqlite_file.connect("hellig.db").close()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "hellig.db is usable" in command("doctor").output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_empty_database_is_not_made_a_store(postgres):
    postgres_url = postgres.start().new_database(migrated=False)
    assert "will be created" in command("doctor", HELLIG_STORE=postgres_url).output
    assert "There is no store at" in command("runs", HELLIG_STORE=postgres_url).output
    sqlite_file.connect("hellig.db").close()
    assert command("store", "copy", "hellig.db", postgres_url).exit_code == 0
    assert "is usable" in command("doctor", HELLIG_STORE=postgres_url).output
    assert "No run is waiting" in command("runs", HELLIG_STORE=postgres_url).output


def test_the_model_is_checked_without_spending_tokens():
    write(
        "app.py",
        """
        from hellig import Bot, Runtime
        from hellig.llm import openai_agent
        bot = Bot(Runtime().register_agent(openai_agent("writer", "Write.")))
        """,
    )
    with FakeOpenAI() as server:
        assert "The agent writer reaches its model" in command("doctor", **server.env).output
        assert "lists no model tiny" in command("doctor", HELLIG_MODEL="tiny", **server.env).output
    assert server.requests == []
