"""The same support agent in each framework, with a `refund` tool that needs approval."""

from pydantic import BaseModel
lazy import agents
lazy import pydantic_ai
lazy from langchain.agents import create_agent
lazy from langchain.agents.middleware import HumanInTheLoopMiddleware
lazy from langchain.agents.structured_output import ToolStrategy
lazy from langchain_openai import ChatOpenAI
lazy from openai import AsyncOpenAI


class Receipt(BaseModel):
    order: str
    amount: int


class Shop:
    """The tools. `calls` is the log of what ran."""

    def __init__(self):
        self.calls, self.order_text = [], "paid"

    def look_up(self, order: str) -> str:
        """Look an order up."""
        self.calls.append(("look_up", order))
        return self.order_text

    def refund(self, order: str, amount: int) -> str:
        """Refund an order."""
        self.calls.append(("refund", order, amount))
        return f"refunded {order}"


def create_pydantic_agent(shop, output_type=None):
    tools = [shop.look_up, pydantic_ai.Tool(shop.refund, requires_approval=True)]
    return pydantic_ai.Agent("openai-chat:gpt-4.1", tools=tools, output_type=output_type or str)


def create_openai_agent(shop, output_type=None, **options):
    tools = [
        agents.function_tool(shop.look_up),
        agents.function_tool(shop.refund, needs_approval=True),
    ]
    model = agents.OpenAIChatCompletionsModel("gpt-4.1", AsyncOpenAI())
    options = {"name": "support", "tools": tools, "model": model} | options
    return agents.Agent(output_type=output_type, **options)


def create_graph(shop, output_type=None, checkpointer=None, interrupt_mode="batched"):
    return create_agent(
        ChatOpenAI(model="gpt-4.1", use_responses_api=False),
        [shop.look_up, shop.refund],
        middleware=[HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=interrupt_mode)],
        response_format=output_type and ToolStrategy(output_type),
        checkpointer=checkpointer,
    )


AGENT_FACTORIES = {
    "pydantic-ai": create_pydantic_agent,
    "openai-agents": create_openai_agent,
    "langgraph": create_graph,
}
