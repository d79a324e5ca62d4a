"""Dynamic roles in `setup`, `doctor`, `check` and `chat`."""

import asyncio

import pytest

from tests.cli.conftest import command, process, write
from tests.fakes.groups import PLATFORMS

APP = """
    from hellig import Bot, Context

    def find_managers():
        raise OSError("The directory is down.")

    bot = Bot(roles={{"oncall": [{group!r}], "managers": find_managers}})

    @bot.flow
    async def access(ctx: Context) -> None:
        await ctx.request_approval("Grant?", by="oncall", quorum=2)
        await ctx.request_approval("Sure?", by="managers")
        await ctx.say("Granted.")
"""


@pytest.mark.parametrize(
    ("name", "step"),
    [("slack", "usergroups:read"), ("discord", "Server Members"), ("telegram", "whose admins")],
)
def test_setup_asks_for_what_groups_need(name, step):
    assert step not in command("setup", name).output
    write("app.py", APP.format(group=PLATFORMS[name]().group))
    assert step in command("setup", name).output


async def test_doctor_resolves_each_role(platform_name):
    async with PLATFORMS[platform_name]() as platform:
        platform.members += ["bob", "cat"]
        write("app.py", APP.format(group=platform.group))
        done = await asyncio.to_thread(command, "doctor", **platform.env)
        assert done.exit_code == 0, done.output
        assert f"{platform.group} has 2 members." in done.output
        assert "The directory is down." in done.output
        assert "admits nobody" not in done.output
        write("app.py", APP.format(group=f"{platform.group}9"))
        done = await asyncio.to_thread(command, "doctor", **platform.env)
        assert done.exit_code == 1
        assert f"{platform.group}9" in done.output


@pytest.mark.parametrize(
    ("name", "exit_code", "cause"), [("slack", 1, "usergroups:read"), ("discord", 0, "intent")]
)
async def test_doctor_names_the_missing_permission(name, exit_code, cause):
    async with PLATFORMS[name]() as platform:
        if name == "slack":
            platform.fail_lookups()
        else:
            platform.has_members_intent = False
        write("app.py", APP.format(group=platform.group))
        done = await asyncio.to_thread(command, "doctor", **platform.env)
    assert done.exit_code == exit_code
    assert any(platform.group in line and "list" in line for line in done.output.splitlines())
    assert cause in done.output


def test_check_calls_no_function():
    write("app.py", APP.format(group="slack:group:S123"))
    assert command("check").exit_code == 0


def test_chat_plays_the_members_of_a_group_and_of_a_function():
    write("app.py", APP.format(group="slack:group:S123"))
    lines = ["access", "/as oncall Approve", "/as slack:oncall-2 Approve", "/as managers Approve"]
    done = process("chat", input="\n".join([*lines, ""]))
    assert done.stdout.endswith("Granted.\n"), done.stdout
