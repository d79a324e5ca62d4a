"""Role functions that are slow, broken or unusual."""

import sys
import threading

import pytest

from hellig import Bot, ConfigError, Context, Person
from hellig.engine import limits
from hellig.engine.service import intake

on_telegram = pytest.mark.parametrize("platform_name", ["telegram"])  # Its updates are serial.


@on_telegram
@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
async def test_slow_function_delays_no_other_chat_and_survives_a_restart(
    world, function, monkeypatch
):
    monkeypatch.setattr(intake, "CLICK_LOOKUP_SECONDS", 0.01)
    world.platform.members.append("bob")
    await world.serve_roles({"oncall": function})
    await world.mention("ada", "deploy")
    question = world.last
    function.unblocked.clear()
    await world.platform.click("eve", question, "Deny")
    await world.platform.click("bob", question, "Approve")
    await world.platform.dm("bob", "restart")
    await world.heard()
    await world.platform.dm("ada", "hello")
    await world.until(lambda: world.last.text == "Hello.")
    await world.stop()
    function.unblocked.set()
    await world.restart()
    assert {"Verdict: Approve", "Restarted."} <= set(world.texts)
    (refusal,) = [post for post in world.platform.shown if "role oncall" in post.text]
    assert refusal.notified == {"eve"}


@on_telegram
async def test_answer_sent_in_time_outlasts_a_slow_lookup(world, function):
    world.platform.members.append("bob")
    await world.serve_roles({"oncall": function})
    await world.mention("ada", "deploy")
    function.unblocked.clear()
    await world.platform.reply("bob", world.last, "Deny")
    await world.heard()
    world.clock.advance(25 * 3600)
    await world.heard()
    function.unblocked.set()
    await world.settle()
    assert world.last.text == "Verdict: Deny"


@on_telegram
async def test_admission_does_not_wait_for_other_roles(world, function):
    function.unblocked.clear()
    roles = {"oncall": function, "staff": lambda: [world.id("bob")]}
    await world.serve_roles(roles, allow=world.id("ada"))
    assert await world.dm("bob", "hello") == ["Hello."]


@on_telegram
async def test_unrelated_messages_call_no_function(world, function):
    await world.serve_roles({"oncall": function, "admin": function})
    await world.dm("ada", "hello")
    await world.dm("ada", "!status")
    await world.dm("ada", "!cancel")
    await world.do(world.platform.chatter("ada", "ops", "restart"))
    assert function.call_count == 0


def create_bot(role):
    bot = Bot(roles={"oncall": role})

    @bot.flow(allow="oncall")
    async def restart(ctx: Context) -> None:
        await ctx.say("Restarted.")

    @bot.flow
    async def access(ctx: Context) -> None:
        await ctx.request_approval("Grant?", by="oncall", quorum=2)
        await ctx.say("Granted.")

    return bot


async def return_person():
    return [Person("slack:U1", "Bob")]


@pytest.mark.parametrize(
    "function",
    [
        return_person,
        lambda: return_person(),
        lambda: "slack:U1",
        lambda: {"slack:U1"},
        lambda: (id for id in ["slack:U1"]),
        lambda: [("discord:1", "slack:U1")],
    ],
)
def test_function_results(hellig, function):
    chat = hellig(create_bot(function))
    chat.person("Bob", id="slack:U1").dms("restart")
    chat.expect("Restarted.")


@pytest.mark.parametrize("function", [sys.exit, lambda: ["slack:U1", "U2"], lambda: 7])
def test_failing_function_admits_nobody(hellig, function):
    chat = hellig(create_bot(function))
    chat.person("Bob", id="slack:U1").dms("restart")
    chat.expect("could not check")
    chat.person("Cat", "oncall").dms("restart")
    chat.expect("Restarted.")


def test_blocked_function_times_out(hellig, monkeypatch):
    monkeypatch.setattr(limits, "ROLE_SECONDS", 0.05)
    unblocked = threading.Event()
    chat = hellig(create_bot(lambda: unblocked.wait(20) and ["slack:U1"]))
    chat.person("Bob", id="slack:U1").dms("restart")
    unblocked.set()
    chat.expect("could not check")


def test_person_on_two_platforms_counts_once(hellig):
    chat = hellig(create_bot(lambda: [("slack:U1", "discord:1")]))
    chat.person("Ada").dms("access")
    chat.expect("only 1 may give one")


def test_kit_adds_people_to_a_role_with_a_group(hellig):
    chat = hellig(create_bot(["discord:role:456"]))
    bob = chat.person("Bob", "oncall")
    bob.dms("restart")
    chat.expect("Restarted.")
    assert bob.id.startswith("discord:")


@pytest.mark.parametrize(
    ("role", "message"),
    [
        (lambda person: [], "called with no arguments"),
        ("slack:U1", "must be a list"),
        (["slack:group:"], "must be a list"),
        ([("slack:U1", "slack:group:S1")], "must be a list"),
    ],
)
def test_invalid_role_is_refused(role, message):
    with pytest.raises(ConfigError, match=message):
        Bot(roles={"oncall": role})


@on_telegram
async def test_adapter_can_ask_whether_a_function_admits_someone(world, function):
    world.platform.members.append("bob")
    await world.serve_roles({"oncall": function}, allow=world.id("ada"))
    results = [await world.inbox.admits(world.id(name)) for name in ("ada", "bob", "eve")]
    assert results == [True, True, False]
