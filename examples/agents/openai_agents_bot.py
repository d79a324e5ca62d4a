"""A refund agent in the OpenAI Agents SDK, whose refunds need approval in the chat.

pip install 'hellig-bots[openai-agents]'
OPENAI_API_KEY=... hellig chat examples/agents/openai_agents_bot.py
"""

from agents import Agent, function_tool

from hellig import Bot, Context


def look_up_order(order_id: str) -> str:
    """Return the status and the total of an order."""
    return {"A1": "delivered damaged, 40 EUR"}.get(order_id, "no such order")


def refund_order(order_id: str, amount: int) -> str:
    """Refund an amount in EUR."""
    return f"Refunded {amount} EUR for {order_id}."


agent = Agent(
    name="refunds",
    model="gpt-6-luna",
    instructions="Look the order up, then refund it if it is faulty.",
    tools=[function_tool(look_up_order), function_tool(refund_order, needs_approval=True)],
)

bot = Bot(roles={"finance": ["slack:U0FINANCE"]})


@bot.flow(description="Ask for a refund")
async def refund(ctx: Context) -> None:
    request = await ctx.ask("Which order, and what is wrong with it?")
    await ctx.run_agent(agent, request, approve="finance", stream=True)
