"""The bot under chaos. Its tools write each start to a file, which no kill can roll back."""

import asyncio
import time
from pathlib import Path

from hellig import Bot, Context, Runtime


def log_start(line):
    with open("starts.log", "a") as starts:
        starts.write(f"{line}\n")
    time.sleep(0.02)  # Long enough for some kills to interrupt the tool.


def pack(order, item):
    log_start(order)
    return item.upper()


bot = Bot(Runtime().register_tool("pack", pack), flows=Path(__file__).with_name("order.flow"))


@bot.tool
def grant(number: str, approvers: list[str]) -> None:
    log_start(f"grant,{number},{'+'.join(sorted(approvers))}")


@bot.tool
def revoke(number: str) -> None:
    log_start(f"revoke,{number}")


@bot.flow
async def access(ctx: Context, number: str, approvers: str, seconds: float) -> None:
    approval = await ctx.request_approval(f"{number} access?", by=approvers.split(","), quorum=2)
    try:
        await grant(number, [person.id for person in approval.approvers])
        await ctx.say(f"{number} is granted")
        await asyncio.sleep(seconds)
    finally:
        await revoke(number)
    await ctx.say(f"{number} is revoked")
