"""The same small bot on each SDK, with a Hellig `Bot` attached.

It records what reaches it in `received`. `launch` starts a flow, and `menu` posts its own button.
"""

import asyncio
import socket
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import discord
from aiohttp import web
from discord.ext import commands
from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient
from telegram import InlineKeyboardButton, InlineKeyboardMarkup
from telegram.ext import Application, CallbackQueryHandler, MessageHandler, filters

from tests.fakes.slack_events import SIGNING_SECRET

BUTTON_TOKEN = "0123456789ab:0"  # It has the shape of Hellig's tokens.
SLACK_BUTTON = {
    "type": "button",
    "action_id": "own",
    "value": BUTTON_TOKEN,
    "text": {"type": "plain_text", "text": "Own"},
}
SLACK_MENU = [
    {"type": "section", "text": {"type": "plain_text", "text": "Menu"}},
    {"type": "actions", "elements": [SLACK_BUTTON]},
]


class Host:
    def __init__(self, platform, bot, received):
        self.platform, self.bot, self.received, self.env = platform, bot, received, platform.env

    async def start(self):
        self.create_app()
        await self.connect()


class BoltSocket(Host):
    platform_name = "slack"

    def create_app(self):
        client = WebClient(self.env["SLACK_BOT_TOKEN"], base_url=self.env["SLACK_API_URL"])
        app = App(client=client, signing_secret=SIGNING_SECRET)
        self.attachment = self.bot.attach_app(app)

        @app.event("message")
        def handle_message(event, say):
            self.received.append(event["text"])
            if event["text"] == "launch":
                asyncio.run(self.bot.start("intro", chat=f"slack:{event['user']}"))
            elif event["text"] == "menu":
                say("Menu", blocks=SLACK_MENU)

        @app.action("own")
        @app.command("/ping")
        def handle_interaction(ack, body):
            self.received.append(body.get("command", "click"))
            ack()

        app.event("app_mention")(lambda: None)
        return app

    async def start(self):
        app = await asyncio.to_thread(self.create_app)
        self.handler = SocketModeHandler(app, self.env["SLACK_APP_TOKEN"])
        await asyncio.to_thread(self.handler.connect)

    async def stop(self):
        await asyncio.to_thread(self.handler.close)


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class BoltWsgi(BoltSocket):
    async def start(self):
        handler = SlackRequestHandler(await asyncio.to_thread(self.create_app))
        self.server = make_server("127.0.0.1", 0, handler, handler_class=QuietHandler)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.platform.request_url = f"http://127.0.0.1:{self.server.server_port}/slack/events"

    async def stop(self):
        self.platform.request_url = ""
        await asyncio.to_thread(self.server.shutdown)
        self.server.server_close()
        await asyncio.wrap_future(self.attachment.stop())


class AsyncBoltSocket(Host):
    platform_name = "slack"

    def create_app(self):
        client = AsyncWebClient(self.env["SLACK_BOT_TOKEN"], base_url=self.env["SLACK_API_URL"])
        app = AsyncApp(client=client, signing_secret=SIGNING_SECRET)
        self.bot.attach_app(app)

        @app.event("message")
        async def handle_message(event, say):
            self.received.append(event["text"])
            if event["text"] == "launch":
                await self.bot.start("intro", chat=f"slack:{event['user']}")
            elif event["text"] == "menu":
                await say("Menu", blocks=SLACK_MENU)

        @app.event("app_mention")
        async def ignore_mention():
            pass

        @app.action("own")
        @app.command("/ping")
        async def handle_interaction(ack, body):
            self.received.append(body.get("command", "click"))
            await ack()

        return app

    async def start(self):
        self.handler = AsyncSocketModeHandler(self.create_app(), self.env["SLACK_APP_TOKEN"])
        await self.handler.connect_async()

    async def stop(self):
        await self.handler.close_async()


class AsyncBoltHttp(AsyncBoltSocket):
    async def start(self):
        self.runner = web.AppRunner(self.create_app().web_app())
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        port = self.runner.addresses[0][1]
        self.platform.request_url = f"http://127.0.0.1:{port}/slack/events"

    async def stop(self):
        self.platform.request_url = ""
        await self.runner.cleanup()


class DiscordBot(Host):
    platform_name = "discord"

    def create_app(self):
        intents = discord.Intents.default()
        intents.message_content = True
        client = self.client = commands.Bot("$", intents=intents, guild_ready_timeout=0.01)
        self.bot.attach_app(client)

        @client.event
        async def setup_hook():
            await client.tree.sync()

        @client.event
        async def on_message(message):
            if message.author.bot:
                return
            self.received.append(message.content)
            if message.content == "launch":
                await self.bot.start("intro", chat=f"discord:{message.author.id}")
            elif message.content == "menu":
                button = discord.ui.Button(label="Own", custom_id=BUTTON_TOKEN)
                button.callback = handle_click
                await message.channel.send("Menu", view=discord.ui.View().add_item(button))

        async def handle_click(interaction):
            self.received.append("click")
            await interaction.response.defer()

        @client.command()
        async def balance(context):
            pass

        @client.tree.command(description="Ping")
        async def ping(interaction):
            self.received.append("/ping")
            await interaction.response.send_message("pong", ephemeral=True)

    async def connect(self):
        await self.client.login(self.env["DISCORD_BOT_TOKEN"])
        self.connection = asyncio.create_task(self.client.connect())
        await self.client.wait_until_ready()

    async def stop(self):
        await self.client.close()
        await self.connection


class TelegramPolling(Host):
    platform_name = "telegram"

    def create_app(self):
        builder = Application.builder().token(self.env["TELEGRAM_BOT_TOKEN"])
        app = self.app = builder.base_url(f"{self.env['TELEGRAM_API_URL']}/bot").build()
        self.bot.attach_app(app)

        async def handle_message(update, context):
            self.received.append(text := update.message.text)
            if text == "launch":
                await self.bot.start("intro", chat=f"telegram:{update.effective_user.id}")
            elif text == "menu":
                button = InlineKeyboardButton("Own", callback_data=BUTTON_TOKEN)
                markup = InlineKeyboardMarkup([[button]])
                await update.effective_chat.send_message("Menu", reply_markup=markup)

        async def handle_click(update, context):
            self.received.append("click")
            await update.callback_query.answer()

        app.add_handler(MessageHandler(filters.ALL, handle_message))
        app.add_handler(CallbackQueryHandler(handle_click))

    async def connect(self):
        await self.app.initialize()
        await self.start_updater()
        await self.app.start()

    async def start_updater(self):
        await self.app.updater.start_polling()

    async def stop(self):
        await self.app.updater.stop()
        await self.app.stop()
        await self.app.shutdown()


class TelegramWebhook(TelegramPolling):
    async def start_updater(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/hook"
        await self.app.updater.start_webhook(
            "127.0.0.1", port, "hook", webhook_url=url, secret_token="webhook-secret"
        )


HOSTS = {
    "bolt-socket": BoltSocket,
    "bolt-wsgi": BoltWsgi,
    "async-bolt-socket": AsyncBoltSocket,
    "async-bolt-http": AsyncBoltHttp,
    "discord": DiscordBot,
    "telegram-polling": TelegramPolling,
    "telegram-webhook": TelegramWebhook,
}
