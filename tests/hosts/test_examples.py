"""Runs each file of examples/hosts as its own process, through a kill and an interrupt."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.conftest import PLATFORMS

EXAMPLES = Path(__file__).parents[2] / "examples/hosts"
# discord.py takes its URLs from no variable.
DISCORD_LAUNCHER = """
import discord, os, runpy, sys, yarl
discord.http.Route.BASE = os.environ["DISCORD_API_URL"]
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(os.environ["DISCORD_GATEWAY_URL"])
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@contextlib.asynccontextmanager
async def run_example(file_name, platform, directory):
    launcher = ["-c", DISCORD_LAUNCHER] if platform.name == "discord" else []
    env = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "HELLIG_ALLOW": "*", **platform.env}
    with (directory / "output.log").open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, *launcher, EXAMPLES / file_name),
            cwd=directory,
            env=env | {"HELLIG_PACING": "off"},
            stdout=output,
            stderr=output,
            # A background job's children would otherwise inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        await platform.until(lambda: platform.connections, 60)
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.parametrize(
    ("file_name", "platform_name", "prefix"),
    [
        ("bolt_app.py", "slack", ""),
        ("async_bolt_app.py", "slack", ""),
        ("discord_bot.py", "discord", "!"),
        ("telegram_bot.py", "telegram", "/"),
    ],
)
async def test_example_survives_a_kill(file_name, platform_name, prefix, tmp_path):
    async with PLATFORMS[platform_name]() as platform:

        async def expect_reply(person, text, reply):
            count = len(platform.shown)
            await platform.dm(person, text)
            expected = platform.dm_id(person), reply  # A kill may repeat another chat's post.
            await platform.until(
                lambda: any((post.chat, post.text) == expected for post in platform.shown[count:])
            )

        async with run_example(file_name, platform, tmp_path):
            await expect_reply("ada", f"{prefix}hungry", "What would you like?")
            await expect_reply("ben", "!lunch", "What would you like?")
            await expect_reply("ben", "Salad", "Which size?")
            await expect_reply("cy", f"{prefix}ping", "pong")
        await platform.until(lambda: not platform.connections)

        async with run_example(file_name, platform, tmp_path) as process:
            await expect_reply("ada", "Soup", "Which size?")
            await expect_reply("ada", "large", "Ordered: Soup (Large)")
            process.send_signal(signal.SIGINT)
            await asyncio.wait_for(process.wait(), 20)
    assert "hellig/" not in (tmp_path / "output.log").read_text()  # No traceback of Hellig's.
    assert not (tmp_path / "hellig.db-wal").exists()  # Closing the store removes it.
