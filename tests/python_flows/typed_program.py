"""A user's program, which `make lint` checks with `mypy --strict`."""

from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import assert_type

from hellig import Approval, Bot, Context, File, Markdown, Person

bot = Bot()


class Size(Enum):
    SMALL = "S"


@dataclass
class Order:
    size: Size


@bot.tool
def count_rows(table: str) -> int:
    return len(table)


@bot.tool(retries=2)
async def load_rows(table: str) -> list[str]:
    return [table]


@bot.flow(description="Use every typed result")
async def typed(ctx: Context, table: str) -> None:
    assert_type(await count_rows(table), int)
    assert_type(await load_rows(table), list[str])
    assert_type(await ctx.run_tool(len, table), int)
    assert_type(await ctx.ask("Name?"), str)
    assert_type(await ctx.ask(t"Day for {table}?", type=date, timeout="1h"), date)
    assert_type(await ctx.ask("Count?", type=int, timeout=60, default=None), int | None)
    assert_type(await ctx.ask("Receipt?", type=File), File)
    assert_type(await ctx.ask("Size?", choices=[1, 2]), int)
    assert_type(await ctx.ask("Order?", type=Order), Order)
    assert_type(await ctx.ask("Order?", type=Order, timeout=60, default=None), Order | None)
    assert_type(await ctx.ask("Sizes?", choices=[1, 2], multiple=True), list[int])
    assert_type(await ctx.ask("Sizes?", type=Size, multiple=True), list[Size])
    assert_type(await ctx.ask("PIN?", private=True), str)
    assert_type(await ctx.ask("PIN?", type=int, private=True), int)
    await ctx.say("Hi", only_to=ctx.user)
    assert_type(await ctx.ask("Who?", choices=await ctx.get_members("team")), Person)
    assert_type(await ctx.request_approval("OK?", by=["slack:U1"], quorum=1), Approval)
    assert_type(await ctx.call_agent("writer", "Hi"), Markdown)
    assert_type((await ctx.open_chat(ctx.user).receive_message()).files, list[File])
