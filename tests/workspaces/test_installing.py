import asyncio
import logging
import time

import pytest
import uvicorn
from fastapi import FastAPI

from hellig.errors import ConfigError
from hellig_slack.oauth.encryption import create_cipher
from tests.fakes.slack_api import BOT_TOKEN, TEAM
from tests.fakes.slack_oauth import ENCRYPTION_KEY, fetch_page
from tests.workspaces.conftest import create_bot, find_free_port, wait_for_text

OTHER_KEY = "another-encryption-key-0123456789ab"
WITHOUT_OAUTH = dict.fromkeys(["SLACK_CLIENT_ID", "SLACK_INSTALL_ALLOW"], "")


@pytest.mark.parametrize("transport", ["http", "socket"])
async def test_installed_workspace_is_served_across_a_restart(serve, caplog):
    caplog.set_level(logging.DEBUG)
    replica = await serve()
    acme = await replica.install("T1")
    await acme.command("ada", None, "color")
    question = await wait_for_text(acme, "Which?")
    assert b"xox" not in (await replica.read_records())["T1"]
    await replica.stop()
    await serve()
    await acme.click("ada", question, "blue")
    await wait_for_text(acme, "Chose blue")
    assert "-issued-" not in caplog.text


async def test_answer_sent_during_downtime_is_read_from_history(serve, slack):
    replica = await serve()
    acme = await replica.install("T1")
    await acme.dm("ada", "color")
    await wait_for_text(acme, "Which?")
    await replica.stop()
    slack.request_url, slack.retry_delays = "", ()
    await acme.dm("ada", "red")
    await serve()
    await wait_for_text(acme, "Chose red")


async def test_state_is_refused_if_forged_foreign_expired_or_reused(serve, slack):
    replica, acme = await serve(), slack.add_workspace("T1")
    url = f"{replica.url}/slack/oauth_redirect"
    query, cookie = await slack.begin_installation(acme, replica.url)
    second_query, other_cookie = await slack.begin_installation(acme, replica.url)
    cipher = create_cipher([ENCRYPTION_KEY], "hellig slack state")
    expired = cipher.encrypt_at_time(bytes(32), int(time.time()) - 601).decode()

    async def redirect_with_state(state, code=query["code"]):
        response = await fetch_page(
            url, {"code": code, "state": state}, f"slack-app-oauth-state={state}"
        )
        return response.status

    for state in ("", "forged", "förged", query["state"][:-8], expired):
        assert await redirect_with_state(state) == 400
    assert (await fetch_page(url, query)).status == 400
    assert (await fetch_page(url, query, other_cookie)).status == 400
    assert await replica.read_records() == {}
    responses = await asyncio.gather(*(fetch_page(url, query, cookie) for _ in range(3)))
    assert sorted(response.status for response in responses) == [200, 400, 400]
    for state in (query["state"], f"{query['state']}="):
        assert await redirect_with_state(state, second_query["code"]) == 400
    assert len(slack.tokens) == 1


@pytest.mark.parametrize("allowed", ["", "T2, e9"])
async def test_unlisted_workspace_is_refused_and_its_token_revoked(serve, slack, allowed):
    replica, acme = await serve(SLACK_INSTALL_ALLOW=allowed), slack.add_workspace("T1")
    assert (await slack.install(acme, replica.url)).status == 403
    assert list(slack.tokens.values()) == [(acme, "token_revoked")]
    await acme.dm("ada", "ping")
    await replica.wait_until_idle()
    assert (await replica.read_records(), acme.shown) == ({}, [])


async def test_failed_exchange_stores_nothing(serve, slack):
    replica, acme = await serve(), slack.add_workspace("T1")
    slack.fail("oauth.v2.access", "invalid_code", "internal_error")
    assert [(await slack.install(acme, replica.url)).status for _ in range(2)] == [400, 502]
    assert await replica.read_records() == {}
    assert "&lt;T1&gt;" in await (await slack.install(acme, replica.url)).text()


