"""A Bolt app with a durable flow. Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, and run this file.

In a DM, `ping` is the app's own, `!lunch` is Hellig's, and `hungry` starts the flow from the app.
"""

import asyncio
import os

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient

from hellig import Bot, Context

bot = Bot()


@bot.flow(description="Order lunch")
async def lunch(ctx: Context) -> None:
    dish = await ctx.ask("What would you like?")
    size = await ctx.ask("Which size?", choices=["Small", "Large"])
    await ctx.say(f"Ordered: {dish} ({size})")


api_url = os.environ.get("SLACK_API_URL", WebClient.BASE_URL)
app = App(client=WebClient(os.environ["SLACK_BOT_TOKEN"], base_url=api_url))
bot.attach_app(app)


@app.message("^ping$")
def reply_to_ping(say):
    say("pong")


@app.message("^hungry$")
def start_lunch(event):
    asyncio.run(bot.start("lunch", chat=f"slack:{event['user']}"))


@app.event("message")
def ignore_other_messages():
    pass


if __name__ == "__main__":
    SocketModeHandler(app).start()
