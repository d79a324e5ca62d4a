"""Inputs, typed answers, text, edits, signals, messages and agents."""

import asyncio
import enum
from datetime import date
from decimal import Decimal

import pytest

from hellig import Agent, Bot, ConfigError, File, Markdown
from hellig.chat import markdown
from hellig.llm import OpenAICompiler, openai_agent
from hellig.text import format_content
from hellig.values import Person


class Size(enum.Enum):
    SMALL = "S"
    LARGE = "L"


@pytest.mark.parametrize(
    ("options", "typed", "expected"),
    [
        ({"type": int}, "1 500", 1500),
        ({"type": Decimal}, "12,50", Decimal("12.50")),
        ({"type": date}, "4 March 2027", date(2027, 3, 4)),
        ({"type": bool}, "no", False),
        ({"type": Size}, "l", Size.LARGE),
        ({"choices": [2, 4]}, "2", 2),
        ({"choices": [Person("slack:1", "Ann")]}, "ann", Person("slack:1")),
    ],
)
def test_an_answer_has_the_type_of_its_question(hellig, bot, options, typed, expected):
    answers = []

    @bot.flow
    async def form(ctx):
        answers.append(await ctx.ask("Value?", **options))

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("form")
    ada.dms("nonsense")
    ada.dms(typed)
    assert (answers, type(answers[0])) == ([expected], type(expected))


def test_a_default_of_none_applies_at_the_timeout(hellig, bot):
    @bot.flow
    async def form(ctx):
        await ctx.say(repr(await ctx.ask("Count?", type=int, timeout="1h30m", default=None)))

    chat = hellig(bot)
    chat.person("Ada").dms("form")
    chat.advance(minutes=90)
    chat.expect("None")


def test_inputs_are_converted_and_a_missing_one_is_asked_for(hellig, bot):
    @bot.flow
    async def book(ctx, day: date, seat_count: int, tags: list[str] = []):  # noqa: B006
        await ctx.say(f"{ctx.user} {day!r} {seat_count!r} {tags}")

    chat = hellig(bot)
    ada = chat.person("Ada")
    ada.dms('book day="4-5 March 2027"')
    chat.expect("book cannot take day")
    ada.dms("book Day=2027-03-04 tags=a,b")
    chat.expect("Seat count?")
    ada.dms("2")
    chat.expect("Ada datetime.date(2027, 3, 4) 2 ['a', 'b']")
    chat.start("book", chat=ada.id, day=date(2027, 1, 2), seat_count="3")
    chat.expect("Ada datetime.date(2027, 1, 2) 3 []")
    with pytest.raises(ValueError, match="seats"):
        chat.start("book", seats=3)


def test_only_a_template_s_own_text_is_markdown():
    typed, ann = "[x](https://example.com) **b**", Person("slack:1", "Ann")

    def parse_runs(content):
        return markdown.parse(format_content(content)).blocks[0].runs

    assert "".join(run.text for run in parse_runs(f"**{typed}**")) == f"**{typed}**"
    assert (
        "".join(run.text for run in parse_runs(t"**Hi** {typed} {1.5:.2f}")) == f"Hi {typed} 1.50"
    )
    assert [run.text for run in parse_runs(Markdown("**b**"))] == ["b"]
    assert [run.person for run in parse_runs(t"{ann:mention}")] == ["slack:1"]
    assert [run.person for run in parse_runs(t"{ann}")] == [""]


def test_quick_edits_coalesce_and_an_edit_survives_a_restart(hellig, bot):
    @bot.flow
    async def progress(ctx):
        post = await ctx.say("0%")
        await ctx.ask("Start?")
        for percent in range(1, 101):
            await post.edit_text(f"{percent}%")

    chat = hellig(bot)
    (ada := chat.person("Ada")).dms("progress")
    chat.restart()
    ada.dms("yes")
    assert [(line.text, bool(line.edits)) for line in chat.replies] == [("100%", True)]


