"""Who answers, where, and what one chat can see of another."""

import asyncio
import threading

from hellig import Agent, Instruction, Runtime
from tests.world import Scripted

INTRO = """
flow intro "Say hello"
  ask "Name?" -> name
  ask "City?" -> city
  say "{name} of {city}"
"""


async def test_a_dm_conversation_carries_on_across_restarts(world):
    await world.serve(INTRO)
    assert await world.dm("ada", "intro") == ["Name?"]
    await world.restart()
    assert await world.dm("ada", "Ada") == ["City?"]
    await world.restart()
    assert await world.dm("ada", "Lund") == ["Ada of Lund"]
    assert len(world.texts) == 3
    session = await world.bot.session(world.platform.dm_id("ada"))
    assert session.scope == {"name": "Ada", "city": "Lund"}
    assert [(turn.user, turn.scope["city"]) for turn in session.history] == [("intro", "Lund")]


async def test_two_people_in_one_channel_each_get_their_own_result(world):
    await world.serve(INTRO)
    await world.mention("ada", "intro")
    to_ada, ada_root = world.last, world.said
    await world.mention("ben", "intro")
    to_ben = world.last
    assert await world.reply("cy", "lunch?", to=ada_root) == []
    assert await world.do(world.platform.chatter("cy", "ops", "anyone?")) == []
    await world.reply("ada", "Ada", to=to_ada)
    to_ada = world.last
    await world.reply("ben", "Ben", to=to_ben)
    assert await world.reply("ben", "Oslo") == ["Ben of Oslo"]
    assert await world.reply("ada", "Lund", to=to_ada) == ["Ada of Lund"]
    assert world.last.root is ada_root


async def test_someone_else_who_addresses_a_waiting_thread_is_told_once(world):
    await world.serve(INTRO, compiler=Scripted())
    await world.mention("ada", "intro")
    question = world.last
    (told,) = await world.reply("ben", "me too", to=question, mention=True)
    assert "waiting for someone else" in told
    assert await world.reply("ben", "hello?", to=question, mention=True) == []
    await world.reply("ada", "Ada", to=question)
    assert await world.reply("ada", "Lund") == ["Ada of Lund"]


async def test_redeliveries_edits_and_bots_never_answer(world):
    await world.serve(INTRO)
    await world.mention("ada", "intro")
    assert await world.do(world.platform.redeliver(world.said)) == []
    assert await world.reply("ada", "red") == ["City?"]
    answer = world.said
    assert await world.do(world.platform.redeliver(answer)) == []
    assert await world.do(world.platform.edit(answer, "blue")) == []
    assert await world.reply("robot", "beep", mention=True, bot=True) == []
    assert await world.mention("robot", "intro", bot=True) == []
    assert await world.reply("ada", "Lund") == ["red of Lund"]


async def test_answers_bind_and_show_exactly_as_typed(world):
    await world.serve('flow echo "E"\n  ask "What?" -> it\n  say "**Got** `{it}` {it}"')
    typed = [
        "kim@shop.test & me",
        "don’t — yet",
        "{it} <b> *x* [a](https://x.test) `c`",
        "@everyone",
    ]
    for text in typed:
        await world.dm("ada", "echo")
        assert await world.dm("ada", text) == [f"Got {text} {text}"]
        assert await world.scope(world.platform.dm_id("ada")) == {"it": text}
        assert not world.last.notified


async def test_text_sent_with_a_file_answers_and_a_file_alone_does_not(world):
    await world.serve(INTRO)
    await world.dm("ada", "intro")
    receipt = "r.pdf", "application/pdf", b"%PDF"
    assert await world.dm("ada", "", file=receipt) == ["Please answer in text."]
    await world.dm("ada", "receipt 7", file=receipt)
    assert await world.dm("ada", "Lund") == ["receipt 7 of Lund"]


async def test_a_variable_stays_in_its_channel(world):
    flows = 'flow put "P"\n  set pin 4417\n  set _own 1\nflow get "G"\n  say "pin {pin} {_own}"'
    compiler = Scripted()
    await world.serve(flows, compiler=compiler)
    await world.mention("ada", "put")
    await world.restart()
    assert await world.mention("ben", "get") == ["pin 4417 {_own}"]
    assert await world.mention("ada", "get", channel="other") == ["pin {pin} {_own}"]
    await world.dm("ada", "hello")
    assert "4417" not in repr(compiler.calls)


