import asyncio

from hellig import Bot, Context, Conversation, UnreachableError

bot = Bot(roles={"team": ["slack:U1", "slack:U2", "telegram:3"]})


async def ask_for_plan(dm: Conversation) -> str:
    try:
        return await dm.ask("What is your plan for today?", timeout="2h", remind="1h")
    except TimeoutError:
        return "(no answer)"
    except UnreachableError:
        return "(unreachable)"


@bot.flow(description="Morning stand-up", cron="0 9 * * 1-5", tz="UTC", chat="slack:C123")
async def standup(ctx: Context) -> None:
    team = await ctx.get_members("team")
    plans = await asyncio.gather(*(ask_for_plan(ctx.open_chat(person)) for person in team))
    lines = [f"{person}: {plan}" for person, plan in zip(team, plans, strict=True)]
    await ctx.say(t"**Stand-up**\n{'\n'.join(lines)}")
