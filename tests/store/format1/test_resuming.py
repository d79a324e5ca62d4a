"""A store of format 1 opens under today's Bot, and every conversation in it finishes."""

import asyncio
import collections
import contextlib
import json
import os
import subprocess
import sys

import msgspec
import pytest

from hellig.chat import Attachment
from hellig.store.copying import copy
from hellig.testing.clock import ManualClock
from tests.fakes.openai import FakeOpenAI
from tests.store.format1 import DIRECTORY, WRITTEN_AT, install_postgres, install_sqlite
from tests.store.format1.adapter import DemoAdapter, PlatformState, wait_until
from tests.store.format1.app import ESSAY, FLOOD_SIZE, ORDER, App


@pytest.fixture(params=["sqlite", "postgres", "sqlite copied to postgres"])
async def fixture_store(request, tmp_path):
    """Return the location of a format-1 store, and the file with its platform's state."""
    if request.param == "sqlite":
        yield install_sqlite(tmp_path), DIRECTORY / "demo.sqlite.json"
        return
    server = request.getfixturevalue("postgres")
    url = server.new_database(migrated=False)
    if request.param == "postgres":
        install_postgres(url)
        yield url, DIRECTORY / "demo.sql.json"
    else:
        await copy(install_sqlite(tmp_path), url)
        yield url, DIRECTORY / "demo.sqlite.json"
    server.drop_database(url)


