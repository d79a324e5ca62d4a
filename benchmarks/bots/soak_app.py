"""The bot that the soak keeps busy."""

from pathlib import Path

from hellig import Agent, Bot, Runtime


def shout(text: str) -> str:
    return text.upper()


async def whisper(text: str) -> str:
    return text.lower()


runtime = Runtime().register_tool("shout", shout).register_tool("whisper", whisper)
runtime.register_agent(Agent("echo", runtime=lambda prompt: prompt))
bot = Bot(runtime, flows=Path(__file__).parent)
