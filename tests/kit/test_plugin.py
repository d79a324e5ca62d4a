import os
import subprocess
import sys
import threading

import pytest

from hellig import ConfigError
from hellig.testing import Chat

USERS_TESTS = """
import sys

def test_the_plugin_costs_nothing_until_it_is_used():
    assert not {"hellig.engine", "hellig.llm", "sqlite3", "aiohttp"} & sys.modules.keys()

def test_that_fails(hellig):
    from hellig import Bot

    chat = hellig(Bot(flows="test.flow", roles={"release": []}))
    ada = chat.person("Ada")
    ada.says("pick")
    chat.advance(hours=2)
    ada.dms("intro")
    assert chat.replies == []
"""
CONVERSATION = """\
The conversation:
#general, thread 1
  Mon 00:00  Ada: pick
  Mon 00:00  bot: Which? [Red] [Blue]
  Mon 00:00  -- 2:00:00 passes --
DM with ada
  Mon 02:00  Ada: intro
  Mon 02:00  bot: Name?
"""


def test_a_plain_assert_in_a_users_project_prints_the_conversation(make_bot, tmp_path):
    make_bot()
    (tmp_path / "test_app.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "no:asyncio", "-p", "no:cacheprovider"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in report
    errors = [line.removeprefix("E       ") for line in report.splitlines(keepends=True)]
    assert CONVERSATION in "".join(errors)


def test_without_pytest_the_error_carries_the_conversation(make_bot):
    with pytest.raises(AssertionError) as failure, Chat(make_bot()) as chat:
        chat.person("Ada").dms("intro")
        chat.expect("Age?")
    assert "Ada: intro" in failure.value.__notes__[0]


def test_the_users_settings_and_store_are_left_alone(make_bot, tmp_path, monkeypatch):
    bot = make_bot()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HELLIG_STORE", "mine.db")
    monkeypatch.setenv("HELLIG_ALLOW", "slack:nobody")
    (tmp_path / ".env").write_text("ONLY_IN_THE_ENV_FILE=1\n")
    with Chat(bot) as chat:
        chat.person("Ada").dms("intro")
        chat.expect("Name?")
        chat.restart()
        chat.session()
    assert sorted(os.listdir()) == [".env", "test.flow"]
    assert "ONLY_IN_THE_ENV_FILE" not in os.environ


def test_one_bot_starts_afresh_in_each_test(make_bot):
    bot = make_bot()
    for _ in range(2):
        with Chat(bot) as chat:
            assert chat.session().history == []
            chat.person("Ada").says("intro name=Ada")
            assert len(chat.session().history) == 1


def test_a_bot_that_could_not_serve_says_why_and_leaves_nothing_running(make_bot):
    bot, before = make_bot("flow bad\n  tool missing"), set(threading.enumerate())
    with pytest.raises(ConfigError, match=r"test\.flow:2: .*missing"), Chat(bot):
        pass
    assert set(threading.enumerate()) <= before


async def test_an_async_test_works_the_same(chat):
    chat.person("Ada").dms("intro")
    chat.expect("Name?")
