import pytest

from hellig.chat import Address, Button
from hellig_slack import directory, dispatcher
from tests.fakes.slack_api import TEAM

GRID_MEMBER = {"team_id": "E1", "enterprise_user": {"enterprise_id": "E1", "teams": [TEAM]}}
GRID_OUTSIDER = {"team_id": "E1", "enterprise_user": {"enterprise_id": "E1", "teams": ["T2"]}}


@pytest.fixture
async def question(slack, adapter, create_post):
    post = create_post("Go?", buttons=(Button("Yes", "t1"),))
    await adapter.send(Address(slack.channel_id("ops")[6:]), post)
    return slack.shown[0]


@pytest.mark.parametrize(
    ("user_fields", "expected"),
    [
        ({}, (True, f"slack:{TEAM}")),
        (GRID_MEMBER, (True, f"slack:{TEAM}")),
        (GRID_OUTSIDER, (False, "slack:E1")),
        ({"team_id": "TOUTSIDE"}, (False, "slack:TOUTSIDE")),
        ({"team_id": None, "is_stranger": True}, (False, "")),
        ({"is_restricted": True}, (False, "")),
        ({"is_ultra_restricted": True}, (False, "")),
        ({"deleted": True}, (False, "")),
    ],
)
async def test_only_full_members_are_members_on_every_path(
    slack, adapter, inbox, wait_for_acks, question, user_fields, expected
):
    slack.user_fields["eve"] = user_fields
    await slack.mention("eve", "ops", "file", file=("a.txt", "text/plain", b"a"))
    await slack.write("eve", question.chat, "all", thread=question.id, subtype="thread_broadcast")
    await slack.dm("eve", "direct")
    await slack.command("eve", "ops", "deploy")
    await slack.click("eve", question, "Yes")
    await wait_for_acks()
    [thread] = [page async for page in adapter.history(Address(question.chat[6:], question.id), 0)]
    [mentions] = [page async for page in adapter.read_mentions(question.chat[6:], 0)]
    events = [*inbox.messages, *inbox.clicks, *thread, *mentions]
    assert [(event.member, event.server) for event in events] == [expected] * 8
    assert slack.requests["users.info"] == 1


@pytest.mark.parametrize("error", ["user_not_found", "user_not_visible", "missing_scope"])
async def test_a_refused_lookup_admits_nobody(slack, wait_for_acks, caplog, error):
    slack.fail("users.info", error)
    await slack.dm("ada", "hi")
    message = await wait_for_acks()
    assert (message.text, message.member, message.server) == ("hi", False, "")
    assert error in caplog.text


@pytest.mark.parametrize("fault", ["error", "drop", 0, "accesslimited"])
async def test_a_transient_failure_loses_and_reorders_nothing(slack, inbox, wait_for_acks, fault):
    slack.fail("users.info", fault, fault)
    for text in "abc":
        await slack.dm("ada", text)
    await wait_for_acks()
    assert [(m.text, m.member) for m in inbox.messages] == [("a", True), ("b", True), ("c", True)]


async def test_history_commands_and_clicks_retry_the_lookup(
    slack, adapter, inbox, wait_for_acks, question
):
    slack.fail("users.info", "error")
    await slack.command("ada", "ops", "deploy")
    assert (await wait_for_acks()).member
    slack.fail("users.info", "error")
    await slack.click("ben", question, "Yes")
    await wait_for_acks()
    assert inbox.clicks[0].member
    slack.fail("users.info", "error")
    chat = slack.dm_id("kim")[6:]
    slack.store(chat, {"user": slack.person_id("kim")[6:], "text": "missed"}, None)
    [[message]] = [page async for page in adapter.history(Address(chat, direct=True), 0)]
    assert (message.text, message.member) == ("missed", True)


async def test_a_command_or_click_that_cannot_be_checked_gets_a_notice(
    slack, inbox, wait_for_acks, question, monkeypatch
):
    monkeypatch.setattr(dispatcher, "INTERACTION_TIMEOUT_SECONDS", 0.05)
    slack.fail("users.info", 30, 30)
    await slack.command("ada", "ops", "deploy")
    await slack.click("ben", question, "Yes")
    await slack.until(lambda: len(slack.notices) == 2)
    assert await wait_for_acks() is None
    assert not inbox.clicks
    assert dict(slack.notices) == dict.fromkeys(["ada", "ben"], dispatcher.LOOKUP_FAILED_NOTICE)


@pytest.fixture
def expired_cache(monkeypatch):
    monkeypatch.setattr(directory, "USER_TTL_SECONDS", 0)


async def test_a_demotion_applies_once_the_cache_expires(expired_cache, slack, wait_for_acks):
    await slack.dm("ada", "one")
    assert (await wait_for_acks()).member
    slack.user_fields["ada"] = {"is_restricted": True}
    await slack.dm("ada", "two")
    assert not (await wait_for_acks()).member
