"""Follows each page as a reader would: saves its files, runs its Python and its tests."""

import asyncio
import contextlib
import importlib
import inspect
import os
import re
import runpy
import socket
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from hellig import Bot, Runtime
from hellig.cli import main
from hellig.flows import check_flows, load_flows
from hellig.testing import Chat
from tests.docs.pages import PAGES, ROOT, blocks

SETTINGS = re.compile("(HELLIG|OPENAI|SLACK|DISCORD|TELEGRAM|ROLE)_")
WITH_CODE = [page for page in PAGES if any(b.language in ("python", "flow") for b in blocks(page))]


class Reader:
    def __init__(self, folder, monkeypatch, request):
        self.folder, self.monkeypatch, self.request = folder, monkeypatch, request
        self.module = types.ModuleType("page")
        monkeypatch.setitem(sys.modules, "page", self.module)
        self.enter(folder)

    def enter(self, folder):
        self.monkeypatch.chdir(folder)
        self.monkeypatch.syspath_prepend(folder)

    def follow(self, page):
        found = list(blocks(page))
        for block in found:
            if made := re.search(r"^hellig init (\S+).*\s+cd \1\b", block.code, re.MULTILINE):
                assert CliRunner().invoke(main, ["init", made[1]]).exit_code == 0
                self.enter(self.folder / made[1])
        for block in reversed(found):  # So that code may use a file that is shown below it.
            self.save(block)
        for block in found:
            self.save(block)
            if block.language == "python":
                self.run(page, block)
        for block in found:
            if block.language == "flow":
                assert not self.problems(block), f"{page.name}:{block.line}"

    def save(self, block):
        if block.title:
            Path(block.title).parent.mkdir(parents=True, exist_ok=True)
            Path(block.title).write_text(block.code, encoding="utf-8")
            self.forget_modules()

    def forget_modules(self):
        for file in Path.cwd().glob("*.py"):
            sys.modules.pop(file.stem, None)
        importlib.invalidate_caches()

    def run(self, page, block):
        names = vars(self.module)
        before = dict(names)
        # The blank lines make a traceback point into the page.
        exec(compile("\n" * block.line + block.code, str(page), "exec"), names)
        for name, test in list(names.items()):
            if name.startswith("test_") and test is not before.get(name):
                self.run_test(test)

    def run_test(self, test):
        with contextlib.ExitStack() as stack:
            # Each of a page's tests serves the page's one bot, so each needs its own fixture.
            own = {"hellig": lambda bot, **options: stack.enter_context(Chat(bot, **options))}
            wanted = inspect.signature(test).parameters
            result = test(**{n: own.get(n) or self.request.getfixturevalue(n) for n in wanted})
            if inspect.iscoroutine(result):
                asyncio.run(result)

    def problems(self, block):
        """Check a flow with the page's own tools and roles, or the example bot's if it has none."""
        file = self.folder / "block.flow"
        file.write_text(block.code, encoding="utf-8")
        names = vars(self.module)
        apps = [(bot.runtime, bot.roles) for bot in names.values() if isinstance(bot, Bot)]
        apps += [(r, names.get("roles", {})) for r in names.values() if isinstance(r, Runtime)]
        if not apps:
            example = runpy.run_path(str(ROOT / "examples" / "app.py"))["bot"]
            apps = [(example.runtime, example.roles)]
        flows = load_flows(file)
        return min(([str(p) for p in check_flows(flows, *app)] for app in apps), key=len)


@pytest.fixture
def reader(tmp_path, monkeypatch, request):
    def refuse(*_, **__):
        pytest.fail("The manual's code must run with no network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    clean = {name: value for name, value in os.environ.items() if not SETTINGS.match(name)}
    with mock.patch.dict(os.environ, clean, clear=True):
        reader = Reader(tmp_path, monkeypatch, request)
        yield reader
        reader.forget_modules()


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_page_works(reader, page):
    reader.follow(page)


@pytest.mark.parametrize(
    "language, code",
    [
        ("python", "assert 1 == 2"),
        ("python", "def test_it(tmp_path):\n    assert not tmp_path.exists()"),
        ("flow", "flow broken\n  tool no_such_tool"),
        ("flow", 'flow broken\n  say "unclosed'),
    ],
)
def test_a_broken_page_is_noticed(reader, tmp_path, language, code):
    (page := tmp_path / "page.md").write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError):
        reader.follow(page)
