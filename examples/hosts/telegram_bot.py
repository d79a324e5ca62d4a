"""A python-telegram-bot app with a durable flow. Set TELEGRAM_BOT_TOKEN and HELLIG_ALLOW to run it.

`/ping` is the app's own, `/lunch` is Hellig's, and `/hungry` starts the flow from the app.
"""

import os

from telegram.ext import Application, CommandHandler

from hellig import Bot, Context

bot = Bot()


@bot.flow(description="Order lunch")
async def lunch(ctx: Context) -> None:
    dish = await ctx.ask("What would you like?")
    size = await ctx.ask("Which size?", choices=["Small", "Large"])
    await ctx.say(f"Ordered: {dish} ({size})")


async def reply_to_ping(update, context):
    await update.effective_chat.send_message("pong")


async def start_lunch(update, context):
    await bot.start("lunch", chat=f"telegram:{update.effective_user.id}")


api_url = os.environ.get("TELEGRAM_API_URL", "https://api.telegram.org")
builder = Application.builder().token(os.environ["TELEGRAM_BOT_TOKEN"])
app = builder.base_url(f"{api_url}/bot").base_file_url(f"{api_url}/file/bot").build()
app.add_handler(CommandHandler("ping", reply_to_ping))
app.add_handler(CommandHandler("hungry", start_lunch))
bot.attach_app(app)

if __name__ == "__main__":
    app.run_polling()
