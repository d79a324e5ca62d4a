"""Registers the tools of an MCP server."""

import asyncio
import atexit
import contextlib
import functools
import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

lazy from mcp import Client, ConnectionClosedError, SessionNotFoundError, StdioServerParameters
lazy from mcp.client.oauth import BearerAuth

from hellig.blocking import call_now
from hellig.errors import ConfigError, RunError
from hellig.frame import Effect
from hellig.llm.failures import ToolFailed
from hellig.llm.foreign import function_from_schema
from hellig.llm.replies import Json
from hellig.locales import translate
from hellig.runtime import Runtime
from hellig.secrets import protect, protect_settings, redact
from hellig.syntax.errors import suggest

_MAX_PAGES = 100


def register_mcp(
    runtime: Runtime,
    target: str | Sequence[str | Path],
    *,
    allow: Iterable[str],
    approve: str | Mapping[str, str] | None = None,
    prefix: str = "",
    token: str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> McpServer:
    """Connect to a server, and register those of its tools that `allow` names.

    `target` is a URL, which gets `token`, or a command, which gets `env`. `approve` is a role
    for every tool, or a role by tool name.
    """
    if isinstance(allow, str):
        raise TypeError(f"`allow` is a list: write allow=[{allow!r}].")
    names = list(dict.fromkeys(allow))
    roles = dict(approve) if isinstance(approve, Mapping) else dict.fromkeys(names, approve)
    if unknown := [name for name in roles if name not in names]:
        raise ConfigError(f"`approve` names the MCP tool {unknown[0]}, which `allow` does not.")
    if duplicates := [name for name in names if prefix + name in runtime.tools]:
        raise ConfigError(
            f"A tool named {prefix}{duplicates[0]} exists already. Pass another prefix=."
        )
    server = McpServer(target, token, env, timeout)
    try:
        available = server.list_tools()
        for name in names:
            if name not in available:
                hint = suggest(name, available, "It has none.")
                raise ConfigError(f"The MCP server has no tool {name}. {hint}")
    except ConfigError:
        server.close()
        raise
    for name in names:
        tool = available[name]
        function, agent_function = (
            function_from_schema(
                tool.description or "", tool.input_schema, functools.partial(call, name)
            )
            for call in (server.call, server.call_for_agent)
        )
        function.agent_function = agent_function  # type: ignore[attr-defined]
        runtime.register_tool(prefix + name, function, approve=roles.get(name))
        server.tools.append(prefix + name)
    return server


def get_agent_function(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """Return the variant of an MCP tool's `function` whose result has all of its content."""
    # functools.wraps copies the attribute, and the variant would bypass the wrapper.
    return None if hasattr(function, "__wrapped__") else getattr(function, "agent_function", None)


class McpServer:
    """One connection, kept on the background loop and opened again after it breaks."""

    def __init__(
        self,
        target: str | Sequence[str | Path],
        token: str | None,
        env: Mapping[str, str] | None,
        timeout: float,
    ) -> None:
        try:
            client_class = Client  # Resolves the lazy import.
        except ImportError as error:
            raise ConfigError("MCP tools need the extra: install hellig-bots[mcp].") from error
        protect(token or "")
        protect_settings(env or {})
        server: Any = target
        if not (isinstance(target, str) and target.lower().startswith(("http://", "https://"))):
            argv = shlex.split(target) if isinstance(target, str) else list(map(str, target))
            if not argv or token:
                raise ConfigError("Give register_mcp a URL, with token=, or a command, with env=.")
            server = StdioServerParameters(command=argv[0], args=argv[1:], env=dict(env or {}))
        self.tools: list[str] = []
        """The names registered, ready for `OpenAICompiler` or `openai_agent`."""
        self._new_client = functools.partial(
            client_class,
            server,
            read_timeout_seconds=timeout,
            auth=BearerAuth(token) if token else None,
        )
        self._timeout = timeout
        self._loop = call_now(Effect("mcp", "", "", _get_running_loop, False, retry_safe=True))
        self._connection_task: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Client]
        atexit.register(self.close)

    def list_tools(self) -> dict[str, Any]:
        try:
            return asyncio.run_coroutine_threadsafe(self._fetch_tools(), self._loop).result()
        except Exception as error:
            fix = "Check its command, or its URL and token."
            raise ConfigError(
                f"Could not reach the MCP server: {_format_cause(error)}. {fix}"
            ) from None

    async def call(self, name: str, arguments: Json) -> Any:
        """Call a tool from any loop, and return its structured result or else its text."""
        result = await self._fetch_result(name, arguments)
        return _get_text(result) if result.structured_content is None else _get_value(result)

    async def call_for_agent(self, name: str, arguments: Json) -> str:
        """Call a tool from any loop, and return both its text and its structured result."""
        return _format_result(await self._fetch_result(name, arguments))

    async def _fetch_result(self, name: str, arguments: Json) -> Any:
        future = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        try:
            result = await asyncio.wrap_future(future)
        except Exception as error:
            notice = translate(
                "The tool {tool} did not answer, so its outcome is unknown.", tool=name
            )
            raise RunError(notice, f"Check its MCP server: {_format_cause(error)}.") from None
        if result.is_error:
            detail = f"Its MCP server said: {redact(_format_result(result))[:1500]}"
            raise ToolFailed(translate("The tool {tool} failed.", tool=name), detail)
        return result

    def close(self) -> None:
        """Disconnect, and stop a server that was started by command. Exiting does this too."""
        atexit.unregister(self.close)
        asyncio.run_coroutine_threadsafe(self._disconnect(), self._loop).result()

    async def _fetch_tools(self) -> dict[str, Any]:
        client, cursor = await self._connect(), None
        tools: dict[str, Any] = {}
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        return tools

    async def _call(self, name: str, arguments: Json) -> Any:
        client, ready = await self._connect(), self._ready
        try:
            return await client.call_tool(name, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self._ready is ready:
                await self._disconnect()
            if not isinstance(error, SessionNotFoundError):
                raise
        # The server had forgotten the session, so the tool did not run.
        return await (await self._connect()).call_tool(name, arguments)

    async def _connect(self) -> Client:
        if self._connection_task is None or self._connection_task.done():
            self._ready = self._loop.create_future()
            self._connection_task = self._loop.create_task(self._run_connection(self._ready))
        return await asyncio.shield(self._ready)

    async def _run_connection(self, ready: asyncio.Future[Client]) -> None:
        """Keep the connection: the SDK must open and close it in one task."""
        try:
            async with asyncio.timeout(self._timeout) as opening, self._new_client() as client:
                opening.reschedule(None)
                ready.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:  # Once connected, each call in flight gets its own error.
            if not ready.done():
                ready.set_exception(error)
        finally:
            ready.cancel()

    async def _disconnect(self) -> None:
        task, self._connection_task = self._connection_task, None
        if task:
            task.cancel()
            await asyncio.wait([task])


async def _get_running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


def _get_text(result: Any) -> str:
    return "\n".join(map(_format_block, result.content))


def _get_value(result: Any) -> Any:
    value = result.structured_content
    # Servers wrap a value that is not an object as {"result": value}.
    return value["result"] if isinstance(value, dict) and list(value) == ["result"] else value


def _format_result(result: Any) -> str:
    """Join `content` and `structuredContent`, omitting the latter if the text repeats it."""
    text, value = _get_text(result), _get_value(result)
    if value is None or value == text:
        return text
    with contextlib.suppress(ValueError, RecursionError):
        if json.loads(text) in (value, result.structured_content):
            return text
    # The shorter part goes first, so that it survives truncation.
    return "\n".join(sorted([text, json.dumps(value, ensure_ascii=False)], key=len)).strip()


def _format_block(block: Any) -> str:
    inner = getattr(block, "resource", block)
    return str(getattr(inner, "text", None) or getattr(inner, "uri", None) or f"[{block.type}]")


def _format_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return redact(str(error) or type(error).__name__).rstrip(".")
