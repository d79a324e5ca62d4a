"""A bot inside a FastAPI app. Run it with `uvicorn examples.web_app:app`.

`POST /releases/shop?chat=slack:C123` asks for approval in that chat. The bot's own routes, such as
its webhooks and `/bot/readyz`, are below `/bot`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException

from hellig import Bot, Context

bot = Bot()


@bot.flow(description="Confirm a release", allow="nobody")
async def release(ctx: Context, service: str) -> None:
    target = await ctx.ask(t"Release **{service}** to?", choices=["staging", "prod"], by="anyone")
    await ctx.say(t"Releasing {service} to {target}.")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with bot.run_in_background():
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/bot", bot.create_asgi_app())


@app.post("/releases/{service}", status_code=202)
async def request_release(service: str, chat: str) -> dict[str, bool]:
    """Start the flow. A real app authenticates the caller first."""
    try:
        return {"started": await bot.start("release", chat=chat, service=service)}
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
