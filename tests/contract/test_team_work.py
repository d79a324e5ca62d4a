"""Buttons, roles, deadlines, files, schedules and streams."""

import asyncio

import pytest

from hellig import Agent, File, Runtime, current_run

DEPLOY = """
flow deploy "Ship a service"
  ask "Which service?" -> service
  ask "Where?" choices=staging,prod -> env
  if env == prod
    ask "Deploy {service} to prod?" choices=Approve,Deny by=release timeout=24h -> verdict
    if verdict != Approve
      say "Not deployed."
      done
  tool deploy service={service} env={env} -> result
  say "{result}"
"""
HOUR = 3600


@pytest.fixture
async def deploys(world):
    """Serve the deploy flow, and take Ada's request as far as the approval."""
    deploys = []

    def deploy(service, env):
        deploys.append((service, env, current_run().starter, current_run().approver))
        return "Deployed."

    runtime = Runtime().register_tool("deploy", deploy)
    await world.serve(DEPLOY, runtime, roles={"release": ["ada", "rel"]})
    await world.mention("ada", "deploy service=api env=PROD")
    return deploys


async def test_only_the_role_approves_never_the_starter_and_three_clicks_run_once(world, deploys):
    question = world.last
    assert (question.buttons, question.notified) == (["Approve", "Deny"], {"rel"})
    await world.restart()
    await world.click("eve", question, "Approve")
    await world.click("ada", question, "Approve")
    await world.reply("ada", "Approve", to=question)
    await world.click("rel", question, "Approve", token="0123456789ab:0")
    await world.until(lambda: len(world.platform.notices) == 3)
    assert deploys == []
    await asyncio.gather(*(world.platform.click("rel", question, "Approve") for _ in range(3)))
    await world.until(lambda: len(world.platform.notices) == 5)
    await world.settle()
    assert deploys == [("api", "prod", world.id("ada"), world.id("rel"))]
    assert (question.buttons, world.last.text) == ([], "Deployed.")
    assert question.text.lower().endswith("rel chose approve.")
    assert "verdict" not in await world.scope(question.chat)


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_an_edit_that_keeps_failing_does_not_hold_up_the_thread(world, deploys):
    world.platform.fail("chat.update", *["error"] * 50)
    await world.click("rel", world.last, "Approve")
    for _ in range(4):
        await world.wait(5)
    assert world.last.text == "Deployed."


async def test_an_old_button_does_not_answer_a_new_question(world, deploys):
    old = world.last
    assert await world.reply("rel", "deny") == ["Not deployed."]
    await world.mention("ada", "deploy service=db env=prod")
    assert await world.click("rel", old, "Approve") == []
    assert deploys == []


async def test_a_verdict_cannot_be_given_ahead(world, deploys):
    (refusal,) = await world.mention("ben", "deploy service=api env=prod verdict=Approve")
    assert "cannot be started with" in refusal
    assert "in private" in " ".join(await world.dm("ben", "deploy service=api env=prod"))
    assert deploys == []


async def test_a_deadline_that_passes_during_downtime_runs_nothing(world, deploys):
    question = world.last
    await world.stop()
    world.clock.advance(25 * HOUR)
    await world.platform.reply("rel", question, "Approve")
    await world.start()
    await world.click("rel", question, "Approve")
    await world.restart()
    assert sum("Time ran out" in text for text in world.texts) == 1
    assert (deploys, question.buttons) == ([], [])


async def test_an_answer_typed_during_downtime_beats_a_later_click(world, deploys):
    question = world.last
    await world.stop()
    await world.platform.reply("rel", question, "Deny")
    await world.start()
    await world.click("rel", question, "Approve")
    assert (deploys, world.last.text) == ([], "Not deployed.")


async def test_each_keeps_answers_from_a_downtime_that_outlasts_the_deadline(world):
    flows = 'flow up "U"\n  ask "Today?" each=team timeout=1h -> plans\n  say "{plans}"'
    await world.serve(flows, roles={"team": ["ada", "ben"]})
    await world.mention("ada", "up")
    assert world.last.text.lower().endswith("@ada @ben")
    await world.stop()
    await world.platform.reply("ben", world.last, "docs")
    world.clock.advance(2 * HOUR)
    await world.start()
    await world.settle()
    await world.wait(6)
    assert world.last.text == "Ben: docs"