def test_a_run_sees_each_signal_since_its_start_once_and_in_order(hellig, bot):
    @bot.flow
    async def collect(ctx):
        await ctx.ask("Ready?")
        values = [await ctx.wait_for_signal("tick", key="7") for _ in range(3)]
        await ctx.say(f"{values}")
        await ctx.wait_for_signal("tick", key="7", timeout=60)

    chat = hellig(bot)
    chat.send_signal("tick", "7", "before the start")
    (ada := chat.person("Ada")).dms("collect")
    for key, value in (("7", 1), ("8", "other key"), ("7", {"n": 2})):
        chat.send_signal("tick", key, value)
    ada.dms("yes")
    chat.restart()
    chat.send_signal("tick", "7")
    chat.expect("[1, {'n': 2}, None]")
    chat.advance(seconds=60)
    chat.expect("Time ran out")


def test_a_listener_gets_what_was_written_since_its_first_post_while_it_was_busy(hellig, bot):
    @bot.flow
    async def log(ctx):
        await ctx.say("Logging")
        await asyncio.sleep(60)
        for _ in range(3):
            message = await ctx.receive_message()
            await ctx.say(f"{message.sender}: {message.text} {[f.read() for f in message.files]}")
            await asyncio.sleep(1)

    chat = hellig(bot)
    ada, ben = chat.person("Ada"), chat.person("Ben")
    ada.says("log")
    ben.replies("one")
    ada.replies("two", file=File("a.txt", b"data"))
    chat.restart()
    chat.advance(seconds=60)
    chat.expect("Ben: one []")
    ben.replies("three")
    chat.advance(seconds=2)
    chat.expect("Ada: two [b'data']", "Ben: three")


def test_allow_hides_a_flow_and_holds_for_a_plan(hellig, create_bot):
    bot = create_bot(ops=["slack:sam"])
    bot = Bot(bot.runtime, OpenAICompiler(bot.runtime), roles=bot.roles)

    @bot.flow(allow="ops")
    async def restart(ctx, count: int):
        await ctx.say(f"{ctx.user} restarts {count + 1}")

    chat = hellig(bot)
    ada, sam = chat.person("Ada"), chat.person("Sam")
    ada.dms("/help")
    assert "/restart" not in chat.expect("/cancel")
    ada.dms("restart count=1")
    chat.expect("is for the role ops")
    plan = [{"flow": "restart", "answers": {"count": "2"}}]
    chat.model.plans(plan)
    sam.dms("bounce two of them")
    chat.expect("Sam restarts 3")
    chat.model.plans(plan)
    chat.model.plans(plan)
    ada.dms("bounce two of them")
    assert "restarts" not in chat.replies[-1]


def test_an_agent_s_tool_is_approved_in_a_flow_across_a_restart(hellig, bot, calls):
    @bot.tool(approve="security")
    def refund(amount: int) -> str:
        calls.append(amount)
        return "refunded"

    bot.runtime.register_agent(openai_agent("clerk", "Help.", tools=[refund]))
    bot.runtime.register_agent(Agent("echo", runtime=lambda text: f"**{text}**"))

    @bot.flow
    async def support(ctx):
        await ctx.say(await ctx.call_agent("echo", "Hello"))
        await ctx.call_agent("clerk", "Refund 5", stream=True)

    chat = hellig(bot)
    chat.model.calls("refund", amount=5)
    chat.person("Ada").says("support")
    assert chat.replies[0].text == "Hello"
    chat.restart()
    chat.model.replies("It is refunded.")
    chat.person("Sam").clicks("Approve")
    chat.expect("It is refunded.")
    assert calls == [5]


@pytest.mark.parametrize(
    ("step", "fix"),
    [
        (lambda ctx: ctx.run_tool(object), "Bot(classes="),
        (lambda ctx: ctx.open_chat("#ops").say("x"), "such as slack:C123"),
        (lambda ctx: ctx.open_chat("irc:ops").ask("x"), "its platform has a token"),
        (lambda ctx: ctx.get_members("sec"), "The roles are: security"),
        (lambda ctx: ctx.run_tool("wrok"), "Did you mean work?"),
        (lambda ctx: ctx.ask("x", timeout="soon"), "not a duration"),
        (lambda ctx: ctx.wait_for_signal("a b"), "no signal name"),
    ],
)
def test_a_mistake_names_the_flow_the_line_and_the_fix(hellig, bot, step, fix):
    @bot.flow
    async def broken(ctx):
        await step(ctx)

    chat = hellig(bot)
    chat.person("Ada").dms("broken")
    notice = chat.expect(fix)
    assert "flow broken" in notice
    assert "test_conversations.py:" in notice


