"""Writes the `demo` fixtures. It runs only on commit 51ca845, with Procrastinate 3.10.

Copy this directory into a checkout of that commit, and there run
`python -m tests.store.format1.generate`. Each stage is a process that exits without
cleaning up, so the stores hold running steps, as after a crash.
"""

import asyncio
import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import psycopg
from hellig.engine.state import Thread, load_thread

from hellig import File
from hellig.chat import Attachment, BadFormat, RetryLater
from hellig.testing.clock import ManualClock
from tests.fakes.openai import FakeOpenAI, calls
from tests.postgres import Postgres, find_programs
from tests.store.format1 import DIRECTORY, WRITTEN_AT
from tests.store.format1.adapter import DemoAdapter, PlatformState, wait_until
from tests.store.format1.app import App

IMAGE = Attachment("photo.png", "image/png", 5, "photo")
RATE_LIMITED = RetryLater("rate limited", after=30)


class Stage:
    def __init__(self, app, adapter, clock, engine):
        self.app, self.adapter, self.clock, self.engine = app, adapter, clock, engine

    async def send(self, person, text, expected, chat="", **fields):
        await self.adapter.deliver(person, text, chat, **fields)
        return await self.adapter.wait_for_post(chat or f"dm-{person}", expected)

    async def start_slow_step(self, person, text, name):
        await self.adapter.deliver(person, text)
        await wait_until(lambda: (name,) in self.app.calls)

    async def crash_once(self):
        await self.start_slow_step("paul", "poll", "poll")

    async def write_everything(self):
        await wait_until(lambda: ("poll",) in self.app.calls, lambda: self.clock.advance(0.001))
        await self.write_finished_runs()
        await self.write_questions()
        await self.write_running_steps()
        await self.write_unsent_posts()
        await self.write_history_gap()

    async def write_finished_runs(self):
        question = await self.send("ada", "profile", "City?", "ops")
        await self.send("ada", "Oslo", "Saved Oslo.", "ops", thread=question.thread)
        await self.send("fay", "fail", "Out of stock.")
        await self.adapter.deliver("lars", "hoard")
        await self.send("lars", "trim", "Trimmed.")
        await self.send("lars", "count", "Label?")
        await self.send("mallory", "hello", "not allowed", member=False)
        await self.send("dan", "profile", "City?")
        async with self.engine.store.transaction() as transaction:
            transaction.write(
                "UPDATE threads SET state = ? WHERE key = ?", b"damaged", "demo:dm-dan|"
            )
        await self.send("dan", "hello", "Hello.")

    async def write_questions(self):
        adapter, bot = self.adapter, self.app.bot
        await self.send("ada", "order", "Note?")
        for kind in ("int", "float", "date", "email", "file"):
            await self.send(kind, f"ask-{kind}", "Value?")
        await self.send("sam", "size", "Size?")
        await self.send("sue", "size", "Size?")

        question = await self.send("ada", "deploy", "Deploy?", "role", chat_name="Role")
        await self.send("ben", "Yes", "role release", "role", thread=question.thread)
        question = await self.send("ada", "deploy", "Deploy?", "approval")
        await adapter.click("rita", question, "Yes")
        await adapter.wait_for_post("approval", "Version?")
        await self.send("ada", "1.2", "1.2", "approval", thread=question.thread)

        question = await adapter.wait_for_post("team", "Plans?")
        await adapter.deliver("tess", "Testing", "team", question.thread)
        await self.send("ada", "vote", "Lunch?", "lobby", topic="food")
        await self.send("ben", "size", "Size?", "lobby", topic="clothes")
        await bot.start("size", chat="demo:shop")

        await self.send("ivy", "interview", "First?")
        await self.send("ivy", "one", "Second?")
        await self.send("amy", "support", "refund", attachments=(IMAGE,))

        for service in ("shop", "mail"):
            log = File(f"{service}.log", f"{service} is down".encode())
            await bot.start("alert", chat="demo:dm-quinn", key=service, service=service, log=log)
        await adapter.wait_for_post("dm-quinn", "Seen shop?")

        await self.send("ada", "size", "Size?", "old-group")
        await adapter.inbox.moved("old-group", "new-group")
        await self.send("ben", "hello", "Hello.", "new-group")

    async def write_running_steps(self):
        adapter = self.adapter
        await self.send("carl", "charge", "Charging.")
        await adapter.deliver("carl", "hello")
        await self.start_slow_step("dora", "delegate", "delegate")
        await self.start_slow_step("cora", "crunch", "crunch")
        message = await adapter.deliver("cleo", "something new", "lobby", topic="ideas")
        await wait_until(lambda: ("compile",) in self.app.calls)
        fields = {"chat_name": "Lobby", "server": "demo:server", "attachments": (IMAGE,)}
        await adapter.deliver(
            "cleo", "!recall", "lobby", "", "ideas", reply_to=message.id, **fields
        )
        for person, flow, preview in (("nina", "story", "Once upon"), ("drew", "draft", "First")):
            await adapter.deliver(person, flow)
            await adapter.wait_for_post(f"dm-{person}", preview, lambda: self.clock.advance(0.05))

    async def write_unsent_posts(self):
        adapter = self.adapter
        question = await self.send("ed", "size", "Size?")
        await asyncio.sleep(0.2)
        adapter.faults = {
            "dm-drew": [RATE_LIMITED],
            "dm-ed": [RATE_LIMITED],
            "dm-uma": [RATE_LIMITED],
            "dm-walt": [RATE_LIMITED],
            "dm-eve": [None, BadFormat("bad markup"), ConnectionError("reset")],
        }
        self.app.draft_may_end.set()
        await adapter.click("ed", question, "S")
        for person, text in (("uma", "report"), ("walt", "!whoami"), ("eve", "essay")):
            await adapter.deliver(person, text)
        await self.send("flo", "flood", "Post 7")
        await wait_until(lambda: not any(adapter.faults.values()))

    async def write_history_gap(self):
        """A cancel overtakes a missed message, whose history cannot be read."""
        await self.send("hal", "profile", "City?")
        await asyncio.sleep(0.2)
        self.adapter.compose("hal", "hello")
        self.adapter.faults["history dm-hal"] = [RATE_LIMITED]
        await self.adapter.inbox.connected("demo")
        await self.send("hal", "!cancel", "Cancelled.")
        await wait_until(lambda: not self.adapter.faults["history dm-hal"])


