"""A refund agent in LangGraph, whose refunds need approval in the chat.

pip install 'hellig-bots[langgraph]' langchain langchain-openai
OPENAI_API_KEY=... hellig chat examples/agents/langgraph_bot.py
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI

from hellig import Bot, Context


def look_up_order(order_id: str) -> str:
    """Return the status and the total of an order."""
    return {"A1": "delivered damaged, 40 EUR"}.get(order_id, "no such order")


def refund_order(order_id: str, amount: int) -> str:
    """Refund an amount in EUR."""
    return f"Refunded {amount} EUR for {order_id}."


agent = create_agent(
    ChatOpenAI(model="gpt-6-luna", use_responses_api=True),
    system_prompt="Look the order up, then refund it if it is faulty.",
    tools=[look_up_order, refund_order],
    middleware=[HumanInTheLoopMiddleware({"refund_order": True})],
)

bot = Bot(roles={"finance": ["slack:U0FINANCE"]})


@bot.flow(description="Ask for a refund")
async def refund(ctx: Context) -> None:
    request = await ctx.ask("Which order, and what is wrong with it?")
    await ctx.run_agent(agent, request, approve="finance", stream=True)
