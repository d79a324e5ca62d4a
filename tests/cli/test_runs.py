"""`runs`, `forget` and `check` on the runs of a Python flow, beside a server."""

import asyncio
import datetime
import json
from pathlib import Path

import pytest

from tests.cli.conftest import command, write
from tests.cli.test_serve import posix, serving, wait_for_post
from tests.fakes.telegram import FakeTelegram

pytestmark = posix

APP = """
    import asyncio
    import pathlib

    from hellig import Bot, Context

    bot = Bot()

    @bot.tool
    def record(event: str) -> None:
        with open("events.log", "a") as log:
            print(event, file=log)

    @bot.tool
    def connect() -> None:
        if not pathlib.Path("online").exists():
            raise ConnectionError("the directory is down")

    @bot.flow
    async def access(ctx: Context, approver: str) -> None:
        system = await ctx.ask("Which system?")
        await ctx.request_approval("Allow it?", by=approver)
        await connect()
        try:
            await record("grant")
            await ctx.say(f"Granted {system}.")
            await asyncio.sleep(3600)
        finally:
            await record("revoke")
"""


async def run_command(*arguments):
    return await asyncio.to_thread(command, *arguments)


async def read_json(*arguments):
    return json.loads((await run_command(*arguments)).stdout)


def read_events():
    return Path("events.log").read_text().split()


@pytest.fixture
async def telegram():
    write("app.py", APP)
    async with serving(platform := FakeTelegram()):
        yield platform


async def request_access(telegram):
    """Start a run, have it approved, and return its id."""
    await telegram.dm("ada", f"access approver={telegram.person_id('bob')}")
    await telegram.reply("ada", await wait_for_post(telegram, "Which system?"), "billing")
    (copy,) = await telegram.until(lambda: [post for post in telegram.shown if post.buttons])
    (run,) = await read_json("runs", "--json")
    await telegram.click("bob", copy, "Approve")
    return run["id"]


@pytest.fixture
async def granted_run_id(telegram):
    Path("online").touch()
    run_id = await request_access(telegram)
    await wait_for_post(telegram, "Granted billing.")
    return run_id


async def test_a_failed_run_is_listed_shown_and_retried_with_its_approval(telegram):
    ada, bob = map(telegram.person_id, ("ada", "bob"))
    started_at = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    await wait_for_post(telegram, f"(error {(run_id := await request_access(telegram))})")

    (run,) = await read_json("runs", "--json")
    expected = {"id": run_id, "status": "failed", "flow": "access", "chat": ada, "starter": ada}
    assert {name: run[name] for name in expected} == expected
    assert run["error"] == "ConnectionError: the directory is down"

    journal = (await read_json("runs", "show", run_id, "--json"))["journal"]
    assert [(item["kind"], item["outcome"], item["people"]) for item in journal] == [
        ("ask", "completed", [ada]),
        ("ask", "completed", [bob]),
        ("tool", "failed", []),
    ]
    times = [datetime.datetime.fromisoformat(item["ended_at"]) for item in journal]
    assert sorted([started_at, *times]) == [started_at, *times]

    output = (await run_command("runs", "show", run_id)).output
    (approval,) = [line for line in output.splitlines() if "Allow it?" in line]
    assert (approval.startswith(journal[1]["ended_at"]), bob in approval) == (True, True)
    assert "await connect()" in output
    assert output.endswith("ConnectionError: the directory is down\n")

    Path("online").touch()
    post_count = len(telegram.shown)
    assert (await run_command("runs", "retry", run_id)).exit_code == 0
    await wait_for_post(telegram, "Granted billing.")
    assert (len(telegram.shown), read_events()) == (post_count + 1, ["grant"])
    for refused_id, reason in [(run_id, "only a failed run"), ("abc", "There is no run abc")]:
        result = await run_command("runs", "retry", refused_id)
        assert (result.exit_code, reason in result.output) == (1, True)


@pytest.mark.parametrize(
    ("options", "expected"), [((), ["grant", "revoke"]), (("--force",), ["grant"])]
)
async def test_only_a_forced_cancel_skips_the_cleanup(telegram, granted_run_id, options, expected):
    assert (await run_command("runs", "cancel", *options, granted_run_id)).exit_code == 0
    await wait_for_post(telegram, "Cancelled by an operator.")
    assert (read_events(), await read_json("runs", "--json")) == (expected, [])


@pytest.mark.parametrize("person", ["ada", "bob"], ids=["starter", "approver"])
async def test_forget_runs_the_cleanup_of_a_run_that_touched_the_chat(
    telegram, granted_run_id, person
):
    assert "Erased" in (await run_command("forget", telegram.dm_id(person))).output
    assert read_events() == ["grant", "revoke"]
    assert "There is no run" in (await run_command("runs", "show", granted_run_id)).output


async def test_check_replays_waiting_runs_and_executes_nothing(granted_run_id):
    write("app.py", APP.replace("Granted {system}.", "You have {system}."))
    assert (await run_command("check")).exit_code == 0
    for old, new, reason in [('"grant"', '"allow"', "record"), ("def access", "def other", "no ")]:
        write("app.py", APP.replace(old, new))
        result = await run_command("check")
        (line,) = [line for line in result.output.splitlines() if granted_run_id in line]
        assert (result.exit_code, line.startswith("access:"), reason in line) == (1, True, True)
    assert read_events() == ["grant"]
    assert [run["status"] for run in await read_json("runs", "--json")] == ["waiting"]
