import asyncio

from hellig import Bot, Context, UnreachableError

bot = Bot(roles={"oncall": ["slack:U1", "telegram:2"]})  # In order of escalation.


# Monitoring starts it with POST /flows/incident, and ends it with POST /signals/resolved.
@bot.flow(description="Track an incident", allow="nobody")
async def incident(ctx: Context, alert_id: str, summary: str) -> None:
    status = await ctx.say(t"**{summary}**: open")

    async def page_oncall() -> None:
        for person in await ctx.get_members("oncall"):
            await status.edit_text(t"**{summary}**: paging {person}")
            try:
                await ctx.open_chat(person).ask(summary, choices=["Acknowledge"], timeout="5m")
            except TimeoutError, UnreachableError:
                continue
            return await status.edit_text(t"**{summary}**: acknowledged by {person}")
        await status.edit_text(t"**{summary}**: nobody has acknowledged")

    paging = asyncio.create_task(page_oncall())
    resolution = await ctx.wait_for_signal("resolved", key=alert_id)
    paging.cancel()  # This closes its open question.
    await status.edit_text(t"**{summary}**: resolved ({resolution})")
