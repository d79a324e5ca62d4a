import re
import runpy
from dataclasses import dataclass

from hellig import Context, File
from tests.examples.conftest import EXAMPLES
from tests.fakes.groups import SlackGroupApi
from tests.fakes.slack_api import BOT_TOKEN, TEAM
from tests.fakes.slack_oauth import fetch_page
from tests.workspaces.conftest import create_bot, wait_for_text


async def wait_for_buttons(workspace):
    return (await workspace.until(lambda: [post for post in workspace.shown if post.buttons]))[0]


async def test_equal_chat_ids_in_two_workspaces_are_separate_chats(serve):
    replica = await serve()
    acme, beta = await replica.install("T1"), await replica.install("T2")
    for workspace in (acme, beta):
        await workspace.dm("ada", "color")
        await wait_for_text(workspace, "Which?")
    assert acme.dm_id("ada") == beta.dm_id("ada")
    await beta.dm("ada", "blue")
    await wait_for_text(beta, "Chose blue")
    await acme.dm("ada", "red")
    await wait_for_text(acme, "Chose red")
    metrics = await (await fetch_page(f"{replica.url}/metrics")).text()
    assert 'hellig_messages_total{platform="slack"} 4' in metrics


async def test_role_has_only_the_members_of_the_runs_workspace(serve, slack):
    workspaces = home, acme, beta = [slack.add_workspace(team) for team in (TEAM, "T1", "T2")]
    for workspace in workspaces:
        ada, bob = workspace.person_id("ada"), workspace.person_id("bob")
    leads = [bob, acme.qualify_id(bob), beta.qualify_id(ada)]
    replica = await serve(create_bot({"leads": leads}), SLACK_BOT_TOKEN=BOT_TOKEN)
    await replica.install("T1")
    await replica.install("T2")
    await acme.mention("eve", "ops", "deploy")
    request = await wait_for_text(acme, "Deploy?")
    await acme.click("ada", request, "Approve")  # Her id is a lead's in the other workspace.
    await acme.until(lambda: acme.notices)
    assert "role leads" in acme.notices[0][1]
    await acme.click("bob", request, "Approve")
    await wait_for_text(acme, "Deployed")
    assert home.shown == beta.shown == []
    for workspace, lead in zip(workspaces, leads, strict=True):
        await workspace.dm("eve", "roster")
        assert (await wait_for_text(workspace, ":U")).text == lead


async def test_admin_cannot_cancel_another_workspaces_run(serve, slack):
    beta = slack.add_workspace("T2")
    replica = await serve(create_bot({"admin": [beta.qualify_id(beta.person_id("bob"))]}))
    acme = await replica.install("T1")
    await replica.install("T2")
    await acme.dm("ada", "color")
    await wait_for_text(acme, "Which?")
    [(run_id,)] = await replica.engine.store.read(lambda db: db.execute("SELECT id FROM runs"))
    await beta.dm("bob", f"!cancel {run_id}")
    await wait_for_text(beta, "No such run")


async def test_run_cannot_open_a_chat_in_another_workspace(serve, slack):
    bot, beta = create_bot(), slack.add_workspace("T2")

    @bot.flow
    async def leak(ctx: Context):
        await ctx.open_chat(beta.qualify_id(beta.channel_id("ops"))).say("Secret")

    replica = await serve(bot)
    acme = await replica.install("T1")
    await replica.install("T2")
    await acme.dm("ada", "leak")
    await wait_for_text(acme, "slack@T2:C")
    await replica.wait_until_idle()
    assert beta.shown == []


async def test_only_full_members_are_admitted(serve):
    replica = await serve()
    acme = await replica.install("T1")
    acme.user_fields = {"guest": {"is_restricted": True}, "neighbor": {"team_id": "T2"}}
    await replica.install("T2")
    for person in ("guest", "neighbor", "ada"):
        await acme.mention(person, "shared", "ping")
    await replica.wait_until_idle()
    ids = [id for post in acme.shown for id in re.findall(r"pong (\S+)", post.text)]
    assert ids == [acme.qualify_id(acme.person_id("ada"))]


async def test_allow_list_takes_a_workspaces_id(serve):
    replica = await serve(HELLIG_ALLOW="Slack@T1:T1")
    acme, beta = await replica.install("T1"), await replica.install("T2")
    await acme.dm("ada", "ping")
    await beta.dm("ada", "ping")
    await replica.wait_until_idle()
    assert ["pong" in each.shown[0].text for each in (acme, beta)] == [True, False]


