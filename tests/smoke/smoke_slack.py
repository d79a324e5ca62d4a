"""A conversation in a thread, against emulate's Web API.

emulate has no way to subscribe to its events, so the messages that it stores for a person are
signed here and passed on unchanged.
"""

import json

from tests.fakes.slack_events import SIGNING_SECRET, signed
from tests.http.conftest import port  # noqa: F401
from tests.smoke.conftest import stand_in, wait_for_post

BOT, ADA = "xoxb-smoke", "xoxp-ada"
SEED = {
    "slack": {
        "users": [{"name": "ada"}, {"name": "hellig"}],
        "tokens": [
            {"token": BOT, "user": "hellig", "type": "bot", "bot_id": "B1"},
            {"token": ADA, "user": "ada", "type": "user"},
        ],
    }
}


async def test_a_conversation_in_a_thread(serve, port):  # noqa: F811
    async with stand_in("slack", SEED) as (url, http):

        async def call(method, token=ADA, **body):
            headers = {"Authorization": f"Bearer {token}"}
            async with http.post(f"{url}/api/{method}", json=body, headers=headers) as response:
                answer = await response.json()
            assert answer["ok"], answer
            return answer

        async def ada(text, **where):
            sent = await call("chat.postMessage", channel=channel, text=text, **where)
            event = sent["message"] | {"channel": channel}
            envelope = {"type": "event_callback", "team_id": me["team_id"], "event": event}
            body = json.dumps(envelope).encode()
            headers = signed(body) | {"Content-Type": "application/json"}
            await http.post(f"http://127.0.0.1:{port}/slack/events", data=body, headers=headers)
            return sent["ts"]

        async def posts():
            messages = (await call("conversations.replies", channel=channel, ts=root))["messages"]
            return [message for message in messages if message["user"] == me["user_id"]]

        me = await call("auth.test", BOT)
        channel = (await call("conversations.create", name="ops"))["channel"]["id"]
        await call("conversations.join", BOT, channel=channel)
        settings = {"SLACK_BOT_TOKEN": BOT, "SLACK_API_URL": f"{url}/api/"}
        settings |= {"SLACK_SIGNING_SECRET": SIGNING_SECRET, "HELLIG_HTTP": str(port)}
        async with serve(settings):
            root = await ada(f"<@{me['user_id']}> intro")
            await wait_for_post(posts, "Name?")
            await ada("Ada", thread_ts=root)
            await wait_for_post(posts, "City?")
            await ada("Oslo", thread_ts=root)
            await wait_for_post(posts, "Ada lives in Oslo.")
            assert len(await posts()) == 3