class Resumed:
    """The app after the upgrade. Each `check_` method finishes some of the conversations."""

    def __init__(self, state_path, model):
        self.app, self.model, self.clock = App(), model, ManualClock(WRITTEN_AT + 120)
        self.adapter = DemoAdapter(msgspec.json.decode(state_path.read_bytes(), type=PlatformState))

    @contextlib.asynccontextmanager
    async def serve(self, location):
        options = {"adapters": [self.adapter], "clock": self.clock}
        async with self.app.bot.opened(settings={"HELLIG_STORE": location}, **options) as engine:
            serving = asyncio.create_task(engine.serve(stop := asyncio.Event()))
            try:
                await wait_until(lambda: self.adapter.inbox)
                yield
            finally:
                stop.set()
                await serving

    async def expect(self, chat, text):
        return await self.adapter.wait_for_post(chat, text, lambda: self.clock.advance(0.1))

    async def send(self, person, text, expected, chat="", **fields):
        await self.adapter.deliver(person, text, chat, **fields)
        return await self.expect(chat or f"dm-{person}", expected)

    async def wait_for_scope(self, chat, turn_count):
        """Return the chat's variables. A run's last post may precede its end."""
        async with asyncio.timeout(20):
            while len((session := await self.app.bot.session(f"demo:{chat}")).history) < turn_count:
                await asyncio.sleep(0.005)
        return session.scope

    async def check_values_and_files(self):
        await self.adapter.deliver("ada", "fragile")
        await wait_until(lambda: any(p.file == b"receipt" for p in self.adapter.state.posts))
        assert ("ship", ORDER, "fragile", b"receipt") in self.app.calls

    async def check_typed_questions(self):
        await self.expect("dm-int", "Got 1501 - 1")  # It was answered during the downtime.
        await self.send("float", "12,50", "Got 12.5")
        await self.send("date", "4 March 2027", "Got 2027-03-04")
        await self.send("email", "ada@example", "example.com")
        await self.send("email", "ada@example.org", "Got ada@example.org")
        await self.send(
            "file", "", "Got a.txt", attachments=(Attachment("a.txt", "text/plain", 3, "abc"),)
        )

    async def check_buttons(self):
        question = await self.expect("dm-sam", "Size?")
        await self.adapter.click("sam", question, "More »")
        await wait_until(lambda: "L" in [button.label for button in question.buttons])
        await self.adapter.click("sam", question, "L")
        await self.expect("dm-sam", "Size L")
        assert (question.text, question.buttons) == ("Size?\n\nSam chose L.", ())

    async def check_roles_and_approvals(self):
        question = await self.expect("role", "Deploy?")
        assert "someone else in the role" in await self.adapter.click("ada", question, "Yes")
        await self.adapter.click("rita", question, "No")
        await self.expect("role", "Version?")
        approval = await self.expect("approval", "1.2")
        await self.adapter.click("rita", approval, "Approve")
        await self.expect("approval", "Yes: released 1.2")
        assert ("release", "1.2", "demo:ada", "demo:rita") in self.app.calls
        assert (await self.wait_for_scope("approval", 1)).keys() == {"version", "outcome"}

    async def check_scheduled_question_to_each(self):
        question = await self.expect("team", "Plans?")
        await self.send(
            "tom", "Typing", "Tess: Testing\nTom: Typing", "team", thread=question.thread
        )
        assert len(self.adapter.get_texts("team")) == 2

    async def check_open_channel(self):
        question = await self.expect("lobby", "Lunch?")
        await self.send("zoe", "soup", "Lunch is soup", "lobby", topic="food", reply_to=question.id)
        await self.send("ben", "xl", "Size XL", "lobby", topic="clothes")

    async def check_thread_that_began_with_a_post(self):
        question = await self.expect("shop", "Size?")
        await self.send("zoe", "XS", "Size XS", "shop", thread=question.thread)

    async def check_custom_op(self):
        expected = "Interviewed ['T-1', 'Out of stock.', 'order 1 is paid', 'one', 'two']"
        await self.send("ivy", "two", expected)
        assert self.adapter.get_texts("dm-ivy") == ["Ticket T-1", "First?", "Second?", expected]

    async def check_agent_in_mid_loop(self):
        self.model.will("Order 7 is refunded.")
        await self.adapter.click("amy", await self.expect("dm-amy", "refund"), "Approve")
        await self.expect("dm-amy", "Order 7 is refunded.")
        [request] = self.model.requests
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        assert results == ["order 7 is paid", "refunded"]
        assert "data:image/png;base64,cGhvdG8=" in json.dumps(request)

    async def check_interrupted_steps(self):
        await self.expect("dm-carl", "Hello.")
        said, notice, _ = self.adapter.get_texts("dm-carl")
        assert said == "Charging."
        assert notice.startswith("charge was interrupted by a restart, so its outcome is unknown")
        await self.expect("dm-dora", "look_up was interrupted by a restart")
        await self.expect("dm-paul", "Status green")
        await self.expect("dm-cora", "Crunched 42")
        await self.expect("lobby", "Compiled: something new")
        await self.expect("lobby", "The city is {city}, in EUR.")

    async def check_previews_are_replaced(self):
        for chat, text in (
            ("dm-nina", "Once upon a time."),
            ("dm-drew", "First half, second half."),
        ):
            post = await self.expect(chat, text)
            await wait_until(lambda post=post: not post.is_draft)
            assert self.adapter.get_texts(chat) == [text]

    async def check_unsent_posts(self):
        await self.expect("dm-walt", "You are demo:walt")
        await self.expect("dm-ed", "Size S")
        assert self.adapter.get_texts("dm-ed") == ["Size?\n\nEd chose S.", "Size S"]
        await self.expect("dm-eve", "delta")
        assert " ".join(self.adapter.get_texts("dm-eve")).split() == " ".join(ESSAY).split()
        await self.adapter.click("uma", await self.expect("dm-uma", "Good?"), "Yes")
        await self.expect("dm-uma", "Rated Yes")
        files = [post.file for post in self.adapter.state.posts if post.chat == "dm-uma"]
        assert files == [None, b"report", None, None]
        await self.expect("dm-flo", "Flood over.")
        assert self.adapter.get_texts("dm-flo")[:-1] == [f"Post {n}" for n in range(FLOOD_SIZE)]

    async def check_queued_starts_and_keys(self):
        assert not await self.app.bot.start("alert", chat="demo:dm-quinn", key="shop")
        await self.send("quinn", "yes", "Seen mail?")
        await self.send("quinn", "no", "mail: no")
        posts = self.adapter.state.posts
        await wait_until(lambda: any(post.file == b"mail is down" for post in posts))
        assert "shop: yes" in self.adapter.get_texts("dm-quinn")
        assert any(post.file == b"shop is down" for post in posts)
        assert await self.wait_for_scope("dm-quinn", 2) == {"seen": "no"}

    async def check_large_scope(self):
        await self.send("lars", "Total", "Total: 33001 yes {obsolete}")
        scope = await self.wait_for_scope("dm-lars", 3)
        assert list(scope) == ["rows", "added", "label", "row_count"]

    async def check_variables_belong_to_the_chat(self):
        await self.send("ben", "recall", "The city is Oslo, in EUR.", "ops")
        history = (await self.app.bot.session("demo:ops")).history
        assert (history[0].user, history[0].scope) == ("profile", {"city": "Oslo"})

    async def check_migrated_chat(self):
        await self.adapter.inbox.accept(*self.find_messages("new-group"))
        question = await self.expect("old-group", "Size?")
        await self.adapter.click("ada", msgspec.structs.replace(question, chat="new-group"), "S")
        await self.expect("new-group", "Size S")
        assert self.adapter.get_texts("new-group").count("Hello.") == 1

    async def check_redelivered_and_cancelled_messages(self):
        await self.adapter.inbox.accept(*self.find_messages("dm-fay"))
        await self.adapter.deliver("mallory", "hello", member=False)
        for person in ("fay", "hal"):
            await self.send(person, "recall", "The city is")
        assert len(self.adapter.get_texts("dm-fay")) == 2
        assert "Hello." not in self.adapter.get_texts("dm-hal")
        assert len(self.adapter.get_texts("dm-mallory")) == 1

    def find_messages(self, chat):
        return [message for message in self.adapter.state.messages if message.address.chat == chat]

    async def check_reminder_and_timeout(self):
        self.clock.advance(3600)
        await self.expect("dm-sue", "Reminder")
        self.clock.advance(3600)
        await self.expect("dm-sue", "Size M")