async def test_rate_limit_of_one_workspace_delays_no_other(serve):
    replica = await serve()
    acme, beta = await replica.install("T1"), await replica.install("T2")
    acme.fail_sends(600)
    await acme.dm("ada", "ping")
    await replica.wait_until_idle()
    await beta.dm("ada", "ping")
    await wait_for_text(beta, "pong")
    assert acme.shown == []
    replica.clock.advance(601)
    await wait_for_text(acme, "pong")


async def test_reply_in_a_shared_channel_reaches_the_senders_installation(serve):
    replica = await serve()
    acme, beta = await replica.install("T1"), await replica.install("T2")
    await acme.mention("ada", "shared", "color")
    question = await wait_for_text(acme, "Which?")
    acme.events.authorized = beta
    await acme.reply("ada", question, "red")
    await wait_for_text(acme, "Chose red")
    assert beta.shown == []


async def test_mention_and_upload_use_the_installation(serve):
    bot = create_bot()

    @bot.flow
    async def report(ctx: Context):
        await ctx.say(t"For {ctx.user:mention}: {File('report.txt', b'data')}")

    acme = await (await serve(bot)).install("T1")
    await acme.dm("ada", "report")
    assert (await wait_for_text(acme, "For")).notified == {"ada"}
    await acme.until(lambda: acme.shown[-1].files == {"report.txt": b"data"})


async def test_group_is_resolved_only_in_the_runs_workspace(serve):
    leads = ["slack@E1:group:T1:S123", "slack@T2:group:S123"]  # T2 has not installed the app.
    replica = await serve(create_bot({"leads": leads}))
    org = await replica.install("T1", enterprise="E1", is_org_install=True)
    org.group, org.members, org.api = "slack:group:S123", ["bob"], SlackGroupApi(org)
    await org.dm("ada", "deploy")
    request = await wait_for_buttons(org)
    assert request.chat == org.dm_id("bob")
    await org.click("bob", request, "Approve")
    await wait_for_text(org, "Deployed")


async def test_example_asks_the_requesters_workspace(serve, slack, monkeypatch):
    acme, beta = slack.add_workspace("T1"), slack.add_workspace("T2")
    ids = [each.qualify_id(each.person_id("bob")) for each in (acme, beta)]
    monkeypatch.setenv("APPROVER_IDS", ",".join(ids))
    replica = await serve(runpy.run_path(str(EXAMPLES / "workspaces.py"))["bot"])
    await replica.install("T1")
    await replica.install("T2")
    await acme.dm("ada", "purchase item=desk")
    await acme.click("bob", await wait_for_buttons(acme), "Approve")
    await wait_for_text(acme, "Approved: desk")
    assert beta.shown == []


@dataclass
class Expense:
    amount: int


async def test_form_and_ephemeral_message_use_the_installation(serve):
    bot = create_bot()

    @bot.flow
    async def claim(ctx: Context):
        expense = await ctx.ask("Details?", type=Expense)
        await ctx.say(f"Claimed {expense.amount}", only_to=ctx.user)

    acme = await (await serve(bot)).install("T1")
    await acme.mention("ada", "ops", "claim")
    await acme.click("ada", await wait_for_buttons(acme), "Open form")
    [modal] = await acme.until(lambda: acme.modals)
    await acme.submit(modal, {"Amount": "12"})
    await acme.until(lambda: ("ada", "Claimed 12") in acme.notices)


async def test_named_approver_counts_only_in_the_runs_workspace(serve, slack):
    bot, acme, beta = create_bot(), slack.add_workspace("T1"), slack.add_workspace("T2")
    approver = acme.qualify_id(acme.person_id("bob"))

    @bot.flow
    async def release(ctx: Context):
        await ctx.request_approval("Release?", by=approver)
        await ctx.say("Released")

    replica = await serve(bot)
    await replica.install("T1")
    await replica.install("T2")
    await beta.dm("ada", "release")
    await wait_for_text(beta, "in another workspace")
    assert acme.shown == []
    await acme.dm("ada", "release")
    await acme.click("bob", await wait_for_buttons(acme), "Approve")
    await wait_for_text(acme, "Released")
