"""A bare discord.py bot. Its state is a coroutine in `wait_for`, which a restart loses."""

import os

import discord
import uvloop
import yarl

discord.http.Route.BASE = os.environ["DISCORD_API_URL"]
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(os.environ["DISCORD_GATEWAY_URL"])

intents = discord.Intents(dm_messages=True)  # A DM's content needs no further intent.
client = discord.Client(intents=intents, max_messages=None)


@client.event
async def on_message(message: discord.Message) -> None:
    if message.author.bot or message.content != "hi":
        return

    def is_answer(other: discord.Message) -> bool:
        return other.channel.id == message.channel.id and other.author.id == message.author.id

    answers = []
    for question in ("Name?", "City?", "Colour?"):
        # Listen first: an answer can overtake the response to its question.
        answer = client.wait_for("message", check=is_answer)
        await message.channel.send(question)
        answers.append((await answer).content)
    await message.channel.send("Done: " + ", ".join(answers))


uvloop.run(client.start(os.environ["DISCORD_BOT_TOKEN"]))
