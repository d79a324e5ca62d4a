import json
from urllib.parse import parse_qs, urlsplit

import pytest

from hellig import chat
from hellig.chat import Command, ConfigError, Needs
from hellig_slack import SlackAdapter
from tests.fakes.slack_api import APP_TOKEN, BOT_TOKEN
from tests.fakes.slack_rules import SCOPES

COMMANDS = [Command(name, "Does it", ("env",)) for name in ("deploy", "status", "remind", "Ünï")]
NEEDS = Needs(name="Ops Bot", commands=COMMANDS, files=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"SLACK_BOT_TOKEN": ""}, "SLACK_BOT_TOKEN is not set"),
        ({"SLACK_APP_TOKEN": " "}, "SLACK_APP_TOKEN is not set.*SLACK_SIGNING_SECRET"),
        ({"SLACK_BOT_TOKEN": APP_TOKEN}, "SLACK_BOT_TOKEN holds an app-level token"),
        ({"SLACK_APP_TOKEN": BOT_TOKEN}, "SLACK_APP_TOKEN holds a bot token.*App-Level Tokens"),
        ({"SLACK_BOT_TOKEN": "xoxp-loopback"}, "holds a user token"),
        ({"SLACK_BOT_TOKEN": "xoxb-loopback\nx"}, "no token has"),
        ({"SLACK_APP_TOKEN": "", "SLACK_SIGNING_SECRET": BOT_TOKEN}, "SECRET holds a bot token"),
        ({"SLACK_BOT_TOKEN": "xoxb-loopback-old"}, "rejected SLACK_BOT_TOKEN.*OAuth"),
        ({"SLACK_APP_TOKEN": "xapp-loopback-old"}, "rejected SLACK_APP_TOKEN.*connections:write"),
        ({"SLACK_API_URL": "127.0.0.1/api"}, "SLACK_API_URL is not"),
    ],
)
async def test_a_bad_setting_is_named_and_never_shown(slack, changes, message):
    with pytest.raises(ConfigError, match=message) as raised:
        adapter = SlackAdapter(slack.env | changes)
        try:
            await adapter.open()
        finally:
            await adapter.close()
    assert "loopback" not in str(raised.value)


async def test_it_has_every_optional_ability(adapter):
    abilities = "Edits Streams ShowsTyping KeepsHistory Downloads LooksUp TakesWebhooks HelpsSetUp"
    assert all(isinstance(adapter, getattr(chat, name)) for name in abilities.split())
    assert isinstance(adapter, chat.SupportsMentionHistory)


def get_manifest(needs, settings):
    guide = SlackAdapter.guide(needs, settings)
    link = next(line for line in guide.splitlines() if line.startswith("https://"))
    linked = json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0])
    assert linked == json.loads(guide[guide.index("\n{") :])
    return linked


def test_the_manifest_asks_for_what_the_app_needs():
    app = get_manifest(NEEDS, {})
    assert set(app["oauth_config"]["scopes"]["bot"]) == SCOPES
    assert [each["command"] for each in app["features"]["slash_commands"]] == ["/hellig", "/deploy"]
    assert app["settings"]["socket_mode_enabled"]
    assert "channel_id_changed" in app["settings"]["event_subscriptions"]["bot_events"]
    app = get_manifest(Needs(name="x", commands=[], files=False), {"SLACK_SIGNING_SECRET": "s"})
    assert set(app["oauth_config"]["scopes"]["bot"]) == SCOPES - {"files:read"}
    assert app["settings"]["event_subscriptions"]["request_url"].endswith("/slack/events")
    assert not app["settings"]["socket_mode_enabled"]


async def list_problems(settings):
    findings = await SlackAdapter(settings).diagnose(NEEDS)
    return [(each.level, f"{each.text} {each.fix}") for each in findings if each.level != "ok"]


async def test_a_sound_app_is_diagnosed_without_a_socket(slack):
    assert await list_problems(slack.env) == []
    assert len(slack.events.tickets) == 1  # Issued, and never used.


async def test_each_missing_scope_comes_with_its_fix(slack):
    slack.scopes -= {"chat:write", "users:read", "im:write"}
    (first, posting), (second, names), (third, dms) = await list_problems(slack.env)
    assert (first, second, third) == ("failure", "failure", "warning")
    assert "Add chat:write" in posting
    assert "Add users:read" in names
    assert "Add im:write" in dms


async def test_a_rejected_token_and_an_outage_are_failures(slack):
    [(level, text)] = await list_problems(slack.env | {"SLACK_APP_TOKEN": "xapp-old"})
    assert level == "failure"
    assert "App-Level Tokens" in text
    slack.fail("auth.test", "error")
    [(level, text)] = await list_problems(slack.env)
    assert level == "failure"
    assert "HTTP 500" in text
