"""An old answer never binds to a different question."""

import asyncio

import pytest


@pytest.fixture
def deploy(hellig, create_bot):
    """Serve a flow's steps as `job`; later calls redeploy."""
    chats = []

    def deploy(*steps):
        bot = create_bot(security=["slack:sam"])

        async def job(ctx):
            results = [await step(ctx) for step in steps if not step.is_post or await step(ctx)]
            await ctx.say(f"Result: {results}")

        if steps:
            bot.flow(job)
        if chats:
            chats[0].redeploy(bot)
        else:
            chats.append(hellig(bot))
        return chats[0]

    return deploy


def create_step(function, is_post=False):
    function.is_post = is_post
    return function


def ask(prompt, **options):
    return create_step(lambda ctx: ctx.ask(prompt, **options))


def work(name):
    return create_step(lambda ctx: ctx.run_tool("work", name))


def sleep(seconds):
    return create_step(lambda ctx: asyncio.sleep(seconds))


def approve(prompt):
    async def request(ctx):
        return len((await ctx.request_approval(prompt, by="security")).approvers)

    return create_step(request)


def say(text):
    async def post(ctx):
        await ctx.say(text)

    return create_step(post, is_post=True)


def test_posts_and_later_steps_change_freely(deploy, calls):
    chat = deploy(say("Hi"), ask("A?"), work("x"), say("Old"), ask("B?"))
    (ada := chat.person("Ada")).dms("job")
    ada.dms("a")
    deploy(ask("A?"), say("New"), work("x"), say("Reworded"), ask("B?"), say("Later"), work("y"))
    ada.dms("b")
    assert [line.text for line in chat.replies] == ["Later", "Result: ['a', 'x', 'b', 'y']"]
    assert calls == ["x", "y"]


def test_the_old_text_as_id_lets_a_typo_be_fixed(deploy):
    chat = deploy(ask("Nmae?"), ask("City?"))
    (ada := chat.person("Ada")).dms("job")
    ada.dms("Ada")
    deploy(ask("Name?", id="Nmae?"), ask("City?"))
    ada.dms("Lund")
    chat.expect("['Ada', 'Lund']")


@pytest.mark.parametrize(
    ("changed", "answer", "bound"),
    [
        (ask("Colour?", choices=["S", "M"]), "M", "'M'"),
        (ask("Size?", choices=["M", "L"]), "L", "'L'"),
        (ask("Size?", type=int), "3", "3"),
    ],
)
def test_a_changed_question_is_asked_again(deploy, changed, answer, bound):
    chat = deploy(ask("Size?", choices=["S", "M"]), ask("City?"))
    (ada := chat.person("Ada")).dms("job")
    ada.dms("S")
    deploy(changed, ask("City?"))
    ada.dms("Lund")
    chat.restart()
    ada.dms(answer)
    chat.expect("City?")
    chat.restart()
    ada.dms("Oslo")
    chat.expect(f"[{bound}, 'Oslo']")


def test_an_approval_of_other_text_does_not_count(deploy, calls):
    chat = deploy(approve("Pay 5?"), work("pay"))
    chat.person("Ada").says("job")
    deploy(approve("Pay 500?"), work("pay"))
    (sam := chat.person("Sam")).clicks("Approve")
    chat.expect("Pay 500?")
    assert calls == []
    sam.clicks("Approve")
    assert calls == ["pay"]


def test_a_timer_keeps_its_recorded_deadline(deploy):
    chat = deploy(sleep(60))
    chat.person("Ada").dms("job")
    deploy(sleep(3600))
    chat.advance(seconds=60)
    chat.expect("Result")


ORIGINAL = ask("A?"), work("x"), ask("B?"), work("y")


