"""A failing store, a slow platform or a full queue loses no work."""

import asyncio
import contextlib
import sqlite3
import threading
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import pytest

from hellig import Bot, File, Runtime
from hellig.store import StoreError
from tests.fakes.slack import FakeSlack
from tests.http.conftest import port  # noqa: F401
from tests.world import Scripted

MINUTE, HOUR = 60, 3600
on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


@pytest.fixture
def platform_name():
    """Telegram redelivers whatever the bot has not acknowledged."""
    return "telegram"


@contextlib.asynccontextmanager
async def hide_table(store_path, table):
    """Make every statement on `table` fail inside the block."""

    def rename_table(old_name, new_name):
        with contextlib.closing(sqlite3.connect(store_path)) as database:
            database.execute(f"ALTER TABLE {old_name} RENAME TO {new_name}")

    await asyncio.to_thread(rename_table, table, "hidden")
    try:
        yield
    finally:
        await asyncio.to_thread(rename_table, "hidden", table)


@on_sqlite
async def test_a_file_post_is_retried_after_a_failed_store_read(world, caplog):
    runtime = Runtime().register_tool("export", lambda: File("report.txt", b"figures"))
    await world.serve('flow go "G"\n  tool export -> file\n  say {file}\n  say after', runtime)
    world.platform.fail_sends(5)
    assert await world.dm("ada", "go") == []
    async with hide_table(world.store_url, "files"):
        await world.until(lambda: "no such table" in caplog.text, ticking=1)
    await world.until(lambda: "after" in world.texts, ticking=1)
    assert [post.files for post in world.platform.shown] == [{"report.txt": b"figures"}, {}]


@pytest.fixture
async def finish_tool(world):
    """Start a run, and return a function that lets its running tool return."""
    started, released = asyncio.Event(), asyncio.Event()

    async def charge():
        started.set()
        await released.wait()
        return "Charged."

    flows = 'flow go "G"\n  tool charge -> result\n  say {result}'
    await world.serve(flows, Runtime().register_tool("charge", charge))
    await world.platform.dm("ada", "go")
    await world.until(started.is_set)
    return released.set


@on_sqlite
async def test_a_stop_during_a_store_outage_does_not_wait_for_a_lookup(world, caplog):
    started, released = asyncio.Event(), asyncio.Event()

    async def list_leads():
        started.set()
        await released.wait()
        return [world.id("ben")]

    await world.serve()
    await world.stop()
    world.bot = Bot(roles={"leads": list_leads})

    @world.bot.flow
    async def go(ctx):
        await ctx.request_approval("Deploy?", by="leads")

    await world.start()
    await world.platform.dm("ada", "go")
    await world.until(started.is_set)
    async with hide_table(world.store_url, "runs"):
        released.set()
        await world.until(lambda: "no such table" in caplog.text)
        await asyncio.wait_for(world.stop(), 20)
    await world.start()
    await world.until(lambda: any("Deploy?" in text for text in world.texts))


@on_sqlite
async def test_a_slow_flow_is_not_replayed_after_a_failed_commit(world, caplog, monkeypatch):
    monkeypatch.setattr("hellig.engine.runs.stepper.WAIT_SECONDS", 0.5)
    starts, released = [], threading.Event()
    await world.serve()
    await world.stop()
    world.bot = Bot()

    @world.bot.flow
    async def go(ctx):
        starts.append(ctx.run_id)
        released.wait(20)
        await ctx.say(f"Got {await ctx.ask('Next?')}")

    await world.start()
    await world.platform.dm("ada", "go")
    await world.until(lambda: world.engine.workers.tasks and starts)
    async with hide_table(world.store_url, "threads"):
        released.set()
        await world.until(lambda: "no such table" in caplog.text)
    await world.until(lambda: "Next?" in world.texts, ticking=0.1)
    await world.platform.dm("ada", "x")
    await world.until(lambda: "Got x" in world.texts)
    assert len(starts) == 1


@on_sqlite
async def test_a_stop_during_a_store_outage_keeps_a_tools_result(world, finish_tool, caplog):
    async with hide_table(world.store_url, "threads"):
        stopping = asyncio.create_task(world.stop())
        await world.until(lambda: not world.platform.connections)
        finish_tool()
        await world.until(lambda: "no such table" in caplog.text)
    await world.until(stopping.done, ticking=0.01)
    await stopping
    await world.restart()
    assert world.texts == ["Charged."]


@on_sqlite
async def test_a_stop_that_loses_a_tools_result_raises(world, finish_tool):
    async with hide_table(world.store_url, "threads"):
        stopping = asyncio.create_task(world.stop())
        await world.until(lambda: not world.platform.connections)
        finish_tool()
        await world.until(stopping.done, ticking=1)
    with pytest.raises(StoreError):  # `hellig serve` exits 1 on it.
        await stopping


@on_sqlite
async def test_nothing_is_acknowledged_after_the_sqlite_file_is_deleted(world, port, caplog):  # noqa: F811
    await world.serve(compiler=Scripted(), env={"HELLIG_HTTP": str(port)})
    await world.dm("ada", "before")
    store_path = Path(world.store_url)
    for path in store_path.parent.glob(f"{store_path.name}*"):
        path.unlink()
    await world.platform.dm("ada", "after")
    await world.until(lambda: "deleted" in caplog.text)
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/readyz") as response:
        assert response.status == 503
    assert world.texts == ["echo before"]
    with contextlib.suppress(StoreError):
        await world.stop()
    await world.restart()
    assert world.texts == ["echo before", "echo after"]


@on_sqlite
async def test_queued_posts_on_one_platform_delay_no_timer_on_another(world):
    flows = """
    flow early "E"
      ask "Ready?" timeout=1h -> ready
    flow late "L"
      ask "Ready?" timeout=3602s -> ready
    """
    async with FakeSlack() as slack:
        await world.serve(flows, env=slack.env)
        await slack.until(lambda: slack.connections)
        await slack.dm("ada", "late")
        for index in range(250):
            await world.platform.dm(f"person{index}", "early")
        await world.until(lambda: slack.shown and len(world.texts) == 250)
        await world.settle()
        world.settings["HELLIG_PACING"] = "on"
        await world.restart()
        world.clock.advance(HOUR)
        await world.until(lambda: len(world.texts) > 250)
        await world.heard()
        world.clock.advance(2)
        await slack.until(lambda: len(slack.shown) == 2, timeout=10)
        assert len(world.texts) < 400
        await world.until(lambda: len(world.texts) == 500, ticking=0.25)
        await world.stop()


@on_sqlite
async def test_a_schedule_that_finds_a_full_queue_is_retried_or_reported(world):
    chat = world.platform.dm_id("ada")
    due = datetime.fromtimestamp(world.clock.now() + HOUR, UTC)
    flows = f"""
    flow hold "H"
      ask "Ready?" timeout=2h -> ready
    flow filler "F"
      set filled 1
    flow digest "D" cron="{due.minute} {due.hour} * * *" tz=UTC chat={chat}
      say "The digest."
    """
    await world.serve(flows)
    await world.dm("ada", "hold")
    with pytest.raises(ValueError, match="queued"):
        for _ in range(20):  # Concurrent starts share a commit.
            await asyncio.gather(*(world.bot.start("filler", chat=chat) for _ in range(50)))
    for seconds in (HOUR, MINUTE, HOUR, MINUTE):
        await world.wait(seconds)
    assert sum("digest" in text for text in world.texts) == 1