async def run_stage(method, seconds, location, state_path):
    state = msgspec.json.decode(Path(state_path).read_bytes(), type=PlatformState)
    app, adapter = App(hangs=True), DemoAdapter(state)
    clock = ManualClock(WRITTEN_AT + int(seconds))
    settings = {"HELLIG_STORE": location}
    async with app.bot.opened(settings=settings, adapters=[adapter], clock=clock) as engine:
        serving = asyncio.create_task(engine.serve(asyncio.Event()))
        await wait_until(lambda: adapter.inbox)
        try:
            await getattr(Stage(app, adapter, clock, engine), method)()
        except Exception:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        await asyncio.sleep(1)  # The last outcomes are committed.
        Path(state_path).write_bytes(msgspec.json.encode(state) + b"\n")
        os._exit(serving.done())


def write_store(location, state_path):
    state_path.write_text("{}")
    with FakeOpenAI() as model:
        model.will(calls(("look_up", {"order": 7})), calls(("refund", {"order": 7})))
        for method, seconds in (("crash_once", "-300"), ("write_everything", "0")):
            command = [sys.executable, "-m", __spec__.name, method, seconds, location, state_path]
            subprocess.run(command, env=os.environ | model.env, check=True)


def find_set_fields(value):
    """Yield "Struct.field" for each field in `value` that differs from its default."""
    if isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            if (item := getattr(value, field.name)) and item != field.default:
                yield f"{type(value).__name__}.{field.name}"
                yield from find_set_fields(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_set_fields(item)


def assert_complete(connection, tables):
    """Assert that every column of `tables` and every field of a thread is set somewhere."""
    for table in tables:
        cursor = connection.execute(f"SELECT * FROM {table}")
        rows = cursor.fetchall()
        unset = [c[0] for i, c in enumerate(cursor.description) if not any(r[i] for r in rows)]
        assert not unset, f"{table} has no value in {unset}"
    structs = msgspec.json.schema(Thread)["$defs"]
    expected = {f"{name}.{field}" for name in structs for field in structs[name]["properties"]}
    threads = [load_thread(row[0]) for row in connection.execute("SELECT state FROM threads")]
    assert not (unset := expected - set(find_set_fields(threads))), f"No value in {unset}"
    print(f"{len(tables)} tables and {len(expected)} fields are set.")


def main():
    with tempfile.TemporaryDirectory() as directory:
        write_store(path := f"{directory}/demo.db", DIRECTORY / "demo.sqlite.json")
        with contextlib.closing(sqlite3.connect(path)) as connection:
            rows = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            assert_complete(connection, tables := [name for (name,) in rows])
        (DIRECTORY / "demo.sqlite").write_bytes(Path(path).read_bytes())
    with Postgres() as server:
        write_store(url := server.new_database(migrated=False), DIRECTORY / "demo.sql.json")
        with psycopg.connect(url, options="-c search_path=hellig") as connection:
            assert_complete(connection, tables)
        options = "--schema=hellig", "--inserts", "--no-owner", "--no-privileges"
        dump = subprocess.check_output([find_programs() / "pg_dump", *options, url], text=True)
        # Comments name the server's build, and backslash commands work only in psql.
        (DIRECTORY / "demo.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump), "utf-8")


if __name__ == "__main__":
    asyncio.run(run_stage(*sys.argv[1:])) if sys.argv[1:] else main()
