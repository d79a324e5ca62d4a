import asyncio
import json
import time

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestClient, TestServer

from hellig.chat import Address, Button, Field, FieldValue, Form, FormResult
from hellig_slack import SlackAdapter
from tests.fakes.slack import FakeSlack
from tests.fakes.slack_events import signed

PATH = "/slack/events"
EVENT = {"type": "message", "channel": "D1", "user": "U1", "ts": "1.000001", "text": "hi"}
BODY = json.dumps({"type": "event_callback", "event": EVENT}).encode()


@pytest.fixture
async def slack():
    slack = FakeSlack(http=True)
    await slack.start()
    yield slack
    await slack.stop()
    assert slack.violations == []


@pytest.fixture
async def send(slack, adapter, inbox):
    app = web.Application()
    app.add_routes(web.post(path, handler) for path, handler in adapter.webhooks(inbox).items())
    async with TestClient(TestServer(app)) as client:
        slack.request_url = str(client.make_url(PATH))

        def send(body, headers):
            return client.post(
                PATH, data=body, headers=headers | {"Content-Type": "application/json"}
            )

        yield send


async def test_events_commands_and_clicks_share_one_path(
    slack, adapter, inbox, wait_for_acks, create_post, send
):
    await slack.dm("ada", "hé & co")
    assert (await wait_for_acks()).text == "hé & co"
    await slack.command("ada", "ops", "deploy", note="payload=1")
    assert (await wait_for_acks()).text == '/deploy note="payload=1"'
    inbox.notice = "Too late."
    question = create_post("Go?", buttons=(Button("Yes", "t1"),))
    await adapter.send(Address(slack.channel_id("ops")[6:]), question)
    await slack.click("ada", slack.shown[0], "Yes")
    await slack.until(lambda: slack.notices and not slack.events.unacked)
    assert [click.token for click in inbox.clicks] == ["t1"]
    assert slack.requests["apps.connections.open"] == 0


async def test_a_forms_errors_are_the_body_of_the_response(
    slack, adapter, inbox, create_post, send
):
    question = create_post("Go?", buttons=(Button("Open form", "t1"),))
    await adapter.send(Address(slack.channel_id("ops")[6:]), question)
    await slack.click("ada", slack.shown[0], "Open form")
    (click,) = await slack.until(lambda: inbox.clicks)
    field = Field(name="rate", label="Rate", type="float")
    form = Form(token="t1", title="Rates", fields=(field,), values={"rate": FieldValue()})
    await adapter.open_form(click, form)
    inbox.form_result = FormResult(errors={"rate": "Too high."})
    await slack.submit(modal := slack.modals[0], {"Rate": "1.234"})
    assert await slack.until(lambda: modal.errors) == {"Rate": "Too high."}
    assert inbox.submissions[0][1] == {"rate": FieldValue("1.234", is_normalized=True)}


async def test_an_unsigned_ssl_check_gets_200_and_dispatches_nothing(slack, inbox, send):
    command = {"command": "/deploy", "channel_id": "D1", "user_id": "U1"}
    async with ClientSession() as session:
        for form, expected_status in (command | {"ssl_check": "1"}, 200), (command, 401):
            async with session.post(slack.request_url, data=form) as response:
                assert response.status == expected_status
    assert not inbox.messages


async def test_the_url_is_verified(send):
    body = b'{"type": "url_verification", "challenge": "abc"}'
    assert await (await send(body, signed(body))).json() == {"challenge": "abc"}


@pytest.mark.parametrize(
    "headers",
    [
        dict,
        lambda: signed(BODY, secret="other"),
        lambda: signed(b"{}"),
        lambda: signed(BODY, at=time.time() - 400),
    ],
    ids=["unsigned", "wrong secret", "altered", "replayed"],
)
async def test_a_bad_signature_is_refused(send, inbox, headers):
    assert (await send(BODY, headers())).status == 401
    assert not inbox.messages


@pytest.mark.parametrize("body", [b"{", b"[1]", b'{"event": 1}'])
async def test_a_malformed_body_is_refused(send, body):
    assert (await send(body, signed(body))).status == 400


async def test_200_means_stored(send, inbox):
    async def raise_disk_full():
        await asyncio.sleep(0)
        raise OSError("disk full")

    inbox.storing = raise_disk_full
    assert (await send(BODY, signed(BODY))).status == 503
    inbox.storing = None
    assert (await send(BODY, signed(BODY))).status == 200
    assert [message.text for message in inbox.messages] == ["hi"]


async def test_socket_mode_opens_no_path(slack, inbox):
    assert SlackAdapter(slack.env | {"SLACK_APP_TOKEN": "xapp-1"}).webhooks(inbox) == {}