async def test_every_conversation_finishes(fixture_store, monkeypatch, subtests):
    location, state_path = fixture_store
    with FakeOpenAI() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        resumed = Resumed(state_path, model)
        resumed.adapter.compose("int", "1 500")
        async with resumed.serve(location):
            for name in vars(Resumed):
                if name.startswith("check_"):
                    with subtests.test(name):
                        await getattr(resumed, name)()
    expected = ["compile", "crunch", "narrate", "poll", "refund", "release", "ship"]
    assert collections.Counter(call[0] for call in resumed.app.calls) == dict.fromkeys(expected, 1)


@pytest.mark.parametrize("fixture_store", ["sqlite", "postgres"], indirect=True)
def test_the_command_line_shows_runs_and_the_audit_trail(fixture_store, tmp_path):
    def run_command(*arguments):
        command = [sys.executable, "-m", "hellig", *arguments]
        environment = os.environ | {"HELLIG_STORE": fixture_store[0]}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    runs = {row[3]: row for row in map(str.split, run_command("runs").splitlines())}
    statuses = [runs[f"demo:dm-{person}"][1] for person in ("ada", "carl", "fay")]
    assert statuses == ["waiting", "running", "failed"]
    assert '>   5    ask "Note?" -> note' in run_command("runs", "show", runs["demo:dm-ada"][0])
    last_call = json.loads(run_command("audit", "--json", "--chat", "demo:dm-lars"))[-1]
    assert "Status:   done" in run_command("runs", "show", last_call["run"])
    trail = json.loads(run_command("audit", "--json", "--chat", "demo:approval"))
    assert [entry["event"] for entry in trail] == [
        "question asked",
        "question answered",
        "approval asked",
    ]


@pytest.mark.parametrize("platform_name", ["telegram"])
async def test_a_telegram_store_finishes_its_run_timer_and_unsent_post(world, tmp_path):
    path = install_sqlite(tmp_path, "telegram")
    if "://" in world.store_url:
        await copy(path, world.store_url)
    else:
        world.store_url = path
    for person in ("zed", "ada", "ben", "cy"):  # The fixture's ids came in this order.
        world.platform.chat(world.platform.dm_id(person)).last_id = 100
    world.clock = ManualClock(WRITTEN_AT + 60)
    await world.serve()
    await world.until(lambda: world.texts)
    assert world.texts == ["Still unsent"]
    assert (await world.dm("ada", "oslo"))[0] == "*Ada* of Oslo, 2027-03-04"
    assert world.last.files == {"r.txt": b"receipt"}
    await world.wait(3600)
    assert world.last.text == "Size M"
    session = await world.bot.session(world.platform.dm_id("ada"))
    assert [turn.user for turn in session.history] == ["put", "intro"]
