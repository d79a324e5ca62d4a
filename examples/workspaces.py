"""One Slack app in many workspaces, each with its own approvers. See docs/workspaces.md.

Set the OAuth variables, run `hellig serve examples/workspaces.py`, and open `/slack/install`.
`APPROVER_IDS` lists ids as `/whoami` shows them, such as `slack@T1:U1,slack@T2:U7`.
"""

import os

from hellig import Bot, Context

bot = Bot(roles={"approvers": os.environ.get("APPROVER_IDS", "").replace(",", " ").split()})


@bot.flow(description="Request a purchase")
async def purchase(ctx: Context, item: str) -> None:
    # Only the approvers in the requester's workspace are asked.
    await ctx.request_approval(t"**{ctx.user}** wants to buy {item}.", by="approvers")
    await ctx.say(t"Approved: {item}.")
