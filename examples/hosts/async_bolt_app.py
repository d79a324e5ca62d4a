"""An async Bolt app with a durable flow. Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, and run this.

In a DM, `ping` is the app's own, `!lunch` is Hellig's, and `hungry` starts the flow from the app.
"""

import asyncio
import os

from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from hellig import Bot, Context

bot = Bot()


@bot.flow(description="Order lunch")
async def lunch(ctx: Context) -> None:
    dish = await ctx.ask("What would you like?")
    size = await ctx.ask("Which size?", choices=["Small", "Large"])
    await ctx.say(f"Ordered: {dish} ({size})")


api_url = os.environ.get("SLACK_API_URL", AsyncWebClient.BASE_URL)
app = AsyncApp(client=AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=api_url))
bot.attach_app(app)


@app.message("^ping$")
async def reply_to_ping(say):
    await say("pong")


@app.message("^hungry$")
async def start_lunch(event):
    await bot.start("lunch", chat=f"slack:{event['user']}")


@app.event("message")
async def ignore_other_messages():
    pass


async def main() -> None:
    handler = AsyncSocketModeHandler(app)
    try:
        await handler.start_async()
    finally:
        await handler.close_async()  # Hellig finishes its current steps here.


if __name__ == "__main__":
    asyncio.run(main())
