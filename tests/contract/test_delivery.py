"""Nothing lost or doubled, through downtime and failing sends."""

import pytest

from hellig import File, Instruction, Runtime
from tests.contract.test_conversations import INTRO
from tests.world import Scripted

THREE = 'flow three "T"\n  say one\n  say two\n  say three'


async def test_what_was_written_during_downtime_is_handled_once_and_in_order(world):
    await world.serve(INTRO, compiler=Scripted())
    await world.dm("ben", "hello")
    await world.mention("ada", "intro")
    await world.stop()
    await world.platform.reply("ada", world.last, "Ada")
    await world.platform.dm("ben", "one")
    await world.platform.dm("ben", "two")
    await world.start()
    await world.dm("ben", "three")
    await world.restart()
    assert [text for text in world.texts[2:] if text != "City?"] == [
        "echo one",
        "echo two",
        "echo three",
    ]
    assert world.texts.count("City?") == 1


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_catching_up_goes_past_one_page(world):
    await world.serve(compiler=Scripted())
    await world.dm("ada", "hello")
    await world.stop()
    for n in range(230):
        await world.platform.dm("ada", f"m{n}")
    await world.start()
    await world.settle()
    assert world.texts[1:] == [f"echo m{n}" for n in range(230)]


async def test_an_answer_is_caught_up_with_after_a_lost_connection(world):
    await world.serve(INTRO)
    await world.dm("ada", "intro")
    await world.platform.drop_connections()
    await world.platform.dm("ada", "Ada")
    await world.until(lambda: len(world.texts) == 2, ticking=0.05)
    assert world.texts == ["Name?", "City?"]


async def test_a_rate_limit_mid_reply_is_obeyed_across_a_restart(world):
    await world.serve(THREE)
    world.platform.fail_sends(None, 7)
    assert await world.dm("ada", "three") == ["one"]
    await world.wait(3)
    await world.restart()
    await world.wait(3.9)
    assert world.platform.requests["send"] == 2
    await world.wait(0.2)
    assert world.texts == ["one", "two", "three"]


@pytest.mark.parametrize("fault", ["error", "drop", "lost"])
async def test_a_failed_send_is_repeated_without_doubling_where_the_platform_allows(world, fault):
    await world.serve(THREE)
    world.platform.fail_sends(None, fault)
    await world.mention("ada", "three")
    await world.restart()
    await world.wait(1)
    doubled = fault == "lost" and world.platform.name == "telegram"
    assert world.texts == ["one", *["two"] * (1 + doubled), "three"]


async def test_an_answer_to_a_question_of_unknown_outcome_counts(world):
    await world.serve(INTRO)
    world.platform.fail_sends("lost")
    await world.mention("ada", "intro")
    await world.reply("ada", "Ada")
    await world.wait(1)
    assert world.last.text == "City?"
    assert await world.reply("ada", "Lund") == ["Ada of Lund"]


async def test_refused_formatting_is_sent_once_as_plain_text(world):
    text = "Open tax_2031_final.csv (v1.2)! Cost: 3 * 4 [draft"
    await world.serve(compiler=Scripted(go=[Instruction.say(f"**Note** {text}")]))
    world.platform.fail_sends("format")
    assert await world.dm("ada", "go") == [f"Note {text}"]


async def test_being_kicked_ends_the_run_with_a_log_line(world, caplog):
    calls = []
    flows = 'flow go "G"\n  ask "Go?" -> go\n  tool act'
    await world.serve(flows, Runtime().register_tool("act", lambda: calls.append(1)))
    world.platform.kick(world.platform.dm_id("ada"))
    await world.dm("ada", "go")
    assert "Cannot post in" in caplog.text
    assert await world.rows("SELECT status FROM turns WHERE starter = ?", world.id("ada")) == [
        ("failed",)
    ]
    assert await world.dm("ben", "go") == ["Go?"]
    assert calls == []


async def test_long_text_is_split_and_very_long_text_is_attached(world):
    huge = "\n\n".join(f"Paragraph {n}. " + "word " * 200 for n in range(60))
    compiler = Scripted(
        foxes=[Instruction.say("🦊" * 4500)],
        huge=[Instruction.say(huge)],
        ping=[Instruction.say("@everyone <!channel> <@&42> stand-up")],
    )
    await world.serve(compiler=compiler)
    assert "".join(await world.dm("ada", "foxes")) == "🦊" * 4500
    assert (await world.dm("ada", "huge"))[0].startswith("Paragraph 0.")
    assert world.last.files == {"message.md": huge.encode()}
    assert "stand-up" in (await world.mention("ada", "ping"))[0]
    assert not world.last.notified


async def test_a_flooded_chat_is_paced_and_does_not_starve_another(world):
    flood = [Instruction.say(f"line {n}") for n in range(30)]
    await world.serve(compiler=Scripted(flood=flood), env={"HELLIG_PACING": "on"})
    await world.platform.dm("ada", "flood")
    await world.until(lambda: len(world.texts) >= 3)
    await world.platform.dm("ben", "hi")
    await world.until(lambda: "echo hi" in world.texts)
    assert len(world.texts) <= 6
    began = world.clock.now()
    await world.until(lambda: len(world.texts) == 31, ticking=0.25)
    assert [text for text in world.texts if text != "echo hi"] == [f"line {n}" for n in range(30)]
    assert world.clock.now() - began >= 24


@pytest.mark.parametrize("platform_name", ["telegram"])
async def test_a_group_that_migrates_keeps_its_session_and_its_waiting_runs(world):
    await world.serve(INTRO + 'flow put "P"\n  set pin 4417')
    await world.mention("ada", "put")
    await world.mention("ada", "intro")
    question = world.last
    world.platform.migrate("ops")
    await world.settle()
    await world.restart()
    assert await world.reply("ada", "Ada", to=question) == ["City?"]
    assert await world.reply("ada", "Lund") == ["Ada of Lund"]
    assert world.last.chat == world.platform.channel_id("ops") != question.chat
    assert (await world.scope(world.last.chat))["pin"] == "4417"


@pytest.mark.parametrize("platform_name", ["telegram"])
async def test_in_a_group_a_mention_answers_only_a_single_open_question(world):
    await world.serve(INTRO, compiler=Scripted())
    await world.mention("ada", "intro")
    assert world.last.raw["reply_markup"] == {"force_reply": True, "selective": True}
    assert await world.mention("ada", "Ada") == ["City?"]
    assert await world.mention("ada", "/intro") == ["Name?"]
    assert await world.mention("ada", "Lund") == ["echo Lund"]


@pytest.mark.parametrize(("name", "shown"), [("", "file"), ("caf\udce9.txt", "caf")])
async def test_a_file_with_an_unsendable_name_does_not_hold_up_the_thread(world, name, shown):
    runtime = Runtime().register_tool("make", lambda: File(name, b"x"))
    await world.serve('flow go "G"\n  tool make -> file\n  say {file}\n  say after', runtime)
    assert await world.dm("ada", "go") == ["", "after"]
    assert next(iter(world.platform.shown[0].files)).startswith(shown)


async def test_a_question_whose_prompt_is_invisible_is_still_posted(world):
    steps = [Instruction.ask("\u200b", "size", choices=["S", "M"]), Instruction.say("{size}")]
    await world.serve(compiler=Scripted(go=steps))
    assert await world.dm("ada", "go") == ["?"]
    assert await world.click("ada", world.last, "M") == ["M"]
