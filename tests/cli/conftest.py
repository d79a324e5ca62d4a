import asyncio
import logging
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from hellig.cli import logs, main

HELLIG = (sys.executable, "-m", "hellig")
APP = """
    import asyncio
    import pathlib

    from hellig import Agent, Bot, File, Runtime

    def deploy(service: str) -> str:
        return f"{service} is live"

    def shout(file: File) -> File:
        return File(f"../{file.name}", file.read().upper())

    def boom():
        raise ValueError("it broke")

    async def released():
        while not pathlib.Path("release").exists():
            await asyncio.sleep(0.02)

    async def slow():
        pathlib.Path("started").touch()
        await released()
        return "slow is done"

    async def writer(prompt, **context):
        yield "First half, "
        await released()
        yield "second half."

    runtime = Runtime().register_agent(Agent("writer", runtime=writer))
    for tool in deploy, shout, boom, slow:
        runtime.register_tool(tool.__name__, tool)
    bot = Bot(runtime, flows="all.flow", roles={"release": ["slack:U1"]})
"""
FLOWS = """
    flow intro "Say hello"
      ask "Name?" -> name
      ask "City?" choices=Lund,Oslo -> city
      say "**Hello** {name} of {city}"
    flow deploy "Ship it"
      ask "Which service?" -> service
      if service == docs
        say "No need to ask."
      else
        ask "Deploy {service}?" choices=Approve,Deny by=release -> decision
      tool deploy service={service} -> result
      say "{result}"
    flow shout "Capitalise a file"
      ask "File?" type=file -> file
      tool shout file={file} -> loud
      say "{loud}"
    flow boom "Fail"
      tool boom
    flow slow "Take a while"
      tool slow -> result
      say "{result}"
    flow write "Stream"
      call writer "Go" -> text
      say "{text}"
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def process(*arguments, input="", **env):
    """Run the real command to its end."""
    return subprocess.run(
        [*HELLIG, *arguments],
        input=input,
        env=os.environ | {"PYTHONUTF8": "1"} | env,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )


def command(*arguments, **env):
    """Run a command that takes no signals in this process, which is far quicker."""
    modules, path, environment = set(sys.modules), list(sys.path), dict(os.environ)
    handlers = logging.root.handlers[:]
    levels = {
        logger: logger.level for logger in map(logging.getLogger, ("", *logs._VERBOSE_LOGGERS))
    }
    logging.root.handlers.clear()
    try:
        return CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
    finally:
        for name in {"app", "hellig_app", "helpers"} & (set(sys.modules) - modules):
            del sys.modules[name]
        sys.path[:], logging.root.handlers[:] = path, handlers
        for logger, level in levels.items():
            logger.setLevel(level)
        logging.captureWarnings(False)
        os.environ.clear()
        os.environ.update(environment)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working directory with an app, and an environment with none of our settings."""
    for name in list(os.environ):
        if re.match("HELLIG_(?!TEST_)|SLACK_|DISCORD_|TELEGRAM_|OPENAI_", name):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "app", raising=False)
    write("app.py", APP)
    write("all.flow", FLOWS)
    return tmp_path