@pytest.mark.parametrize("event", ["app_uninstalled", "tokens_revoked"])
async def test_uninstall_deletes_only_that_token_and_a_reinstall_resumes(serve, event):
    replica = await serve()
    acme, beta = await replica.install("T1"), await replica.install("T2")
    await acme.dm("ada", "color")
    await wait_for_text(acme, "Which?")
    acme.revoke_tokens()
    await acme.send_revocation(event)
    await replica.wait_until_idle()
    assert list(await replica.read_records()) == ["T2"]
    with pytest.raises(ValueError, match="not installed in T1"):
        await replica.bot.start("ping", chat=acme.qualify_id(acme.person_id("ada")))
    await beta.dm("ada", "ping")
    await wait_for_text(beta, "pong")
    await replica.install("T1")
    await acme.send_revocation(event, age=5)  # A redelivery.
    await replica.wait_until_idle()
    await acme.dm("ada", "red")
    await wait_for_text(acme, "Chose red")


async def test_wrong_key_stops_the_start_and_previous_key_reencrypts(serve):
    replica = await serve()
    acme = await replica.install("T1")
    records = await replica.read_records()
    await replica.stop()
    with pytest.raises(ConfigError, match="HELLIG_ENCRYPTION_KEY does not decrypt"):
        await serve(HELLIG_ENCRYPTION_KEY=OTHER_KEY)
    replica = await serve()
    assert await replica.read_records() == records
    await replica.stop()
    keys = {"HELLIG_ENCRYPTION_KEY": OTHER_KEY, "HELLIG_ENCRYPTION_KEY_PREVIOUS": ENCRYPTION_KEY}
    await (await serve(**keys)).stop()
    await serve(HELLIG_ENCRYPTION_KEY=OTHER_KEY)
    await acme.dm("ada", "ping")
    await wait_for_text(acme, "pong")


@pytest.mark.parametrize("keeps_token", [True, False])
async def test_single_workspace_store_keeps_its_ids(serve, slack, keeps_token):
    home = slack.add_workspace(TEAM)
    replica = await serve(SLACK_BOT_TOKEN=BOT_TOKEN, **WITHOUT_OAUTH)
    await home.dm("ada", "color")
    await wait_for_text(home, "Which?")
    await replica.stop()
    replica = await serve(SLACK_BOT_TOKEN=BOT_TOKEN if keeps_token else "")
    acme = await replica.install("T1")
    if not keeps_token:
        home.revoke_tokens()
        await replica.install(TEAM)
    await home.dm("ada", "red")
    await wait_for_text(home, "Chose red")
    for workspace, prefix in ((home, "slack"), (acme, "slack@T1")):
        await workspace.dm("ada", "ping")
        await wait_for_text(workspace, f"pong {prefix}:U")
    with pytest.raises(ValueError, match="begin with slack:"):
        await replica.bot.start("ping", chat=f"slack@{TEAM}:U1")


async def test_organization_wide_installation_serves_its_members(serve):
    replica = await serve(SLACK_INSTALL_ALLOW="E1")
    org = await replica.install("T1", enterprise="E1", is_org_install=True)
    single = await replica.install("T2", enterprise="E1")
    assert list(await replica.read_records()) == ["E1", "T2"]
    org.user_fields["ada"] = {"team_id": "T9", "enterprise_user": {"enterprise_id": "E1"}}
    for workspace in (org, single):
        await workspace.command("ada", None, "color")
        await workspace.click("ada", await wait_for_text(workspace, "Which?"), "red")
        await wait_for_text(workspace, "Chose red")
        await workspace.dm("ada", "ping")
        await wait_for_text(workspace, f"pong {workspace.prefix}:U")


async def test_install_below_an_asgi_prefix(slack, store_url):
    bot, app, port = create_bot(), FastAPI(), find_free_port()
    app.mount("/bot", bot.create_asgi_app())
    url = f"http://127.0.0.1:{port}/bot"
    settings = slack.env | {
        "HELLIG_STORE": store_url,
        "SLACK_INSTALL_ALLOW": "T1",
        "SLACK_REDIRECT_URI": f"{url}/slack/oauth_redirect",
    }
    server = uvicorn.Server(uvicorn.Config(app, port=port, lifespan="off", log_config=None))
    async with bot.run_in_background(settings), asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve())
        while not server.started:
            await asyncio.sleep(0.005)
        acme = slack.add_workspace("T1")
        assert (await slack.install(acme, url)).status == 200
        slack.request_url = f"{url}/slack/events"
        await acme.dm("ada", "ping")
        await wait_for_text(acme, "pong slack@T1:U")
        server.should_exit = True
