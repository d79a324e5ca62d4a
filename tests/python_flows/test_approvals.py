"""Approvals fail closed, and reach those who cannot see the thread."""

import asyncio
import functools

import pytest

from hellig import ApprovalDenied


@pytest.fixture
def serve(hellig, bot):
    def serve(by="security", quorum=1, **options):
        @bot.flow
        async def ship(ctx):
            reason = await ctx.ask("Why?", by="anyone")
            approval = await ctx.request_approval(t"Ship: {reason}?", by=by, quorum=quorum)
            await ctx.run_tool("work", ",".join(person.id for person in approval.approvers))

        return hellig(bot, **options)

    return serve


def test_a_quorum_counts_distinct_people_other_than_the_requesters(serve, calls):
    chat = serve(quorum=2, roles={"security": [f"slack:{n}" for n in ("ada", "ben", "cy", "di")]})
    ada, ben, cy, di = map(chat.person, ("Ada", "Ben", "Cy", "Di"))
    ada.says("ship")
    ben.replies("fix")
    for person in (ada, ben, cy, cy):
        person.clicks("Approve")
    chat.expect("I already have your answer")
    chat.restart()
    assert calls == []
    di.replies("approve")
    assert calls == ["slack:cy,slack:di"]


def test_a_tuple_of_ids_is_one_person(serve, calls):
    roles = {"security": [("slack:ada", "telegram:1"), ("slack:sam", "telegram:2"), "telegram:3"]}
    chat = serve(quorum=2, roles=roles)
    ada, sam, tess = chat.person("Ada"), chat.person("Sam"), chat.person("Tess", id="telegram:3")
    ada.says("ship")
    ada.replies("fix")
    assert [bool(chat.get_posts(f"telegram:{n}")) for n in (1, 2, 3)] == [False, False, True]
    sam.clicks("Approve")
    tess.clicks("Approve")
    assert calls == ["slack:sam,telegram:3"]


@pytest.mark.parametrize(
    ("by", "quorum", "cause"),
    [
        (None, 1, "nobody was named"),
        ([], 1, "nobody was named"),
        ("slack:ada", 1, "cannot answer your own request"),
        (["slack:sam", "slack:sam"], 2, "only 1 may"),
        ("security", 4, "only 3 may"),
        ("starter", 2, "quorum=2"),
        ("secruity", 1, "neither a role nor a person id"),
        ("discord:1", 1, "cannot reach discord:1"),
    ],
)
def test_too_few_possible_approvers_fail_at_once(serve, calls, by, quorum, cause):
    chat = serve(by, quorum)
    (ada := chat.person("Ada")).says("ship")
    ada.replies("fix")
    chat.expect(cause)
    assert "test_approvals.py:" in chat.replies[-1]
    assert calls == []


def test_an_unreachable_approver_is_reported_and_the_others_decide(serve, calls):
    chat = serve(["discord:1", "slack:sam"])
    ada, sam = chat.person("Ada"), chat.person("Sam")
    ada.dms("ship")
    ada.dms("fix")
    chat.expect("cannot reach discord:1", chat=ada.id)
    sam.clicks("Approve")
    assert calls == ["slack:sam"]


def test_a_named_approver_may_answer_without_being_admitted(serve, calls):
    chat = serve("slack:max", allow="slack:ada")
    ada, manager = chat.person("Ada"), chat.person("Max")
    ada.dms("ship")
    ada.dms("fix")
    manager.dms("ship")
    chat.expect("not allowed")
    manager.dms("Approve")
    assert calls == ["slack:max"]


def test_approvals_block_nothing_and_an_ambiguous_answer_binds_nothing(serve, calls):
    chat = serve("slack:sam")
    sam = chat.person("Sam")
    for person in map(chat.person, ("Ada", "Ben")):
        person.dms("ship")
        person.dms(person.name)
    sam.dms("Approve")
    chat.expect("fits several")
    sam.dms("1")
    chat.expect("I can do these")
    sam.replies("Deny", to=chat.get_posts(sam.id)[0])
    chat.expect("Denied by Sam", chat="slack:ada")
    assert calls == []
    sam.dms("approve")
    assert calls == ["slack:sam"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("later_step", ["tool", "say", "none"])
def test_a_forgotten_await_fails_the_run_before_a_later_step(hellig, bot, calls, later_step):
    @bot.flow
    async def ship(ctx):
        ctx.request_approval("Ship?", by="security")
        if later_step != "none":
            await (ctx.say("Shipped") if later_step == "say" else ctx.run_tool("work", "ship"))

    chat = hellig(bot)
    chat.person("Ada").says("ship")
    chat.expect("The flow ship", "test_approvals.py:", "never awaited")
    assert calls == []
    assert "Shipped" not in str(chat)


@pytest.mark.parametrize("path", ["await", "name", "decorated", "undecorated", "partial"])
def test_approve_holds_on_every_path(hellig, bot, calls, path):
    def refund(amount: int) -> None:
        calls.append(amount)

    tool = bot.tool(approve="security")(refund)
    target = {"name": "refund", "decorated": tool, "undecorated": refund}

    @bot.flow
    async def pay(ctx):
        for amount in (5, 6):
            try:
                await (
                    tool(amount)
                    if path == "await"
                    else ctx.run_tool(target.get(path, functools.partial(refund)), amount)
                )
            except ApprovalDenied as denial:
                await ctx.say(f"No from {denial.person}")

    chat = hellig(bot)
    sam = chat.person("Sam")
    chat.person("Ada").dms("pay")
    chat.expect("Run refund?", "amount: 5", chat=sam.id)
    sam.clicks("Deny")
    chat.expect("No from Sam")
    sam.clicks("Approve")
    assert calls == [6]


async def test_outside_a_flow_a_tool_is_a_plain_call_unless_it_needs_approval(bot):
    assert await bot.tool(lambda: 7)() == 7
    with pytest.raises(RuntimeError, match="needs approval"):
        await bot.tool(name="guarded", approve="security")(lambda: 7)()


def test_a_post_beside_an_approval_in_another_task_is_sent(hellig, bot):
    @bot.flow
    async def ship(ctx):
        post = await ctx.say("Starting")
        approval = asyncio.create_task(ctx.request_approval("Ship?", by="security"))
        await ctx.say("Building meanwhile")
        await post.edit_text("Waiting")
        await approval

    chat = hellig(bot)
    chat.person("Ada").says("ship")
    chat.expect("Waiting", "Building meanwhile", "Ship?")
