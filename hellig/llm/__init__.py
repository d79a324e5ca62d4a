"""Plans and agents from any OpenAI-compatible server, and tools from MCP servers."""

from hellig.llm.agents import assistant, openai_agent
from hellig.llm.compiler import OpenAICompiler
from hellig.llm.mcp import McpServer, register_mcp
from hellig.llm.model import Model

__all__ = ["McpServer", "Model", "OpenAICompiler", "assistant", "openai_agent", "register_mcp"]
