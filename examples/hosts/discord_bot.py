"""A discord.py bot with a durable flow. Set DISCORD_BOT_TOKEN and HELLIG_ALLOW, and run this file.

`!ping` is the bot's own, `/lunch` is Hellig's, and `!hungry` starts the flow from the bot.
"""

import os

import discord
from discord.ext import commands

from hellig import Bot, Context

bot = Bot()


@bot.flow(description="Order lunch")
async def lunch(ctx: Context) -> None:
    dish = await ctx.ask("What would you like?")
    size = await ctx.ask("Which size?", choices=["Small", "Large"])
    await ctx.say(f"Ordered: {dish} ({size})")


intents = discord.Intents.default()
intents.message_content = True
client = commands.Bot("!", intents=intents)
bot.attach_app(client)


@client.command(name="ping")
async def reply_to_ping(context):
    await context.send("pong")


@client.command(name="hungry")
async def start_lunch(context):
    await bot.start("lunch", chat=f"discord:{context.author.id}")


if __name__ == "__main__":
    client.run(os.environ["DISCORD_BOT_TOKEN"])