async def test_a_slow_agent_delays_only_its_thread_and_queued_requests_follow_in_order(world):
    release, started = threading.Event(), threading.Event()

    def slow(prompt):
        started.set()
        release.wait(30)
        return "slow done"

    runtime = Runtime().register_agent(Agent("slow", runtime=slow))
    program = [Instruction.call("slow", "go", "out"), Instruction.say("{out}")]
    await world.serve(runtime=runtime, compiler=Scripted(slow=program))
    first = await world.platform.dm("ada", "slow")
    await world.until(started.is_set)
    await world.platform.redeliver(first)
    await world.platform.dm("ada", "one")
    await world.platform.dm("ada", "two")
    await world.platform.dm("ben", "quick")
    await world.until(lambda: world.texts)
    if world.platform.name != "slack":  # Slack shows a status only in a thread.
        await world.until(lambda: world.platform.typing, ticking=0.1)
    assert world.texts == ["echo quick"]
    release.set()
    await world.settle()
    assert world.texts == ["echo quick", "slow done", "echo one", "echo two"]


async def test_a_message_from_before_the_question_does_not_answer_it(world):
    release = asyncio.Event()
    flows = 'flow go "G"\n  tool wait\n  ask "Sure?" -> sure\n  say "got {sure}"'
    await world.serve(flows, Runtime().register_tool("wait", release.wait))
    await world.platform.dm("ada", "go")
    await world.platform.dm("ada", "yes")
    await world.heard()
    release.set()
    await world.settle()
    assert world.texts[0] == "Sure?"
    assert "send it again" in world.texts[1]
    assert await world.dm("ada", "no") == ["got no"]


async def test_an_answer_may_overtake_the_response_to_its_question(world):
    answers = {"Name?": "Ada", "City?": "Lund"}

    async def answer_at_once(post):
        if post.text in answers:
            await world.platform.reply("ada", post, answers[post.text])
            await asyncio.wait([asyncio.create_task(world.heard())], timeout=0.1)

    await world.serve(INTRO)
    world.platform.on_post = answer_at_once
    await world.platform.dm("ada", "intro")
    await world.until(lambda: len(world.texts) == 3)
    await world.platform.mention("ada", "ops", "intro")
    await world.until(lambda: len(world.texts) == 6)
    assert world.texts == ["Name?", "City?", "Ada of Lund"] * 2


async def test_a_native_command_starts_a_flow_with_answers_given_ahead(world):
    await world.serve(INTRO)
    await world.platform.command("ada", "ops", "intro", city="New York")
    await world.until(lambda: world.texts)
    await world.settle()
    assert world.texts == ["Name?"]
    assert await world.reply("ada", "Ada") == ["Ada of New York"]


async def test_a_stranger_runs_nothing_and_is_told_their_id_at_most_hourly(world, caplog):
    await world.serve(INTRO, env={"HELLIG_ALLOW": ""})
    if world.platform.name == "slack":
        assert await world.dm("ada", "intro") == ["Name?"]
        world.platform.outsiders.add("eve")
    (told,) = await world.dm("eve", "intro")
    assert told.endswith(world.id("eve"))
    assert f"HELLIG_ALLOW={world.id('eve')}" in caplog.text
    assert await world.dm("eve", "intro") == []
    await world.wait(3601)
    assert await world.dm("eve", "intro") == [told]


async def test_a_chat_on_the_allow_list_admits_people_there_only(world):
    await world.serve(INTRO, env={"HELLIG_ALLOW": world.platform.channel_id("ops")})
    assert await world.mention("eve", "intro") == ["Name?"]
    assert "not allowed" in (await world.dm("eve", "intro"))[0]


async def test_only_the_starter_or_an_admin_cancels_and_only_an_admin_resets_a_channel(world):
    await world.serve(INTRO + 'flow put "P"\n  set x 1', roles={"admin": ["root"]})
    await world.mention("ada", "put")
    await world.mention("ada", "intro")
    question = world.last
    assert "Only whoever started" in (await world.reply("ben", "!cancel", to=question))[0]
    assert "Only an admin" in (await world.reply("ada", "!reset", to=question))[0]
    assert "waiting for an answer" in (await world.reply("ada", "!status", to=question))[0]
    assert await world.reply("ada", "!cancel", to=question) == ["Cancelled."]
    await world.mention("ada", "intro")
    assert await world.reply("root", "!cancel") == ["Cancelled."]
    await world.mention("ada", "intro")
    assert "Cancelled by a reset." in await world.mention("root", "!reset")
    assert await world.scope(world.platform.channel_id("ops")) == {}


async def test_a_bang_command_needs_no_mention(world):
    await world.serve(INTRO)
    assert await world.do(world.platform.chatter("ada", "ops", "!important")) == []
    (told,) = await world.do(world.platform.chatter("ada", "ops", "!WhoAmI"))
    assert world.id("ada") in told
    assert world.platform.channel_id("ops") in told


async def test_a_native_cancel_finds_the_senders_run_in_the_channel(world):
    await world.serve(INTRO)
    await world.mention("ada", "intro")
    await world.platform.command("ada", "ops", "cancel")
    await world.until(lambda: "Cancelled." in world.texts)
    assert await world.rows("SELECT id FROM runs WHERE status = 'waiting'") == []