async def test_roles_are_checked_when_the_answer_comes(world, deploys):
    question = world.last
    world.bot.roles["release"][:] = [world.id("new")]
    await world.click("rel", question, "Approve")
    assert deploys == []
    assert await world.click("new", question, "Approve") == ["Deployed."]


async def test_a_tool_that_needs_approval_shows_its_arguments_and_is_audited(world):
    ran = []
    runtime = Runtime().register_tool("drop", lambda table: ran.append(table), approve="dba")
    flows = 'flow drop "D"\n  ask "Table?" -> table\n  tool drop table={table}\n  say dropped'
    await world.serve(flows, runtime, roles={"dba": ["dee"]})
    await world.mention("ada", 'drop table="**a** [b](https://x.test)"')
    assert "table: **a** [b](https://x.test)" in world.last.text
    assert await world.click("dee", world.last, "Deny") == ["Denied: drop did not run."]
    await world.mention("ada", "drop table=logs")
    assert await world.click("dee", world.last, "Approve") == ["dropped"]
    assert ran == ["logs"]
    trail = await world.engine.operations.read_audit(chat=world.last.chat)
    assert [(entry["event"], entry["person"]) for entry in trail[1:5]] == [
        ("denied", world.id("dee")),
        ("approval asked", world.id("ada")),
        ("approved", world.id("dee")),
        ("tool started", world.id("ada")),
    ]


async def test_a_scheduled_stand_up_reminds_the_missing_and_posts_the_rest(world):
    chat = world.platform.channel_id("team")
    flows = f"""
    flow standup "S" cron="0 9 * * *" tz=Europe/Stockholm chat={chat}
      ask "Today?" each=team timeout=2h remind=1h -> plans
      say "{{plans}}"
    """
    await world.serve(flows, roles={"team": ["ada", "ben", "cy"]})
    await world.settle()
    await world.stop()
    world.clock.advance(72 * HOUR)
    await world.start()
    await world.until(lambda: world.texts)
    await world.restart()
    (question,) = world.platform.shown
    assert question.notified == {"ada", "ben", "cy"}
    await world.reply("ada", "*tests*", to=question)
    await world.reply("ben", "docs", to=question)
    await world.wait(HOUR)
    assert [p.notified for p in world.platform.shown if "Reminder" in p.text] == [{"cy"}]
    await world.restart()
    await world.wait(HOUR)
    assert "Ada: *tests*\nBen: docs" in world.texts


async def test_code_starts_a_flow_once_per_key_in_a_channel_or_a_dm(world):
    await world.serve('flow alert "A"\n  ask "{what} is down. Ack?" -> ack\n  say "ok {ack}"')
    chat = world.platform.channel_id("ops")
    started = [await world.bot.start("alert", chat=chat, key="1", what="*db*") for _ in range(2)]
    await world.settle()
    assert (started, world.texts) == ([True, False], ["*db* is down. Ack?"])
    assert await world.reply("ben", "mine") == ["ok mine"]
    assert await world.scope(chat) == {"ack": "mine"}
    world.platform.dm_id("ada")
    await world.bot.start("alert", chat=world.id("ada"), what="web")
    await world.settle()
    assert await world.dm("ada", "yes") == ["ok yes"]


async def test_many_choices_are_paged_and_typed_answers_work_too(world):
    runtime = Runtime().register_tool("hosts", lambda: [f"host{n}" for n in range(130)])
    flows = 'flow pick "P"\n  tool hosts -> all\n  ask "Which?" choices={all} -> one\n  say "{one}"'
    await world.serve(flows, runtime)
    await world.dm("ada", "pick")
    question = world.last
    while "host129" not in question.buttons:
        await world.click("ada", question, "More »")
    assert await world.click("ada", question, "host129") == ["host129"]
    await world.dm("ada", "pick")
    assert len(await world.dm("ada", "nonsense")) == 1
    assert await world.dm("ada", "HOST7") == ["host7"]


