"""A real `hellig dev` process on a free port, and an app that uses all of the playground."""

import contextlib
import os
import subprocess
import sys
import textwrap

APP = """
import asyncio
from dataclasses import dataclass
from pathlib import Path

from greetings import GREETING

from hellig import Agent, Bot, Context, File, Runtime


async def write_story(prompt, **context):
    yield "First half, "
    while not Path("release").exists():
        await asyncio.sleep(0.02)
    yield "second half."


runtime = Runtime().register_agent(Agent("writer", runtime=write_story))
bot = Bot(runtime, roles={"release": ["slack:U1"]})


@dataclass
class Trip:
    city: str
    nights: int


@bot.tool
def capitalize_file(file: File) -> File:
    return File("loud.html", file.read().upper())


@bot.tool
def fail_once() -> None:
    if not Path("failed").exists():
        Path("failed").touch()
        raise ConnectionError("the registry is down")


@bot.flow
async def deploy(ctx: Context) -> None:
    service = await ctx.ask("Which service?")
    await ctx.request_approval(t"Deploy **{service}**?", by="release", timeout="24h")
    post = await ctx.say("Deploying")
    version = await ctx.wait_for_signal("built", key="main")
    await post.edit_text(f"{service} {version} is live.")
    await asyncio.sleep(4 * 3600)
    await ctx.say("Monitoring has ended.")


@bot.flow
async def greet(ctx: Context) -> None:
    name = await ctx.ask("Name?")
    await ctx.say(f"{GREETING}, {name}.")


@bot.flow
async def shout(ctx: Context) -> None:
    file = await capitalize_file(await ctx.ask("File?", type=File))
    await ctx.say(t"{file}")


@bot.flow
async def story(ctx: Context) -> None:
    await ctx.call_agent("writer", "Go", stream=True)


@bot.flow
async def travel(ctx: Context) -> None:
    trip = await ctx.ask("Your trip?", type=Trip)
    await ctx.say(f"{trip.nights} nights in {trip.city}.")


@bot.flow
async def publish(ctx: Context) -> None:
    await fail_once()
    await ctx.say("Published.")


@bot.flow(cron="0 9 1 1 *", chat="slack:C1")
async def remind(ctx: Context) -> None:
    await ctx.say("One moment.")
    await asyncio.sleep(1)
    await ctx.say("Happy new year.")
"""


def write_project(directory):
    (directory / "app.py").write_text(textwrap.dedent(APP).lstrip())
    (directory / "greetings.py").write_text('GREETING = "Hello"\n')


def replace_text(path, old, new):
    source = path.read_text()
    assert old in source
    path.write_text(source.replace(old, new))


@contextlib.contextmanager
def run_dev_server(directory, **environment):
    """Yield the process, whose `read_url` returns the next URL that it prints."""
    command = [sys.executable, "-m", "hellig", "dev", "--port", "0"]
    options = {"cwd": directory, "env": os.environ | environment, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        process.read_url = lambda: next(x for x in process.stdout if "?token=" in x).split()[-1]
        try:
            yield process
        finally:
            process.terminate()
            exit_code = process.wait(20)
    assert exit_code == 0
