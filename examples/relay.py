import asyncio

from hellig import Bot, Context, Conversation

bot = Bot()
SUPPORT_CHANNEL = "slack:C123"


async def forward_messages(source: Conversation, target: Conversation) -> None:
    while (message := await source.receive_message()).text.strip().lower() != "close":
        await target.say(t"**{message.sender}**: {message.text}")
        for file in message.files:
            await target.say(t"{file}")


@bot.flow(description="Talk to support")
async def support(ctx: Context) -> None:
    thread = ctx.open_chat(SUPPORT_CHANNEL)
    await thread.say(t"**{ctx.user}** needs help. Reply here, and write `close` when done.")
    await ctx.say("You are connected to support. Write close when you are done.")
    directions = [forward_messages(ctx, thread), forward_messages(thread, ctx)]
    tasks = [asyncio.create_task(direction) for direction in directions]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await thread.say("This conversation is closed.")
    await ctx.say("This conversation is closed.")
