"""The example bot. `make run` serves it, and `hellig chat examples/app.py` lets you try it."""

import os
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from hellig import Agent, Answers, Bot, File, Runtime, current_run
from hellig.llm import OpenAICompiler, openai_agent


def members(variable: str) -> list[str]:
    """Read person ids such as `slack:U123,telegram:789`. /whoami shows a person theirs."""
    return os.environ.get(variable, "").replace(",", " ").split()


roles = {
    "release": members("ROLE_RELEASE"),
    "team": members("ROLE_TEAM"),
    "finance": members("ROLE_FINANCE"),
    "admin": members("ROLE_ADMIN"),
}


def deploy(service: str, env: str) -> str:
    """Pretend to deploy. Call your own pipeline here."""
    return f"{service} is live on {env}"


def attendance(plans: Answers) -> str:
    """Count who answered the stand-up."""
    return f"{len(plans)} answered"


class Claim(BaseModel):
    """The form of expense.flow. An invalid claim never reaches an approver."""

    purpose: str = Field(title="What was it for?")
    amount: Decimal = Field(gt=0, decimal_places=2)
    cost_center: Literal["Engineering", "Sales", "Operations"] = "Operations"
    receipt: File

    @field_validator("receipt")
    @classmethod
    def check_receipt(cls, receipt: File) -> File:
        if not receipt.type.startswith(("image/", "application/pdf")):
            raise ValueError("It must be a picture or a PDF.")
        return receipt

    def __str__(self) -> str:
        return f"{self.amount:.2f} for {self.purpose} ({self.cost_center})"


def get_receipt(claim: Claim) -> File:
    """Return the receipt, for the flow to show to the approvers."""
    return claim.receipt


def book_claim(claim: Claim) -> str:
    """Pretend to book a claim. Send `claim.receipt.read()` to your own accounts here."""
    size = claim.receipt.size
    return f"Booked {claim.amount:.2f} as claim {current_run().id}, with a {size}-byte receipt."


def cheer(prompt: str, result: str) -> str:
    """Stand in for the model. An agent gets the run's variables by name."""
    return f"Good news: {result}!"


runtime = Runtime()
for tool in (deploy, attendance, get_receipt, book_claim):
    runtime.register_tool(tool.__name__, tool)

compiler = None
if os.environ.get("OPENAI_API_KEY"):
    runtime.register_agent(openai_agent("writer", "You write short, friendly chat messages."))
    # The model may start flows, but gets no tools: with `deploy` it could skip the approval.
    compiler = OpenAICompiler(runtime, agents=["writer"])
else:
    runtime.register_agent(Agent("writer", runtime=cheer))

bot = Bot(runtime, compiler, flows=Path(__file__).parent / "flows", roles=roles, classes=[Claim])

# The chat in standup.flow is a placeholder, so the schedule waits for a real one.
standup, chat = bot.flows["standup"], os.environ.get("STANDUP_CHAT", "").strip()
standup.schedule = replace(standup.schedule, chat=chat) if standup.schedule and chat else None
