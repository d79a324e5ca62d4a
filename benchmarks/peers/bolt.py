"""A bare Bolt bot on Socket Mode. Its state is a dict, which a restart loses."""

import os

import aiohttp
import uvloop
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp, AsyncSay
from slack_sdk.web.async_client import AsyncWebClient

QUESTIONS = ("Name?", "City?", "Colour?")
answers: dict[str, list[str]] = {}


async def on_message(event: dict[str, str], say: AsyncSay) -> None:
    chat, text = event["channel"], event["text"]
    if chat in answers:
        answers[chat].append(text)
    elif text == "hi":
        answers[chat] = []
    else:
        return
    if len(answers[chat]) < len(QUESTIONS):
        await say(QUESTIONS[len(answers[chat])])
    else:
        await say("Done: " + ", ".join(answers.pop(chat)))


async def main() -> None:
    # Without a shared session, the SDK opens a connection for each request.
    async with aiohttp.ClientSession() as session:
        client = AsyncWebClient(
            os.environ["SLACK_BOT_TOKEN"], base_url=os.environ["SLACK_API_URL"], session=session
        )
        app = AsyncApp(client=client)
        app.event("message")(on_message)
        await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).start_async()


uvloop.run(main())