@pytest.mark.parametrize(
    "changed",
    [
        (ask("A?"), work("other"), ask("B?"), work("y")),
        (ask("Changed?"), work("x"), ask("B?"), work("y")),
        (ask("A?"), work("x"), work("y")),
        (ask("A?"), sleep(1), work("x"), ask("B?"), work("y")),
        (ask("A?"),),
        (),
    ],
)
def test_any_other_change_suspends_the_run_until_matching_code_is_served(deploy, calls, changed):
    chat = deploy(*ORIGINAL)
    (ada := chat.person("Ada")).dms("job")
    ada.dms("a")
    deploy(*changed)
    ada.dms("b")
    assert str(chat).count("This is suspended") == 1
    chat.restart()
    assert calls == ["x"]
    deploy(*ORIGINAL)
    chat.expect("['a', 'x', 'b', 'y']")
    assert calls == ["x", "y"]


def test_a_cancellation_is_kept_while_suspended(deploy, calls):
    async def guarded(ctx):
        try:
            await asyncio.sleep(3600)
        finally:
            await ctx.run_tool("work", "revoke")

    chat = deploy(work("grant"), create_step(guarded))
    (ada := chat.person("Ada")).dms("job")
    deploy()
    ada.dms("/cancel")
    assert calls == ["grant"]
    deploy(work("grant"), guarded)
    chat.expect("Cancelled.")
    assert calls == ["grant", "revoke"]


def test_a_run_whose_open_question_was_replaced_replays_after_a_tool(deploy, calls):
    def ask_beside_timer(prompt):
        return create_step(lambda ctx: asyncio.gather(ctx.ask(prompt), asyncio.sleep(60)))

    chat = deploy(ask_beside_timer("Old?"), work("x"), ask("Last?"))
    (ada := chat.person("Ada")).dms("job")
    deploy(ask_beside_timer("New?"), work("x"), ask("Last?"))
    chat.advance(seconds=60)
    chat.expect("New?")
    ada.dms("a")
    chat.restart()
    ada.dms("b")
    chat.expect("[['a', None], 'x', 'b']")


@pytest.mark.parametrize("changed", [(work("other"), sleep(3600)), ()])
def test_a_suspension_is_reported_at_startup(deploy, caplog, changed):
    chat = deploy(work("x"), sleep(3600))
    chat.person("Ada").dms("job")
    deploy(*changed)
    chat.expect("This is suspended")
    assert "is suspended" in caplog.text
    deploy(work("x"), sleep(3600))
    chat.advance(hours=1)
    chat.expect("Result")


def test_a_question_that_is_asked_again_loses_no_later_signal_or_message(deploy):
    async def receive_text(ctx):
        return (await ctx.receive_message()).text

    later = create_step(lambda ctx: ctx.wait_for_signal("paid")), create_step(receive_text)
    chat = deploy(ask("Old?"), *later, sleep(60))
    (ada := chat.person("Ada")).dms("job")
    ada.dms("old")
    chat.send_signal("paid", value=1)
    chat.send_signal("paid", value=2)
    ada.dms("hello")
    deploy(ask("New?"), *later, later[0])
    chat.advance(seconds=60)
    chat.restart()
    ada.dms("new")
    chat.expect("['new', 1, 'hello', 2]")


def test_a_removed_choice_is_asked_again_after_an_unrelated_replay(deploy):
    def ask_beside_timer(choices):
        return create_step(
            lambda ctx: asyncio.gather(ctx.ask("Size?", choices=choices), asyncio.sleep(60))
        )

    chat = deploy(ask_beside_timer(["S", "M"]))
    (ada := chat.person("Ada")).dms("job")
    deploy(ask_beside_timer(["M", "L"]))
    chat.advance(seconds=60)
    ada.clicks("S")
    ada.clicks("L")
    chat.expect("[['L', None]]")


def test_a_question_whose_applied_default_was_removed_is_asked_again(deploy):
    chat = deploy(ask("A?", timeout=60, default="x"), ask("B?"))
    (ada := chat.person("Ada")).dms("job")
    chat.advance(seconds=60)
    deploy(ask("A?", timeout=60), ask("B?"))
    ada.dms("b")
    chat.expect("A?")
