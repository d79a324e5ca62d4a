"""Write a conversation once; run it as a durable Slack, Discord and Telegram bot."""

from hellig.agent import Agent
from hellig.compiler import Compiler, StubCompiler
from hellig.errors import ApprovalDenied, ConfigError, HaltError, RunError, UnreachableError
from hellig.frame import current_run
from hellig.instructions import Instruction, Program
from hellig.io import IO, TerminalIO
from hellig.runtime import Runtime
from hellig.session import Session, Turn
from hellig.text import Markdown
from hellig.values import Answers, Approval, File, Person

# The core works alone, so the engine and its database load only on first use.
lazy from hellig.bot import Bot
lazy from hellig.flows.context import Context
lazy from hellig.flows.conversation import Conversation, Post, ReceivedMessage

__all__ = [
    "IO",
    "Agent",
    "Answers",
    "Approval",
    "ApprovalDenied",
    "Bot",
    "Compiler",
    "ConfigError",
    "Context",
    "Conversation",
    "File",
    "HaltError",
    "Instruction",
    "Markdown",
    "Person",
    "Post",
    "Program",
    "ReceivedMessage",
    "RunError",
    "Runtime",
    "Session",
    "StubCompiler",
    "TerminalIO",
    "Turn",
    "UnreachableError",
    "current_run",
]