async def test_a_file_is_stored_read_by_a_tool_and_uploaded(world):
    def stamp(receipt: File) -> File:
        return File(f"paid-{receipt.name}", receipt.read() + b" paid")

    flows = """
    flow claim "C"
      ask "Receipt?" type=file -> receipt
      ask "Amount?" type=int -> amount
      tool stamp receipt={receipt} -> stamped
      say "{stamped}"
    """
    await world.serve(flows, Runtime().register_tool("stamp", stamp))
    await world.dm("ada", "claim")
    assert await world.dm("ada", "later") == ["Please attach one file."]
    await world.dm("ada", "", file=("r.pdf", "application/pdf", b"%PDF"))
    await world.restart()
    assert "1500" in (await world.dm("ada", "1,500"))[0]
    await world.dm("ada", "12")
    assert world.last.files == {"paid-r.pdf": b"%PDF paid"}


@pytest.mark.parametrize("prompt", ["Sign {draft}?", "{draft}"])
async def test_a_question_that_shows_a_file_keeps_its_buttons(world, prompt):
    flows = (
        f'flow sign "S"\n  tool draft -> draft\n  ask "{prompt}" choices=Yes,No -> v\n  say {{v}}'
    )
    await world.serve(flows, Runtime().register_tool("draft", lambda: File("a.txt", b"terms")))
    await world.dm("ada", "sign")
    upload, question = world.platform.shown
    assert (upload.files, question.buttons) == ({"a.txt": b"terms"}, ["Yes", "No"])
    assert await world.click("ada", question, "Yes") == ["Yes"]
    assert question.buttons == []


async def test_choices_that_would_be_clipped_to_the_same_label_are_numbered(world):
    first, second = ("x" * 90 + end for end in ("one", "two"))
    await world.serve(f'flow pick "P"\n  ask Which? choices={first},{second} -> v\n  say {{v}}')
    await world.dm("ada", "pick")
    question = world.last
    assert [label[:4] for label in question.buttons] == ["1. x", "2. x"]
    assert f"2. {second}" in question.text
    assert await world.click("ada", question, question.buttons[1]) == [second]


async def test_a_streamed_reply_ends_as_exactly_the_plain_post(world):
    go_on = asyncio.Event()

    async def writer(prompt):
        yield "**Once** upon"
        await go_on.wait()
        yield " a `time`."

    runtime = Runtime().register_agent(Agent("writer", runtime=writer))
    await world.serve('flow tale "T"\n  call writer go -> tale\n  say "{tale}"', runtime)
    await world.platform.mention("ada", "ops", "tale")
    await world.until(lambda: world.texts, ticking=0.1)
    assert world.texts == ["Once upon"]
    go_on.set()
    await world.settle()
    assert (world.texts, world.last.streaming) == (["Once upon a time."], False)


async def test_each_goes_on_when_those_who_are_missing_have_left_the_role(world):
    flows = 'flow up "U"\n  ask "Today?" each=team remind=1h -> plans\n  say "{plans}"'
    await world.serve(flows, roles={"team": ["ada", "ben"]})
    await world.mention("ada", "up")
    await world.reply("ada", "docs")
    world.bot.roles["team"].remove(world.id("ben"))
    await world.restart()
    await world.wait(HOUR)
    assert world.texts[1:] == ["Ada: docs"]


LOG_IN = """
flow login "L"
  ask "User?" -> name
  if name != nobody
    ask "Pin?" -> _pin
  ask "Sure?" -> sure
"""


async def test_values_that_answer_ahead_stay_out_of_the_chat_and_its_plan(world):
    await world.serve(LOG_IN)
    chat = world.platform.dm_id("ada")
    await world.bot.start("login", chat=chat, name="root", _pin="4417", sure=None)
    await world.settle()
    assert world.texts == ["Sure?"]
    for text in ("/plan", "yes", "/plan"):
        await world.dm("ada", text)
    assert "Pin?" in world.last.text
    assert not any("4417" in text or "root" in text for text in world.texts)
    assert await world.scope(chat) == {"sure": "yes"}


async def test_a_private_answer_given_as_a_pair_stays_out_of_the_history(world):
    await world.serve(LOG_IN)
    await world.dm("ada", "login name=root _pin=open-sesame sure=yes")
    assert "sesame" not in str(await world.rows("SELECT transcript, data FROM turns"))
    assert await world.scope(world.platform.dm_id("ada")) == {"name": "root", "sure": "yes"}
