import asyncio
import json

import pytest

from hellig.errors import ConfigError
from hellig.settings import configured_platforms
from hellig_slack import SlackAdapter
from tests.cli.conftest import command
from tests.fakes.slack_oauth import FakeSlackApp, fetch_page
from tests.workspaces.conftest import Replica, create_bot


@pytest.fixture
async def slack():
    async with FakeSlackApp(http=True) as server:
        yield server


async def test_manifest_has_the_scopes_that_an_installation_requests(slack, tmp_path):
    redirect_uri = "https://bot.example.org/bot/slack/oauth_redirect"
    output = command(
        "setup", "slack", SLACK_INSTALL_ALLOW="T1", SLACK_REDIRECT_URI=redirect_uri
    ).output
    manifest = json.loads(output[output.index("\n{") :])
    events = manifest["settings"]["event_subscriptions"]
    assert manifest["oauth_config"]["redirect_urls"] == [redirect_uri]
    assert events["request_url"] == "https://bot.example.org/bot/slack/events"
    assert {"app_uninstalled", "tokens_revoked", "message.im"} <= set(events["bot_events"])
    assert manifest["settings"]["org_deploy_enabled"]
    replica = await Replica(slack, str(tmp_path / "hellig.db"), create_bot(), {}).start()
    try:
        workspace = await replica.install("T1")
        response = await fetch_page(f"{replica.url}/slack/install", {"team": "T1"})
    finally:
        await replica.stop()
    assert workspace.scopes == set(manifest["oauth_config"]["scopes"]["bot"])
    assert response.headers["Location"].endswith("&team=T1")


@pytest.mark.parametrize(
    ("settings", "exit_code", "expected"),
    [
        ({"SLACK_INSTALL_ALLOW": "t1, slack:T2"}, 0, "T1, T2 may install"),
        ({}, 0, "no workspace may install"),
        ({"SLACK_CLIENT_SECRET": "wrong-secret"}, 1, "Slack rejected SLACK_CLIENT_SECRET"),
        ({"HELLIG_ENCRYPTION_KEY": ""}, 1, "HELLIG_ENCRYPTION_KEY is not set"),
    ],
)
async def test_doctor_checks_the_oauth_settings(slack, settings, exit_code, expected):
    result = await asyncio.to_thread(command, "doctor", "app.py", **slack.env | settings)
    assert expected in result.output
    assert result.exit_code == exit_code


async def test_doctor_checks_the_key_against_the_store(slack, tmp_path):
    replica = await Replica(slack, str(tmp_path / "hellig.db"), create_bot(), {}).start()
    await replica.install("T1")
    await replica.stop()
    for key, exit_code in ((slack.env["HELLIG_ENCRYPTION_KEY"], 0), ("wrong-key-" * 4, 1)):
        settings = slack.env | {"HELLIG_ENCRYPTION_KEY": key}
        result = await asyncio.to_thread(command, "doctor", "app.py", **settings)
        assert ("does not decrypt" in result.output) == result.exit_code == exit_code


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SLACK_CLIENT_SECRET", ""),
        ("HELLIG_ENCRYPTION_KEY", "short"),
        ("SLACK_INSTALL_ALLOW", "acme.slack.com"),
        ("SLACK_INSTALL_ALLOW", "engineering"),
        ("SLACK_REDIRECT_URI", "https://bot.example.org"),
    ],
)
async def test_invalid_setting_is_named(slack, name, value):
    with pytest.raises(ConfigError, match=name):
        SlackAdapter(slack.env | {name: value})


async def test_client_id_for_the_apps_own_use_turns_nothing_on():
    settings = {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "secret"}
    assert configured_platforms(settings) == []
    tokens = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
    assert SlackAdapter(settings | tokens).installer is None