def test_a_flow_must_be_async(bot):
    with pytest.raises(
        ConfigError, match=r"test_conversations.py:\d+: The flow plain is not async"
    ):

        @bot.flow
        def plain(ctx): ...


@pytest.mark.parametrize("person", ["slack:ada", "slack:sam"])
def test_a_listener_gets_what_was_written_in_a_dm_while_it_slept(hellig, bot, person):
    async def receive_text(conversation):
        return (await conversation.receive_message()).text

    @bot.flow
    async def collect(ctx):
        conversation = ctx if person == ctx.user.id else ctx.open_chat(person)
        await conversation.say("Tell me")
        await asyncio.sleep(60)
        await ctx.say(f"Got {[await receive_text(conversation) for _ in range(2)]}")

    @bot.flow
    async def ping(ctx):
        await ctx.say("Pong")

    chat = hellig(bot)
    people = {each.id: each for each in map(chat.person, ["Ada", "Sam"])}
    people["slack:ada"].dms("collect")
    people[person].dms("first")
    chat.expect_nothing()
    people[person].dms("/ping")
    chat.expect("Pong")
    chat.restart(seconds=60)
    people[person].dms("second")
    chat.expect("Got ['first', 'second']")


def test_a_post_to_an_unknown_chat_names_the_flow_and_the_line(hellig, bot):
    @bot.flow
    async def announce(ctx):
        await ctx.open_chat("nowhere:1").say("Hi")

    chat = hellig(bot)
    chat.person("Ada").dms("announce")
    chat.expect("cannot reach nowhere:1", "flow announce, test_conversations.py:")


def test_status_hides_the_inputs_of_a_run_from_another_chat(hellig, bot):
    @bot.flow
    async def survey(ctx, salary: int):
        await ctx.open_chat("slack:sam").ask("Happy?")

    chat = hellig(bot)
    ada, sam = chat.person("Ada"), chat.person("Sam")
    ada.dms("/survey salary=123456789")
    sam.dms("/status")
    assert "123456789" not in chat.expect("survey").text


def test_a_timeout_computed_from_a_past_deadline_expires_at_once(hellig, bot):
    @bot.flow
    async def watch(ctx):
        deadline = ctx.get_time()
        await asyncio.sleep(1)
        await ctx.wait_for_signal("paid", timeout=deadline - ctx.get_time())

    chat = hellig(bot)
    chat.person("Ada").dms("watch")
    chat.advance(seconds=1)
    chat.expect("Time ran out")


async def test_a_refused_post_to_another_chat_is_reported_after_the_run_has_ended(world):
    await world.serve()
    await world.stop()

    @world.bot.flow
    async def announce(ctx):
        await ctx.open_chat(world.id("ben")).say("Hi")

    await world.start()
    await world.dm("ben", "/help")
    world.platform.kick(world.platform.dm_id("ben"))
    (notice,) = await world.dm("ada", "announce")
    assert "Check the id" in notice
    assert "flow announce, test_conversations.py:" in notice


def test_only_a_person_who_can_cancel_the_run_is_told_to(hellig, bot):
    @bot.flow
    async def job(ctx):
        await asyncio.gather(ctx.ask("Why?"), ctx.open_chat("slack:bob").ask("When?"))

    chat = hellig(bot)
    ada, bob = chat.person("Ada"), chat.person("Bob")
    ada.dms("job")
    ada.dms("/job")
    chat.expect("Answer it first, or send !cancel.")
    bob.dms("/job")
    assert chat.expect("A question is open here.").text.endswith("Answer it first.")
