import asyncio

from hellig import Bot, Context

bot = Bot(roles={"security": ["slack:U1", "slack:U2", "slack:U3"]})


@bot.tool(retries=3)
def find_manager(user_id: str) -> str:
    return "slack:U9"  # Query your directory here.


@bot.tool(retry_safe=True, retries=3)
def set_access(user_id: str, system: str, *, is_granted: bool) -> None:
    print("grant" if is_granted else "revoke", user_id, system)  # Call your IAM service here.


@bot.flow(description="Request temporary access")
async def access(ctx: Context) -> None:
    system = await ctx.ask("Which system?", choices=["billing", "prod-db"])
    request = t"**{ctx.user}** requests access to {system}."
    await ctx.request_approval(request, by=await find_manager(ctx.user.id), timeout="24h")
    await ctx.request_approval(request, by="security", quorum=2, timeout="24h")
    try:
        await set_access(ctx.user.id, system, is_granted=True)
        await ctx.say("Granted for 4 hours.")
        await asyncio.sleep(4 * 3600)
    finally:  # Also after /cancel.
        await set_access(ctx.user.id, system, is_granted=False)
        await ctx.say("Access revoked.")
