"""Every message is consumed, or its sender is told why not."""

import asyncio
import time

import pytest

from hellig import Runtime
from hellig.testing.clock import ManualClock
from tests.world import Scripted

MINUTE, HOUR = 60, 3600
on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
RENEWAL_FLOW = """
flow renew "R"
  ask "Renew?" choices=Yes,No timeout=1h default=Yes -> verdict
  say "Answer: {verdict}"
"""


async def test_an_answer_sent_before_the_deadline_during_downtime_is_bound(world):
    await world.serve(RENEWAL_FLOW)
    await world.mention("ada", "renew")
    await world.stop()
    await world.platform.reply("ada", world.last, "No")
    world.clock.advance(2 * HOUR)
    await world.restart()
    await world.wait(MINUTE)
    assert [text for text in world.texts if text.startswith("Answer")] == ["Answer: No"]


async def test_an_answer_sent_after_the_deadline_during_downtime_is_not_bound(world):
    world.clock = ManualClock(time.time() - 2 * HOUR)  # The platform's clock is the real one.
    await world.serve(RENEWAL_FLOW)
    await world.mention("ada", "renew")
    await world.stop()
    world.clock.advance(2 * HOUR)
    await world.platform.reply("ada", world.last, "No")
    await world.restart()
    await world.wait(MINUTE)
    assert [text for text in world.texts if text.startswith("Answer")] == ["Answer: Yes"]


async def test_an_approval_first_seen_after_the_deadline_runs_no_tool(world):
    flows = """
    flow ship "S"
      ask "Ship?" choices=Approve,Deny by=release timeout=1h -> verdict
      if verdict == Approve
        tool deploy
    """
    deploys = []
    runtime = Runtime().register_tool("deploy", lambda: deploys.append("api"))
    await world.serve(flows, runtime, roles={"release": ["rel"]})
    await world.mention("ada", "ship")
    question = world.last
    await world.stop()
    await world.platform.reply("rel", question, "Approve")
    world.clock.advance(2 * HOUR)
    await world.restart()
    await world.wait(MINUTE)
    assert (deploys, question.buttons) == ([], [])
    notices = " ".join(post.text for post in world.platform.shown[1:] if post.root is question.root)
    assert "answer only after the deadline, so it does not count" in notices
    assert world.id("rel") not in notices


@pytest.mark.parametrize("downtime", [0, HOUR])
@on_sqlite
async def test_a_mention_in_a_known_channel_during_downtime_is_answered_once(world, downtime):
    await world.serve(compiler=Scripted())
    await world.mention("ada", "before")
    await world.stop()
    if downtime and world.platform.name == "discord":
        await world.platform.drop_connections()  # The gateway session can no longer be resumed.
    await world.platform.mention("ben", "ops", "during")
    await world.platform.chatter("ben", "ops", "not for the bot")
    world.clock.advance(downtime)
    await world.start()
    await world.until(lambda: "echo during" in world.texts, ticking=0.05)
    await world.restart()
    await world.wait(MINUTE)
    assert world.texts == ["echo before", "echo during"]


@pytest.mark.parametrize("platform_name", ["discord", "telegram"])
async def test_a_first_dm_during_a_restart_is_answered(world):
    await world.serve(compiler=Scripted())
    await world.dm("ada", "before")
    await world.stop()
    await world.platform.dm("ben", "first")
    await world.restart()
    assert world.texts == ["echo before", "echo first"]


@pytest.mark.parametrize("platform_name", ["telegram"])
@pytest.mark.parametrize("interval", [0, 10], ids=["in one minute", "over 25 minutes"])
@on_sqlite
async def test_a_backlog_over_the_rate_limit_loses_no_message(world, interval):
    notes = []
    runtime = Runtime().register_tool("save", lambda text: notes.append(int(text)))
    flows = 'flow note "N"\n  ask "Text?" -> text\n  tool save text={text}'
    await world.serve(flows, runtime, env={"HELLIG_PACING": "on"})
    await world.stop()
    chat = world.platform.dm_id("ada")
    for index in range(150):
        world.platform.write("ada", chat, f"note text={index}", date=int(world.clock.now()))
        world.clock.advance(interval)
    await world.restart()
    if not interval:  # Only messages that were sent faster than the limit are deferred.
        await world.wait(2 * MINUTE)
    assert notes == list(range(150))


@pytest.mark.parametrize("last_step", ['ask "Sure?" -> sure', 'say "Saved."'])
@on_sqlite
async def test_the_author_of_a_reply_during_a_tool_is_asked_to_resend_it(world, last_step):
    started, released = asyncio.Event(), asyncio.Event()

    async def save():
        started.set()
        await released.wait()

    flows = f'flow go "G"\n  ask "Name?" -> name\n  tool save\n  {last_step}'
    await world.serve(flows, Runtime().register_tool("save", save))
    await world.mention("ada", "go")
    question = world.last
    await world.platform.reply("ada", question, "Ada")
    await world.until(started.is_set)
    await world.platform.reply("ada", question, "Lovelace")
    await world.heard()
    released.set()
    await world.settle()
    # On Telegram a reply addresses the bot, so after the run it is a request and gets the help.
    is_request = world.platform.name == "telegram" and last_step.startswith("say")
    assert sum(("/go" if is_request else "again") in text for text in world.texts) == 1


@pytest.mark.parametrize("platform_name", ["telegram"])
@pytest.mark.parametrize(
    "content",
    [
        {"location": {"latitude": 55.7, "longitude": 13.2}},
        {"contact": {"phone_number": "+46700000000", "first_name": "Ben"}},
        {"dice": {"emoji": "🎲", "value": 4}},
        {"content_type_of_a_later_api": {"id": 1}},
    ],
    ids=lambda content: next(iter(content)),
)
@on_sqlite
async def test_content_without_text_at_an_open_question_is_bound_or_gets_a_hint(world, content):
    await world.serve('flow go "G"\n  ask "Where?" -> place\n  say "At: {place}"')
    await world.dm("ada", "go")
    world.platform.write("ada", world.platform.dm_id("ada"), "", **content)
    await world.settle()
    (response,) = world.texts[1:]
    if response.startswith("At:"):
        assert all(str(value) in response for value in next(iter(content.values())).values())
    else:
        assert await world.dm("ada", "Lund") == ["At: Lund"]


@on_sqlite
async def test_a_compiler_gets_the_message_that_a_request_replies_to(world):
    compiler = Scripted()
    await world.serve(compiler=compiler)
    parent = await world.platform.chatter("ben", "ops", "Pump 4 is leaking")
    await world.reply("ann", "translate this", to=parent, mention=True)
    ((source, context),) = compiler.calls
    assert source == "translate this"
    assert "Pump 4 is leaking" in repr(context)
