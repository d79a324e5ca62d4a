import logging
import re

import pytest

from hellig import File, RunError, Runtime
from hellig.engine import limits
from tests.forms.samples import RECEIPT, open_modal, submit_modal

PIN = "s3cr'et-4711"


async def answer_privately(world, text="", file=None):
    if world.platform.name == "telegram":
        assert world.platform.dm_id("ada") in [post.chat for post in world.platform.shown]
        return await world.dm("ada", text, file=file)
    modal = await open_modal(world, "ada", next(p for p in world.platform.shown if p.buttons))
    await submit_modal(world, modal, dict.fromkeys(modal.controls, [file] if file else text))


async def dump_store(world):
    tables = await world.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    return str([await world.rows(f"SELECT * FROM {name}") for (name,) in tables])


async def test_a_private_answer_reaches_only_the_tool(world, serve_flow, caplog):
    caplog.set_level(logging.DEBUG, "hellig")
    received = []

    def unlock(pin, reversed_pin):
        received.append(pin)
        raise RunError(f"Wrong PIN {pin}", reversed_pin)

    async def ask_pin(ctx):
        pin = await ctx.ask("PIN?", private=True)
        await ctx.say(t"**Got** {pin}!")
        await ctx.run_tool("unlock", pin, pin[::-1])

    runtime = Runtime().register_tool("unlock", unlock, approve="starter")
    await serve_flow(ask_pin, runtime=runtime)
    await world.dm("ada", "hello")
    await world.mention("ada", "go")
    question = next(post for post in world.platform.shown if post.chat == world.said.chat)
    assert "delete it" in (await world.reply("ada", "4711", to=question))[0]
    await answer_privately(world, PIN)
    assert "Got ••••!" in world.texts and "pin: '••••'" in world.last.text
    await world.click("ada", world.last, "Approve")
    assert received == [PIN] and world.last.text.startswith("Wrong PIN ••••")
    audit = str(await world.rows("SELECT * FROM audit"))
    # As whole numbers, since an id or a timestamp may contain the digits.
    assert not re.search(r"\b4711\b", f"{world.texts} {caplog.text} {audit}")
    assert not re.search(r"\b1174\b", caplog.text + audit)
    assert "-4711" in await dump_store(world)  # A retry would need it.
    await world.wait(limits.RETRY_SECONDS + 1)
    stored = await dump_store(world)
    assert "-4711" not in stored


async def test_a_flow_file_keeps_neither_a_private_answer_nor_what_derives_from_it(world):
    source = """
    flow go
      ask "PIN?" private=true -> pin
      set copy "x{pin}x"
      tool measure text={copy} -> length
      say "{length} {copy}"
    """
    await world.serve(source, Runtime().register_tool("measure", lambda text: len(text)))
    await world.dm("ada", "go")
    await answer_privately(world, PIN)
    assert world.last.text == "14 x••••x"
    assert "-4711" not in await dump_store(world)
    assert "cannot be started with" in (await world.dm("ada", "go pin=1"))[0]


async def test_a_role_answers_privately_and_the_audit_trail_omits_the_choice(world, serve_flow):
    results = await serve_flow(
        lambda ctx: ctx.ask("Vote?", choices=["keep", "fire"], by="board", private=True),
        roles={"board": ["ada"]},
    )
    await world.dm("ada", "hello")
    await world.mention("bob", "go")
    await answer_privately(world, "fire")
    audit = str(await world.rows("SELECT * FROM audit"))
    assert results == ["fire"] and "question answered" in audit
    assert "fire" not in f"{world.texts} {audit} {await dump_store(world)}"


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
async def test_a_private_file_is_deleted_when_the_run_ends(world, serve_flow):
    async def ask_file(ctx):
        return (await ctx.ask("Key?", type=File, private=True)).read()

    results = await serve_flow(ask_file)
    await world.dm("ada", "go")
    await answer_privately(world, file=RECEIPT)
    assert results == [RECEIPT[2]] and await world.rows("SELECT id FROM files") == []


@pytest.mark.parametrize("platform_name", ["telegram"])
async def test_a_private_question_fails_if_its_dm_is_unreachable(world, serve_flow):
    results = await serve_flow(lambda ctx: ctx.ask("PIN?", private=True))
    world.platform.kick(world.platform.dm_id("ada"))
    await world.mention("ada", "go")
    assert "cannot send you a direct message" in world.last.text and results == []


async def test_only_to_is_ephemeral_or_a_dm_and_so_are_its_edits(world, serve_flow):
    async def say_code(ctx):
        await ctx.say("Sent.")
        post = await ctx.say("code 1", only_to=ctx.user)
        await ctx.ask("Again?", choices=["Yes"])
        await post.edit_text("code 2")

    await serve_flow(say_code)
    await world.dm("ada", "hello")
    await world.mention("ada", "go")
    await world.click("ada", next(p for p in world.platform.shown if p.buttons), "Yes")
    posts = [(post.chat, post.text) for post in world.platform.shown if "code" in post.text]
    if world.platform.name == "slack":
        assert (posts, world.platform.notices) == ([], [("ada", "code 1"), ("ada", "code 2")])
    else:
        assert posts == [(world.platform.dm_id("ada"), "code 2")]
    assert "code 1" not in str(await world.rows("SELECT transcript FROM turns"))


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_only_to_falls_back_to_a_dm_outside_the_channel(world):
    await world.serve('flow go\n  say "psst" only_to=starter')
    world.platform.fail("chat.postEphemeral", "user_not_in_channel")
    assert await world.mention("ada", "go") == ["psst"]
    assert world.last.chat == world.platform.dm_id("ada")


@pytest.mark.parametrize("platform_name", ["slack"])
@pytest.mark.parametrize("person", [None, "", "ada"])
async def test_only_to_without_a_person_id_posts_nothing(world, serve_flow, person):
    await serve_flow(lambda ctx: ctx.say("psst", only_to=person))
    (notice,) = await world.mention("ada", "go")
    assert "is not a person" in notice
