"""A minimal bot on each SDK: `host.py PLATFORM [attached]`.

Its handler ignores every message but `cpu`, to which it replies with the process's CPU time.
That is the worst case for Hellig's overhead, since a real handler does more.
"""

import asyncio
import os
import sys
import time
from pathlib import Path
from typing import Any

lazy import discord
lazy import yarl
lazy from discord.ext import commands
lazy from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
lazy from slack_bolt.async_app import AsyncApp
lazy from slack_sdk.web.async_client import AsyncWebClient
lazy from telegram.ext import Application, MessageHandler, filters

lazy from hellig import Bot


def attach_if_requested(app: object) -> None:
    if "attached" in sys.argv:
        Bot(flows=Path(__file__).with_name("hi.flow")).attach_app(app)


async def serve_slack() -> None:
    client = AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=os.environ["SLACK_API_URL"])
    attach_if_requested(app := AsyncApp(client=client))

    @app.event("message")
    async def handle_message(event: dict[str, str], say: Any) -> None:
        if event["text"] == "cpu":
            await say(str(time.process_time()))

    await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).start_async()


async def serve_discord() -> None:
    discord.http.Route.BASE = os.environ["DISCORD_API_URL"]
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(os.environ["DISCORD_GATEWAY_URL"])
    intents = discord.Intents.default()
    intents.message_content = True
    attach_if_requested(client := commands.Bot("$", intents=intents))

    @client.listen("on_message")
    async def handle_message(message: discord.Message) -> None:
        if message.content == "cpu":
            await message.channel.send(str(time.process_time()))

    await client.start(os.environ["DISCORD_BOT_TOKEN"])


async def serve_telegram() -> None:
    builder = Application.builder().token(os.environ["TELEGRAM_BOT_TOKEN"])
    attach_if_requested(app := builder.base_url(f"{os.environ['TELEGRAM_API_URL']}/bot").build())

    async def handle_message(update: Any, _: object) -> None:
        if update.message.text == "cpu":
            await update.effective_chat.send_message(str(time.process_time()))

    app.add_handler(MessageHandler(filters.TEXT, handle_message))
    async with app:
        await app.updater.start_polling()
        await app.start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    servers = {"slack": serve_slack, "discord": serve_discord, "telegram": serve_telegram}
    asyncio.run(servers[sys.argv[1]]())
